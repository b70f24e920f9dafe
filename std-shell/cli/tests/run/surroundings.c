/* Sandboxes, bare system calls, hooks and crowded address spaces. It is linked with hooks.c. */
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/single_threaded.h>

extern char *volatile registered;

#define NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define IF(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define PROGRAM(rules) (&(struct sock_fprog){sizeof rules / sizeof *rules, rules})

static struct sock_filter what_glibc_needs[] = {
    NUMBER, IF(brk, ALLOW), IF(mmap, ALLOW), IF(munmap, ALLOW), IF(mremap, ALLOW),
    IF(write, ALLOW), IF(exit_group, ALLOW), RETURN(KILL_PROCESS)};
static struct sock_filter no_threads[] = {
    NUMBER, IF(clone, KILL_PROCESS), IF(clone3, KILL_PROCESS), RETURN(ALLOW)};

static void work(void) {
  for (size_t size = 5 * KIB; size < 50 * MIB; size *= 3) {
    cycle(size);
    char *block = calloc(size, 1);
    CHECK(block && is_all(block, size, 0) && (block = realloc(memset(block, 4, size), 2 * size)));
    CHECK(is_all(block, size, 4));
    free(realloc(block, size / 2));
  }
}

static void a_strict_filter_of_its_own(void) {
  char *blocks[] = {filled(50 * MIB, 1), filled(MIB, 2), filled(MIB, 3), filled(20 * KIB, 4)};
  cycle(20 * MIB);
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, PROGRAM(what_glibc_needs)));
  CHECK((blocks[1] = realloc(blocks[1], 3 * MIB)) && is_all(blocks[1], MIB, 2));
  for (int at = 0; at < 4; at++) free(blocks[at]);
  work();
}

static void a_filtered_program_gives_its_blocks_back(void) {
  static char *blocks[5000];
  for (int at = 0; at < 5000; at++) blocks[at] = filled(at % 50 ? 20 * KIB : MIB, 1);
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PROGRAM(no_threads)));
  for (int at = 0; at < 5000; at++) free(blocks[at]);
  CHECK(resident() < 20 * MIB);
}

static void a_probe_for_seccomp_changes_nothing(void) {
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) && errno == EFAULT);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) && errno == EINVAL);
  cycle(20 * MIB);
  CHECK(status_of("Threads:") == 2);
}

static void a_filter_that_the_library_does_not_hear_of(void) {
  long (*bare)(long, ...) = from_the_c_library("syscall");
  free(filled(MIB, 1));
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!bare(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, PROGRAM(no_threads)));
  work();
}

static void a_filter_that_outlasts_exec(void) {
  if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) && getenv("IS_FILTERED")) return work();
  CHECK(!setenv("IS_FILTERED", "1", 1) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PROGRAM(no_threads)));
  CHECK(!execl("/proc/self/exe", "filtered", __func__, NULL));
}

static void all_memory_is_locked(void) {
  cycle(20 * MIB);
  char *block = filled(MIB, 1);
  if (mlockall(MCL_FUTURE | MCL_ONFAULT)) return (void)puts("skipped: memory cannot be locked");
  free(block);
  CHECK((block = calloc(MIB, 1)) && is_all(block, MIB, 0));
}

static void children_of_bare_forks_allocate(void) {
  long (*bare)(long, ...) = from_the_c_library("syscall");
  for (int round = 0; round < 300; round++) {
    if (round % 100 == 0) cycle(40 * MIB);
    pid_t child = round < 100 ? bare(SYS_clone, SIGCHLD, 0, 0, 0, 0)
                  : round < 200 ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : _Fork();
    if (!child) alarm(60), free(filled(200 * KIB, 1)), free(filled(20 * KIB, 1)), _exit(0);
    expect_success(child);
  }
}

static void unshare_through_syscall(void) {
  cycle(20 * MIB);
  CHECK(status_of("Threads:") == 2);
  CHECK(!syscall(SYS_unshare, CLONE_THREAD) || errno == EPERM);
  CHECK(status_of("Threads:") == 1);
}

static void *nothing(void *argument) { return argument; }

static void *fork_a_child(void *nothing) {
  pid_t child = fork();
  if (!child) _exit(0);
  return expect_success(child), nothing;
}

static int fork_from_a_thread(void *nothing) {
  pthread_t thread;
  alarm(60);
  return pthread_create(&thread, NULL, fork_a_child, nothing) || pthread_join(thread, NULL);
}

static void a_child_of_clone_has_no_lock_of_ours(void) {
  static char stack[MIB];
  cycle(20 * MIB);
  expect_success(clone(fork_from_a_thread, stack + MIB, SIGCHLD, NULL));
}

static int cycle_and_return(void *status) { return cycle(20 * MIB), (intptr_t)status; }

