/* Programs that are asked to stop. They do the same on glibc alone. */
#include "check.h"

#include <fcntl.h>
#include <signal.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void raise_again(int number) { raise(number); }
static void reset_and_raise(int number) { signal(number, SIG_DFL), kill(getpid(), number); }

static void wait_to_be_stopped(void) {
  pid_t server = getpid();
  filled(5 * MIB, 1);
  if (!vfork()) _exit(kill(server, SIGTERM));
  for (;;) pause();
}

static void stopped_by_default(void) { wait_to_be_stopped(); }

static void stopped_after_its_handler(void) {
  signal(SIGTERM, reset_and_raise);
  wait_to_be_stopped();
}

static void stopped_after_a_one_shot_handler(void) {
  struct sigaction once = {.sa_handler = raise_again, .sa_flags = SA_RESETHAND};
  CHECK(!sigaction(SIGTERM, &once, NULL));
  wait_to_be_stopped();
}

static void stopped_after_restoring_the_action(void) {
  struct sigaction ignore = {.sa_handler = SIG_IGN}, old;
  CHECK(!sigaction(SIGTERM, &ignore, &old) && !raise(SIGTERM) && !sigaction(SIGTERM, &old, NULL));
  wait_to_be_stopped();
}

static void *allocate_and_stop(void *nothing) {
  for (int count = 0;; count++) {
    free(malloc(200 * KIB));
    if (count > 1000) kill(getpid(), SIGTERM);
  }
  return nothing;
}

static void stopped_many_times_among_threads(void) {
  pthread_t thread;
  for (int count = 0; count < 3; count++) pthread_create(&thread, NULL, allocate_and_stop, NULL);
  allocate_and_stop(NULL);
}

static void stopped_with_a_full_pipe(void) {
  int flags = fcntl(2, F_GETFL);
  fcntl(2, F_SETFL, flags | O_NONBLOCK);
  while (write(2, "x", 1) == 1) continue;
  fcntl(2, F_SETFL, flags);
  wait_to_be_stopped();
}

static void a_worker_is_stopped(void) {
  int status;
  pid_t worker = fork();
  if (!worker) wait_to_be_stopped();
  CHECK(waitpid(worker, &status, 0) == worker && status == SIGTERM);
}

static void actions_read_as_they_were_set(void) {
  struct sigaction action, once = {.sa_handler = raise_again, .sa_flags = SA_RESETHAND};
  CHECK(!sigaction(SIGTERM, NULL, &action) && action.sa_handler == SIG_DFL && !action.sa_flags);
  sighandler_t (*setters[])(int, sighandler_t) = {signal, ssignal, sysv_signal, sigset};
  for (int at = 0; at < 4; at++) {
    CHECK(setters[at](SIGTERM, raise_again) == SIG_DFL);
    CHECK(setters[at](SIGTERM, reset_and_raise) == raise_again);
    CHECK(setters[at](SIGTERM, SIG_IGN) == reset_and_raise);
    CHECK(setters[at](SIGTERM, SIG_DFL) == SIG_IGN);
    CHECK(!sigaction(SIGTERM, NULL, &action) && action.sa_handler == SIG_DFL);
  }
  CHECK(!sigaction(SIGTERM, &once, &action) && action.sa_handler == SIG_DFL);
  CHECK(!sigaction(SIGTERM, NULL, &action) && action.sa_handler == raise_again);
  CHECK(action.sa_flags & SA_RESETHAND);
}

static void a_signal_is_waited_for(void) {
  sigset_t set;
  int number;
  filled(1000001, 1);
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigprocmask(SIG_BLOCK, &set, NULL);
  CHECK(!kill(getpid(), SIGTERM) && !sigwait(&set, &number) && number == SIGTERM);
  filled(2000002, 1);
}

static void the_first_process_is_not_disturbed(void) {
  CHECK(getpid() == 1);
  pid_t child = fork();
  if (!child) _exit(usleep(50000) || kill(1, SIGTERM) || usleep(50000));
  /* A handler would interrupt this. */
  expect_success(child);
  a_worker_is_stopped();
}

int main(int argc, char **argv) {
  CASE(stopped_by_default);                 /* options: --stats; status: 143 */
  CASE(stopped_after_its_handler);          /* options: --stats; status: 143 */
  CASE(stopped_after_a_one_shot_handler);   /* options: --stats; status: 143 */
  CASE(stopped_after_restoring_the_action); /* options: --stats; status: 143 */
  CASE(stopped_many_times_among_threads);   /* options: --stats; status: 143 */
  CASE(stopped_with_a_full_pipe);           /* not alone */
  CASE(a_worker_is_stopped);                /* options: --stats */
  CASE(actions_read_as_they_were_set);      /* options: --stats */
  CASE(a_signal_is_waited_for);             /* options: --stats --trace run.csv */
  CASE(the_first_process_is_not_disturbed); /* not alone */
  return 2;
}
