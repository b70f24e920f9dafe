/* Threads, forks, and the start and end of a process. It is linked with early.c. */
#include "check.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

extern pthread_mutex_t library_lock;
extern char *early_block;

static _Atomic(char *) mailbox;
static atomic_int is_done;
static pthread_key_t key;

static void check_and_free(void *block) {
  if (block) CHECK(is_all(block, malloc_usable_size(block), *(char *)block));
  free(block);
}

static void *trade(void *seed) {
  unsigned state = (uintptr_t)seed;
  pthread_setspecific(key, filled(MIB, 1));
  while (!is_done) {
    size_t most = state % 2 ? 100 * KIB : state % 16 ? MIB : 12 * MIB;
    size_t size = 4 * KIB + rand_r(&state) % most;
    if (seed == NULL) pthread_mutex_lock(&library_lock);
    check_and_free(atomic_exchange(&mailbox, filled(size, state)));
    if (seed == NULL) pthread_mutex_unlock(&library_lock), usleep(100);
  }
  return NULL;
}

static void forks_among_threads(void) {
  pthread_t threads[3];
  alarm(120);
  pthread_key_create(&key, check_and_free);
  for (uintptr_t at = 0; at < 3; at++) pthread_create(threads + at, NULL, trade, (void *)at);
  for (int count = 0; count < 60; count++) {
    pid_t child = fork();
    if (!child) {
      alarm(60);
      check_and_free(mailbox);
      cycle(12 * MIB);
      exit(0);
    }
    expect_success(child);
  }
  is_done = 1;
  for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
}

static void a_child_gets_no_idle_memory_and_no_thread(void) {
  char *shared = filled(4 * MIB, 1);
  cycle(100 * MIB);
  CHECK(status_of("Threads:") == 2);
  pid_t child = fork();
  CHECK(status_of("Threads:") == 1 && resident() < 30 * MIB);
  if (!child) {
    memset(shared, 2, 4 * MIB);
    cycle(100 * MIB);
    CHECK(status_of("Threads:") == 2);
    _exit(0);
  }
  expect_success(child);
  CHECK(is_all(shared, 4 * MIB, 1));
}

static void at_exit(void) { cycle(20 * MIB); }

static void before_main_and_at_exit(void) {
  CHECK(malloc_usable_size(early_block) == 3 * MIB && is_all(early_block, 3 * MIB, 6));
  atexit(at_exit);
}

static void unshare_sees_one_thread(void) {
  for (int round = 0; round < 10; round++) {
    cycle(20 * MIB);
    CHECK(status_of("Threads:") == 2);
    /* This needs no privilege, and fails with several threads. A sandbox may forbid any call. */
    CHECK(!unshare(CLONE_THREAD) || errno == EPERM);
    CHECK(status_of("Threads:") == 1);
  }
}

/* The thread would otherwise retire after ten seconds, with signals blocked until then. */
static struct timespec left_at;

static void expect_no_long_wait(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  CHECK(now.tv_sec - left_at.tv_sec < 5);
}

static void the_thread_keeps_no_process_alive(void) {
  cycle(50 * MIB);
  clock_gettime(CLOCK_MONOTONIC, &left_at);
  atexit(expect_no_long_wait);
  pthread_exit(NULL);
}

static void the_thread_takes_no_signal(void) {
  sigset_t set;
  int signal;
  cycle(50 * MIB);
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGTERM);
  CHECK(!usleep(50000) && !sigwait(&set, &signal) && signal == SIGTERM);
}

static void *cycle_when_cancelled(void *has_finished) {
  pthread_cancel(pthread_self());
  cycle(20 * MIB);
  *(int *)has_finished = 1;
  pthread_testcancel();
  return NULL;
}

static void a_request_is_no_cancellation_point(void) {
  pthread_t thread;
  void *result;
  int has_finished = 0;
  pthread_create(&thread, NULL, cycle_when_cancelled, &has_finished);
  CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && has_finished);
}

