/* Programs that tell a preloaded allocator from glibc's. Each prints what it finds. limits.py runs them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

/* It passes any preloaded library by, as a system call instruction in the program does. */
static long (*bare)(long, ...);

static char *filled(size_t size) { return memset(malloc(size), 1, size); }

static void cycle(size_t size) {
  for (int round = 0; round < 4; round++) free(filled(size));
}

static void print_peak(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld MiB", usage.ru_maxrss / 1024);
}

static void tiny_objects_in_holes(void) {
  static char *blocks[100000];
  for (int at = 0; at < 100000; at++) blocks[at] = filled(5000);
  for (int at = 0; at < 100000; at += 2) free(blocks[at]);
  for (int count = 0; count < 2000000; count++) filled(100);
  print_peak();
}

static void own_huge_pages_filled_late(void) {
  char *own = mmap(NULL, 400 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(own, 400 * MIB, MADV_HUGEPAGE);
  cycle(400 * MIB);
  memset(own, 1, 400 * MIB);
  print_peak();
}

static void bare_seccomp(void) {
#define ALLOW(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap),
      ALLOW(write), ALLOW(exit_group), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  printf("runs");
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  bare(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
  for (size_t size = 4096; size < 500 * MIB; size *= 3) cycle(size);
}

static void bare_unshare(void) {
  cycle(50 * MIB);
  printf(bare(SYS_unshare, CLONE_THREAD) ? "refused" : "runs");
}

static void perturbed(void) {
  mallopt(M_PERTURB, 0x5a);
  printf(((unsigned char *)malloc(10000))[5000] == 0xa5 ? "applied" : "ignored");
}

int main(int argc, char **argv) {
  bare = dlsym(dlopen("libc.so.6", RTLD_NOW), "syscall");
#define CASE(name) \
  if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0
  CASE(tiny_objects_in_holes);
  CASE(own_huge_pages_filled_late);
  CASE(bare_seccomp);
  CASE(bare_unshare);
  CASE(perturbed);
  return 2;
}
