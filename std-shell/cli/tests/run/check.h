/* What the test programs share. Each runs the case that its argument names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define CHECK(test) \
  ((test) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #test), _exit(1)))
#define CASE(name) \
  if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0

static inline long status_of(const char *key) {
  char text[4096] = {0};
  FILE *file = fopen("/proc/self/status", "r");
  CHECK(file && fread(text, 1, sizeof text - 1, file) && !fclose(file));
  return atol(strstr(text, key) + strlen(key));
}

static inline size_t resident(void) { return status_of("VmRSS:") * KIB; }

static inline char *filled(size_t size, int value) {
  char *block = malloc(size);
  CHECK(block);
  return memset(block, value, size);
}

static inline int is_all(const char *block, size_t size, char value) {
  return !size || (block[0] == value && !memcmp(block, block + 1, size - 1));
}

/* Enough for the pool to keep this much idle, and so to start its thread. */
static inline void cycle(size_t size) {
  for (int round = 0; round < 3; round++) free(filled(size, 1));
}

static inline void wait_until_below(size_t bytes) {
  for (int tenths = 0; resident() > bytes; tenths++) CHECK(tenths < 600 && !usleep(100000));
}

/* The function itself, and not the one that the pool's library puts in front of it. */
static inline void *from_the_c_library(const char *name) {
  return dlsym(dlopen("libc.so.6", RTLD_NOW), name);
}

static inline void expect_success(pid_t child) {
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
