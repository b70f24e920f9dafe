/* Signals for a program under `--report`. Each case starts the command that TENURE names, with this
   file's `echo` as the program. */
#include "check.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#define TYPED 1000
#define MARK SIGRTMAX

struct event {
  int number, value;
};

static const char *self;
static pid_t command, program;
static int events;

static void tell(int number, int value) {
  CHECK(write(1, &(struct event){number, value}, sizeof(struct event)) > 0);
}

/* Tells of every signal but one, and of each line that it reads. */
static void echo_all_but(int spared) {
  sigset_t all;
  sigfillset(&all);
  if (spared) sigdelset(&all, spared);
  sigprocmask(SIG_SETMASK, &all, NULL);
  struct pollfd sources[] = {{signalfd(-1, &all, 0), POLLIN}, {0, POLLIN}};
  for (tell(0, getpid()); poll(sources, 2, -1) > 0;) {
    struct signalfd_siginfo signal;
    char line[16];
    if (sources[0].revents) {
      CHECK(read(sources[0].fd, &signal, sizeof signal) > 0);
      tell(signal.ssi_signo, signal.ssi_int);
    } else {
      if (read(0, line, sizeof line) <= 0) return;
      tell(TYPED, line[0]);
    }
  }
}

static void echo(void) { echo_all_but(0); }
static void echo_and_stop(void) { echo_all_but(SIGTSTP); }
static void echo_and_die(void) { echo_all_but(SIGRTMIN); }
static void echo_from_a_new_group(void) { setpgid(0, 0), echo(); }

static struct event next_event(void) {
  struct event event;
  CHECK(read(events, &event, sizeof event) == sizeof event);
  return event;
}

static void expect(int number, int value) {
  struct event got = next_event();
  if (got.number != number) fprintf(stderr, "expected %d, got %d\n", number, got.number);
  CHECK(got.number == number && got.value == value);
}

/* The command passes signals on in order, so a second copy of an earlier one would come first. */
static void expect_no_more(void) {
  CHECK(!sigqueue(command, MARK, (union sigval){.sival_int = -1}));
  expect(MARK, -1);
}

/* As a shell starts a job. */
static void start(const char *mode, int input) {
  int output[2];
  alarm(120);
  CHECK(!pipe2(output, O_CLOEXEC) && (command = fork()) >= 0);
  if (!command) {
    signal(SIGTTOU, SIG_IGN);
    CHECK(!setpgid(0, 0) && (!isatty(input) || !tcsetpgrp(input, getpid())));
    signal(SIGTTOU, SIG_DFL), signal(SIGTSTP, SIG_DFL);
    dup2(input, 0), dup2(output[1], 1);
    execl(getenv("TENURE"), "tenure", "run", "--report", "page.html", "--", self, mode, NULL);
    _exit(127);
  }
  close(output[1]);
  events = output[0];
  program = next_event().value;
}

static int start_on_a_pipe(const char *mode) {
  int input[2];
  CHECK(!pipe2(input, O_CLOEXEC));
  start(mode, input[0]);
  return input[1];
}

static void finish(int input) {
  expect_no_more();
  close(input);
  expect_success(command);
}

static void read_entry(pid_t process, const char *name, char text[static 512]) {
  char path[64];
  sprintf(path, "/proc/%d/%s", process, name);
  int file = open(path, O_RDONLY), len = read(file, text, 511);
  close(file);
  for (int at = 0; at < len; at++) text[at] = text[at] ?: ' ';
  text[len < 0 ? 0 : len] = 0;
}

/* The command first, and then its children. */
static int list_family(pid_t family[static 8]) {
  int count = 1, parent;
  char text[512];
  DIR *folder = opendir("/proc");
  family[0] = command;
  for (struct dirent *entry; (entry = readdir(folder));) {
    read_entry(atoi(entry->d_name), "stat", text);
    char *name_end = strrchr(text, ')');
    if (name_end && sscanf(name_end, ") %*c %d", &parent) == 1 && parent == command)
      family[count++] = atoi(entry->d_name);
  }
  closedir(folder);
  return count;
}

static void send_each_signal(const pid_t *targets, int count) {
  for (int number = 1; number <= SIGRTMAX; number++) {
    /* glibc keeps the first real-time signals for itself. */
    if (number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN)) continue;
    int value = number >= SIGRTMIN && targets[0] > 0 ? 100 + number : 0;
    for (int at = 0; at < count; at++)
      CHECK(!(value ? sigqueue(targets[at], number, (union sigval){.sival_int = value})
                    : kill(targets[at], number)));
    expect(number, value);
  }
  expect_no_more();
}

