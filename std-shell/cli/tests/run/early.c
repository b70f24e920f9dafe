/* A library whose constructor runs before the pool's own, and whose fork handlers take a lock. */
#include "check.h"

pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
char *early_block;

static void before_fork(void) {
  pthread_mutex_lock(&library_lock);
  free(filled(MIB, 1));
}

static void after_fork(void) {
  free(filled(MIB, 1));
  pthread_mutex_unlock(&library_lock);
}

__attribute__((constructor)) static void start(void) {
  pthread_atfork(before_fork, after_fork, after_fork);
  early_block = filled(3 * MIB, 6);
}

__attribute__((destructor)) static void end(void) { free(realloc(early_block, 9 * MIB)); }