static void the_end_of_the_only_thread_is_the_end(void) {
  static char stack[MIB];
  for (int way = 0, status; way < 2; way++) {
    pid_t child = way ? fork() : clone(cycle_and_return, stack + MIB, SIGCHLD, (void *)7);
    if (!child) syscall(SYS_exit, cycle_and_return((void *)7));
    CHECK(waitpid(child, &status, 0) == child && status == 7 << 8);
  }
}

static void a_child_of_vfork_leaves_our_thread_alone(void) {
  for (int round = 0; round < 5; round++) {
    cycle(20 * MIB);
    pid_t child = vfork();
    if (!child) _exit(setgid(getgid()));
    expect_success(child);
  }
  cycle(20 * MIB);
  CHECK(status_of("Threads:") == 2);
}

static void one_thread_stays_one_to_glibc(void) {
  pthread_t thread;
  size_t before = resident();
  cycle(50 * MIB);
  CHECK(status_of("Threads:") == 2 && __libc_single_threaded);
  /* Ours goes on beside the program's. */
  CHECK(!pthread_create(&thread, NULL, nothing, NULL) && !pthread_join(thread, NULL));
  CHECK(resident() > before + 40 * MIB);
  wait_until_below(before + 8 * MIB);
}

static void hooks_hear_of_pages_that_move_or_go(void) {
  for (int round = 0; round < 6; round++) {
    char *first = filled(20 * MIB, 1), *wall = filled(MIB, 2), *old = registered = first + 10 * MIB;
    char *moved = realloc(first, 50 * MIB);
    CHECK(moved && is_all(moved, 20 * MIB, 1) && (moved + 10 * MIB == old || !registered));
    registered = moved + 10 * MIB;
    free(moved), free(wall);
    if (round % 2) malloc_trim(0);
    CHECK(round % 2 == 0 || !registered);
  }
}

static long mappings(void) {
  long count = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  for (int byte; (byte = getc(file)) != EOF;) count += byte == '\n';
  fclose(file);
  return count;
}

static void many_blocks_between_holes(void) {
  enum { COUNT = 140000 };
  static char *blocks[COUNT];
  for (int at = 0; at < COUNT; at++) CHECK((blocks[at] = malloc(at % 2 ? 4 * MIB : 130 * KIB)));
  for (int at = 1; at < COUNT; at += 2) free(blocks[at]);
  CHECK(mappings() < 45000);
  for (int at = 0; at < COUNT; at += 200) memset(blocks[at], 1, 130 * KIB);
  cycle(20 * MIB);
}

/* The kernel joins no new mapping to one that was inherited. */
static void many_blocks_freed_in_a_child(void) {
  static char *blocks[100000];
  for (int at = 0; at < 100000; at++) CHECK((blocks[at] = malloc(128 * KIB)));
  for (int at = 0; at < 100000; at += 16) *blocks[at] = 1;
  pid_t child = fork();
  if (child < 0 && errno == ENOMEM) return (void)puts("skipped: a child of 13 GiB is refused");
  for (int at = 0; !child && at < 100000; at += 2) free(blocks[at]);
  if (!child) _exit(mappings() > 45000);
  expect_success(child);
}

/* Nothing is free above 2^39, as on a Raspberry Pi. It runs under a limit of 12 GiB. */
static void few_addresses(void) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, count = 0;
  for (size_t size = (size_t)1 << 46; size >= 4 * KIB;) {
    char *got = mmap(NULL, size, PROT_NONE, flags, -1, 0);
    if (got != MAP_FAILED && (uintptr_t)got >= (uintptr_t)1 << 39) continue;
    if (got != MAP_FAILED) munmap(got, size);
    size /= 2;
  }
  for (char *block; count < 100 && (block = malloc(500 * MIB)); count++) CHECK((*block = 1) && (uintptr_t)block % 64 == 0);
  CHECK(count == 24 && errno == ENOMEM);
}

int main(int argc, char **argv) {
  CASE(a_strict_filter_of_its_own);
  CASE(a_filtered_program_gives_its_blocks_back);
  CASE(a_probe_for_seccomp_changes_nothing);
  CASE(a_filter_that_the_library_does_not_hear_of);
  CASE(a_filter_that_outlasts_exec); /* status: unserved */
  CASE(all_memory_is_locked);
  CASE(children_of_bare_forks_allocate);
  CASE(unshare_through_syscall);
  CASE(a_child_of_clone_has_no_lock_of_ours);
  CASE(the_end_of_the_only_thread_is_the_end);
  CASE(a_child_of_vfork_leaves_our_thread_alone);
  CASE(one_thread_stays_one_to_glibc);
  CASE(hooks_hear_of_pages_that_move_or_go);
  CASE(many_blocks_between_holes); /* except: overcommit cgroup */
  CASE(many_blocks_freed_in_a_child); /* except: overcommit */
  CASE(few_addresses); /* options: --limit 12GiB; except: overcommit */
  return 2;
}