static void sent_to_the_command(void) {
  int input = start_on_a_pipe("echo");
  send_each_signal(&command, 1);
  finish(input);
}

static void sent_to_the_group(void) {
  int input = start_on_a_pipe("echo");
  send_each_signal(&(pid_t){-command}, 1);
  finish(input);
}

static void sent_to_every_process_in_either_order(void) {
  pid_t family[8], reversed[8];
  int input = start_on_a_pipe("echo"), count = list_family(family);
  for (int at = 0; at < count; at++) reversed[at] = family[count - 1 - at];
  send_each_signal(family, count);
  send_each_signal(reversed, count);
  finish(input);
}

static void sent_to_a_group_that_the_program_has_left(void) {
  pid_t family[8];
  int input = start_on_a_pipe("echo_from_a_new_group");
  CHECK(!kill(-command, SIGINT));
  expect(SIGINT, 0);
  send_each_signal(family, list_family(family));
  finish(input);
}

/* As `pkill -f` and `pkill` choose their targets. */
static void sent_by_name(void) {
  const char *searches[][2] = {{"cmdline", "tenure run"}, {"cmdline", " echo"}, {"comm", "tenure"}};
  pid_t family[8];
  char text[512];
  int input = start_on_a_pipe("echo"), count = list_family(family);
  for (int search = 0; search < 3; search++) {
    for (int at = 0; at < count; at++) {
      read_entry(family[at], searches[search][0], text);
      if (strstr(text, searches[search][1])) kill(family[at], SIGTERM);
    }
    expect(SIGTERM, 0);
    expect_no_more();
  }
  finish(input);
}

static void a_burst_is_counted_exactly(void) {
  int input = start_on_a_pipe("echo");
  for (int count = 0; count < 300; count++) CHECK(!kill(count % 3 ? -command : command, SIGRTMIN));
  for (int count = 0; count < 300; count++) expect(SIGRTMIN, 0);
  finish(input);
}

static void expect_stop(int number) {
  int status;
  CHECK(waitpid(command, &status, WUNTRACED) == command && status == W_STOPCODE(number));
}

static void the_terminal_and_job_control(void) {
  pid_t shell = fork();
  if (shell) return expect_success(shell);
  int keyboard = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  CHECK(setsid() > 0 && keyboard >= 0 && !unlockpt(keyboard));
  start("echo_and_stop", open(ptsname(keyboard), O_RDWR));
  for (int round = 0; round < 3; round++) {
    CHECK(write(keyboard, "\003", 1) == 1);
    expect(SIGINT, 0);
    CHECK(write(keyboard, "\032", 1) == 1);
    expect_stop(SIGTSTP);
    CHECK(!kill(-command, SIGCONT));
    expect(SIGCONT, 0);
    CHECK(write(keyboard, "x\n", 2) == 2);
    expect(TYPED, 'x');
    expect_no_more();
  }
  CHECK(write(keyboard, "\004", 1) == 1);
  expect_success(command);
  _exit(0);
}

static void whatever_is_stopped_can_be_continued(void) {
  int input = start_on_a_pipe("echo");
  pid_t stopped[] = {program, program, -command, -command};
  pid_t continued[] = {program, command, command, -command};
  for (int round = 0; round < 20; round++) {
    CHECK(!kill(stopped[round % 4], SIGSTOP));
    expect_stop(SIGSTOP);
    CHECK(!kill(continued[round % 4], SIGCONT));
    expect(SIGCONT, 0);
    expect_no_more();
  }
  finish(input);
}

static void the_command_dies_by_the_same_signal(void) {
  int status;
  start_on_a_pipe("echo_and_die");
  CHECK(!kill(command, SIGRTMIN) && waitpid(command, &status, 0) == command);
  CHECK(status == SIGRTMIN && !access("page.html", R_OK));
}

int main(int argc, char **argv) {
  self = argv[0];
  CASE(echo);                  /* not alone */
  CASE(echo_and_stop);         /* not alone */
  CASE(echo_and_die);          /* not alone */
  CASE(echo_from_a_new_group); /* not alone */
  CASE(sent_to_the_command);
  CASE(sent_to_the_group);
  CASE(sent_to_every_process_in_either_order);
  CASE(sent_to_a_group_that_the_program_has_left);
  CASE(sent_by_name);
  CASE(a_burst_is_counted_exactly);
  CASE(the_terminal_and_job_control);
  CASE(whatever_is_stopped_can_be_continued);
  CASE(the_command_dies_by_the_same_signal);
  return 2;
}
