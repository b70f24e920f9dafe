/* The first large request of a process, on the smallest stack that a thread can have. */
#include "check.h"

static void *work(void *nothing) {
  cycle(20 * MIB);
  free(realloc(calloc(40 * MIB, 1), 50 * MIB));
  return nothing;
}

int main(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(!pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN)));
  CHECK(!pthread_create(&thread, &attributes, work, NULL) && !pthread_join(thread, NULL));
}
