/* What can happen to a trace while it is written. Each case runs with `--trace run.csv`. */
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static void request(int count, size_t size) {
  while (count--) free(malloc(size));
}

static off_t size_of_trace(void) {
  struct stat file;
  CHECK(!stat("run.csv", &file));
  return file.st_size;
}

static void cut_to(off_t size) {
  sigset_t all;
  /* No handler could save a thread that blocks SIGBUS. */
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  request(100, MIB);
  CHECK(!truncate("run.csv", size));
  request(10000, MIB);
  CHECK(size_of_trace() == size);
}

static void emptied(void) { cut_to(0); }
static void cut_short(void) { cut_to(1000); }

static void emptied_just_before_the_end(void) {
  request(100, MIB);
  CHECK(!truncate("run.csv", 0));
}

static void *empty_own_trace(void *nothing) {
  char path[32];
  sprintf(path, "run.%d.csv", getpid());
  while (truncate(path, 0)) usleep(getpid() % 500);
  return nothing;
}

static void emptied_at_any_moment(void) {
  for (int round = 0; round < 40; round++) {
    pthread_t thread;
    pid_t child = fork();
    if (!child) {
      pthread_create(&thread, NULL, empty_own_trace, NULL);
      while (pthread_tryjoin_np(thread, NULL)) request(1, MIB);
      request(10, MIB);
      _exit(0);
    }
    expect_success(child);
  }
}

static void descriptors_are_the_program_s(void) {
  request(1, MIB);
  for (int file = 3; file < 1024; file++) close(file);
  request(5000, 1000001);
  for (int file = 3; file < 1024; file++) CHECK(close(file) && errno == EBADF);
}

static void a_sandbox_refuses_the_quick_way(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  /* As a container's filter is, this one is there without the library having heard of it. */
  int (*bare_prctl)(int, ...) = from_the_c_library("prctl");
  CHECK(!bare_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
  request(5000, 1000001);
}

static void *request_after(void *first_thread) {
  pthread_join((pthread_t)first_thread, NULL);
  request(5000, 1000001);
  exit(0);
}

static void the_first_thread_ends_first(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, request_after, (void *)pthread_self());
  pthread_exit(NULL);
}

static void as_a_namesake(void) { request(100, 2000002); }

/* The command is the first process of its namespace, and so is each of these children. */
static void among_namesakes(void) {
  pid_t children[8];
  CHECK(getpid() == 1);
  for (int at = 0; at < 8; at++)
    if (!(children[at] = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0)))
      _exit(execl("/proc/self/exe", "namesake", "as_a_namesake", NULL));
  for (int at = 0; at < 8; at++) expect_success(children[at]);
  request(100, 1000001);
  pid_t copy = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
  if (!copy) request(500, 3000003), _exit(0);
  expect_success(copy);
  request(100, 1000001);
}

int main(int argc, char **argv) {
  CASE(emptied);                         /* options: --trace run.csv */
  CASE(cut_short);                       /* options: --trace run.csv */
  CASE(emptied_just_before_the_end);     /* options: --trace run.csv */
  CASE(emptied_at_any_moment);           /* options: --trace run.csv */
  CASE(descriptors_are_the_program_s);   /* options: --trace run.csv */
  CASE(a_sandbox_refuses_the_quick_way); /* options: --trace run.csv */
  CASE(the_first_thread_ends_first);     /* options: --trace run.csv */
  CASE(as_a_namesake);                   /* not alone */
  CASE(among_namesakes);                 /* not alone */
  return 2;
}