static void *read_long_lines(void *text) {
  while (!is_done) {
    FILE *stream = fmemopen(text, MIB, "r");
    char *line = NULL;
    size_t room = 0;
    CHECK(getline(&line, &room, stream) == MIB && !fclose(stream));
    free(line);
  }
  return NULL;
}

static void *flush_everything(void *nothing) {
  while (!is_done) fflush(NULL);
  return nothing;
}

static void forks_among_streams(void) {
  pthread_t reader, flusher;
  alarm(120);
  pthread_create(&reader, NULL, read_long_lines, filled(MIB, 'a'));
  pthread_create(&flusher, NULL, flush_everything, NULL);
  for (int count = 0; count < 100; count++) {
    pid_t child = fork();
    if (!child) _exit(fflush(NULL));
    expect_success(child);
  }
  is_done = 1;
  CHECK(!pthread_join(reader, NULL) && !pthread_join(flusher, NULL));
}

static void free_and_leave(int signal) {
  free(early_block);
  _exit(signal != SIGUSR1);
}

static void a_signal_handler_can_exit_at_any_moment(void) {
  signal(SIGUSR1, free_and_leave);
  for (int count = 0; count < 40; count++) {
    int ready[2];
    char byte = 0;
    CHECK(!pipe(ready));
    pid_t child = fork();
    if (!child) {
      alarm(60);
      free(malloc(200 * KIB));
      CHECK(write(ready[1], &byte, 1) == 1);
      for (;;) free(malloc(200 * KIB)), free(malloc(20 * KIB));
    }
    CHECK(read(ready[0], &byte, 1) == 1 && !usleep(1000));
    kill(child, SIGUSR1);
    expect_success(child);
  }
}

static void leave(int signal) { _exit(signal != SIGUSR1); }

static void *fork_forever(void *nothing) {
  for (pid_t child; (child = fork());) waitpid(child, NULL, 0);
  _exit(nothing != NULL);
}

/* The thread that forks has the pool's lock, and waits for glibc's, which the handler's thread has. */
static void a_signal_handler_can_exit_while_another_thread_forks(void) {
  signal(SIGUSR1, leave);
  for (int count = 0; count < 10; count++) {
    pid_t child = fork();
    if (!child) {
      pthread_t forker;
      sigset_t set;
      alarm(60);
      sigemptyset(&set), sigaddset(&set, SIGUSR1);
      pthread_sigmask(SIG_BLOCK, &set, NULL);
      pthread_create(&forker, NULL, fork_forever, NULL);
      pthread_sigmask(SIG_UNBLOCK, &set, NULL);
      for (;;) free(malloc(2000));
    }
    CHECK(!usleep(20000 + 100 * count) && !kill(child, SIGUSR1));
    expect_success(child);
  }
}

static void the_thread_ends_before_privileges_change(void) {
  cycle(20 * MIB);
  CHECK(status_of("Threads:") == 2 && !setresgid(-1, -1, -1) && status_of("Threads:") == 1);
}

static void traced(void) {
  char *kept = filled(1000001, 1);
  pid_t child = fork();
  if (!child) {
    free(kept);
    for (int count = 0; count < 10000; count++) free(malloc(2000002));
    raise(SIGKILL);
  }
  waitpid(child, NULL, 0);
  CHECK(!chdir("/") && realloc(kept, 3000003));
  fclose(stderr);
}

int main(int argc, char **argv) {
  CASE(forks_among_threads);
  CASE(a_child_gets_no_idle_memory_and_no_thread);
  CASE(before_main_and_at_exit);
  CASE(unshare_sees_one_thread);
  CASE(the_thread_keeps_no_process_alive);
  CASE(the_thread_takes_no_signal);
  CASE(a_request_is_no_cancellation_point);
  CASE(forks_among_streams);
  CASE(a_signal_handler_can_exit_at_any_moment);
  CASE(a_signal_handler_can_exit_while_another_thread_forks);
  CASE(the_thread_ends_before_privileges_change);
  CASE(traced);
  return 2;
}
