/* A program with one thread that cycles through large blocks, and then writes byte by byte. Each line
   of its input starts a step, as in workloads.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK (40 << 20)

int main(void) {
  FILE *sink = fopen("/dev/null", "w");
  if (!sink) return 1;
  for (puts(""); !fflush(stdout) && getchar() == '\n';) {
    for (int round = 0; round < 3; round++) free(memset(malloc(BLOCK), round, BLOCK));
    long sum = 0;
    for (int count = 0; count < 200000000; count++) sum += putc(count % 128, sink);
    printf("%ld\n", sum);
  }
}
