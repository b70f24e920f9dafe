#!/bin/busybox sh
# The guest's first process. It applies SETTING, from the kernel's command line, and runs its cases.
set -eu
# On any other machine it would change the settings for good.
[ $$ = 1 ] || exit 1

/bin/busybox --install -s /bin
export PATH=/bin TENURE=/bin/tenure
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /tmp

case $SETTING in
  always | madvise | never) echo "$SETTING" > /sys/kernel/mm/transparent_hugepage/enabled ;;
  cgroup)
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    echo +memory > /sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/tests
    echo 1G > /sys/fs/cgroup/tests/memory.max
    # The kernel never picks the first process when memory runs out.
    echo $$ > /sys/fs/cgroup/tests/cgroup.procs
    ;;
  overcommit)
    echo 100 > /proc/sys/vm/overcommit_ratio
    echo 2 > /proc/sys/vm/overcommit_memory
    ;;
  swap)
    timeout 60 sh -c 'until [ -b /dev/nvme0n1 ]; do sleep 1; done'
    mkswap /dev/nvme0n1 > /dev/null
    swapon /dev/nvme0n1
    ;;
esac
echo
echo "== $SETTING: Linux $(uname -r), huge pages $(cat /sys/kernel/mm/transparent_hugepage/enabled)," \
  "overcommit $(cat /proc/sys/vm/overcommit_memory)," \
  "swap $(awk '/SwapTotal/ { print $2 / 1024 }' /proc/meminfo) MiB, cgroup $(cut -d : -f 3 /proc/self/cgroup)"

while read -r file name expected options; do
  mkdir /tmp/case
  ln -s /tests/*.so /tmp/case
  status=0
  # Unquoted, since the options are several words.
  {
    (cd /tmp/case && exec timeout -s KILL 1200 tenure run $options -- "/tests/$file" "$name") ||
      status=$?
  } < /dev/null > /tmp/output 2>&1
  if grep -q 'without the pool\|cannot be preloaded' /tmp/output; then status=unserved; fi
  if [ "$status" = "$expected" ]; then
    echo "passed $file:$name"
  else
    echo "FAILED $file:$name under $SETTING: ended with $status instead of $expected"
    sed 's/^/    /' /tmp/output
  fi
  rm -rf /tmp/case
done < "/cases/$SETTING"
poweroff -f
