#!/usr/bin/env bash
# Boots Debian's kernel under QEMU, once for each setting, and runs the C tests of `tenure run` there.
#
#   tests/kernels/run.sh [SETTING...] [PATTERN...]
#
# A pattern picks cases by FILE:CASE, as in 'memory:*' or '*:failures'. Without any, all are run.
# TENURE names the binary to test; without it, the debug one is built.
#
# Each `CASE(name)` line of a C file is a case, and so is a file whose `main` has none. A comment on
# that line may hold these, with semicolons between them:
#
#   options: --limit 1GiB    for `tenure run`
#   status: 134              as a shell shows it, if it is not 0; `unserved` if the pool stands aside
#   only: swap cgroup        the settings to run it under
#   except: overcommit       the settings not to run it under
#   not alone                another test has to drive it
#
# A file without `main` is a library, and lies in each case's folder as NAME.so. A file that says
# "linked with NAME.c" is linked with that library.
set -euo pipefail
cd "$(dirname "$0")/../.."

known_settings=(always madvise never cgroup overcommit swap)
sources=std-shell/cli/tests/run
target=${CARGO_TARGET_DIR:-target}

fail() {
  echo "$0: $*" >&2
  exit 1
}

has_word() { [[ " $1 " == *" $2 "* ]]; }

# The package is only unpacked. This one is for virtual machines, and needs no module for its disk.
fetch_kernel() {
  local package
  package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')
  [ -n "$package" ] || fail "apt knows no kernel of Debian's: run apt-get update"
  kernel=$target/kernels/$package
  [ ! -f "$kernel" ] || return 0
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xO --wildcards '*/vmlinuz-*' > "$work/kernel"
  install -D "$work/kernel" "$kernel"
}

# Prints each case of a file, and then the rest of its line.
cases_in() {
  if grep -q 'CASE(' "$1"; then
    sed -n 's/^ *CASE(\(\w*\));/\1 /p' "$1"
  else
    sed -n 's/^int main(/main /p' "$1"
  fi
}

note_on() { sed -n "s/.*[*;] $1: \([^;*]*[^;* ]\).*/\1/p" <<< "$2"; }

is_picked() {
  local pattern
  for pattern in "${patterns[@]}"; do
    # Unquoted, so that it is a pattern.
    [[ $1 != $pattern ]] || return 0
  done
  return 1
}

# Prints the file, the case, its status and its options, for each case to run under a setting.
list_cases() {
  local source file name notes only status
  for source in "$sources"/*.c; do
    file=$(basename "$source" .c)
    cases_in "$source" | while read -r name notes; do
      if ! is_picked "$file:$name" || [[ $notes == *"not alone"* ]]; then continue; fi
      only=$(note_on only "$notes") status=$(note_on status "$notes")
      if has_word "${only:-$1}" "$1" && ! has_word "$(note_on except "$notes")" "$1"; then
        echo "$file $name ${status:-0} $(note_on options "$notes")"
      fi
    done
  done
}

build_tests() {
  local source file libraries compile=(cc -fno-builtin -pthread)
  for source in $(grep -L '^int main(' "$sources"/*.c); do
    "${compile[@]}" -shared -fPIC -o "$root/tests/$(basename "$source" .c).so" "$source"
  done
  for file in $(cut -d ' ' -f 1 "$root"/cases/* | sort -u); do
    source=$sources/$file.c
    mapfile -t libraries < <(sed -n 's/.*linked with \(\w*\)\.c.*/-l:\1.so/p' "$source")
    "${compile[@]}" -o "$root/tests/$file" "$source" -L "$root/tests" -Wl,-rpath,/tests \
      "${libraries[@]}" -ldl -lm
  done
}

pack_system() {
  install tests/kernels/init.sh "$root/init"
  install "$(command -v busybox)" "$root/bin/busybox"
  install -s "$TENURE" "$root/bin/tenure"
  # Without a cache, the loader looks in the same folders as here.
  { ldd "$root"/bin/* "$root"/tests/* 2> /dev/null || true; } |
    awk '/^\t/ { for (at = 1; at <= NF; at++) if ($at ~ /^\//) print $at }' | sort -u |
    while read -r library; do install -D "$library" "$root$library"; done
  (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) > "$work/initramfs"
}

# The guest's lines are counted, so that a guest that crashes or hangs fails too.
# With those two features, the guest would clear and fill memory one emulated byte at a time.
passes_under() {
  local expected
  expected=$(wc -l < "$root/cases/$1")
  truncate -s 2G "$work/swap"
  timeout --foreground 4h qemu-system-x86_64 -accel tcg -cpu max,erms=off,fsrm=off -smp 2 -m 4G \
    -nodefaults -display none -serial stdio -no-reboot \
    -drive "file=$work/swap,format=raw,if=none,id=swap,cache=unsafe" \
    -device nvme,drive=swap,serial=swap -kernel "$kernel" -initrd "$work/initramfs" \
    -append "console=ttyS0 quiet panic=-1 SETTING=$1" < /dev/null | tee "$work/log"
  [ "$(grep -c '^passed ' "$work/log")" = "$expected" ]
}

settings=() patterns=()
for argument; do
  if has_word "${known_settings[*]}" "$argument"; then
    settings+=("$argument")
  elif [[ $argument == *:* ]]; then
    patterns+=("$argument")
  else
    fail "$argument is neither FILE:CASE nor one of: ${known_settings[*]}"
  fi
done
[ ${#settings[@]} -gt 0 ] || settings=("${known_settings[@]}")
[ ${#patterns[@]} -gt 0 ] || patterns=('*')

[ "$(uname -m)" = x86_64 ] || fail "the guest runs this machine's programs, so it has to be x86-64"
for tool in qemu-system-x86_64 busybox cpio cc apt-get; do
  command -v $tool > /dev/null ||
    fail "there is no $tool: this needs Debian with qemu-system-x86, busybox-static, cpio and gcc"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{bin,cases,dev,proc,sys,tests,tmp}
for setting in "${settings[@]}"; do list_cases "$setting" > "$root/cases/$setting"; done
total=$(cat "$root"/cases/* | wc -l)
[ "$total" -gt 0 ] || fail "no case matches"

if [ -z "${TENURE:-}" ]; then
  cargo build --locked -p tenure-cli
  TENURE=$target/debug/tenure
fi
fetch_kernel
build_tests
pack_system
failed=()
for setting in "${settings[@]}"; do
  [ ! -s "$root/cases/$setting" ] || passes_under "$setting" || failed+=("$setting")
done
[ ${#failed[@]} = 0 ] || fail "cases failed or did not run under: ${failed[*]}"
echo "All $total runs passed."
