/* Threads that do nothing but replace blocks of 4 to 128 KiB. The argument is their number. Each line
   of the input starts a step, as in workloads.py. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define LEAST (4 << 10)
#define MOST (128 << 10)
#define KEPT 64

static void *churn(void *seed) {
  unsigned state = (uintptr_t)seed;
  unsigned char *kept[KEPT] = {0};
  uintptr_t sum = 0;
  for (int count = 0; count < 1000000; count++) {
    unsigned char **slot = kept + rand_r(&state) % KEPT;
    size_t size = LEAST + rand_r(&state) % (MOST - LEAST);
    if (*slot) sum += **slot;
    free(*slot);
    *slot = malloc(size);
    (*slot)[0] = (*slot)[size - 1] = count;
  }
  for (int at = 0; at < KEPT; at++) free(kept[at]);
  return (void *)sum;
}

int main(int argc, char **argv) {
  int count = argc == 2 ? atoi(argv[1]) : 0;
  if (count < 1) return 2;
  pthread_t threads[count];
  for (puts(""); !fflush(stdout) && getchar() == '\n';) {
    /* The first share is this thread's, so that one thread means one. */
    for (intptr_t at = 1; at < count; at++)
      if (pthread_create(threads + at, NULL, churn, (void *)at)) return 1;
    uintptr_t total = (uintptr_t)churn(NULL);
    for (int at = 1; at < count; at++) {
      void *sum;
      pthread_join(threads[at], &sum);
      total += (uintptr_t)sum;
    }
    printf("%ju\n", (uintmax_t)total);
  }
}
