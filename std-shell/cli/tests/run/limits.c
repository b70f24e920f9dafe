/* The limit and the figures count all that malloc gives. */
#include "check.h"

/* Returns how much fitted. Each block holds the one before it. */
static size_t fill_up(size_t size) {
  size_t total = 0;
  void **last = NULL;
  for (void **block; total < GIB && (block = malloc(size)); total += size) *block = last, last = block;
  CHECK(errno == ENOMEM);
  for (void **before; last; last = before) before = *last, free(last);
  return total;
}

static void blocks_of_every_size_are_counted(void) {
  for (size_t size = 1000; size < 4 * MIB; size *= 3) {
    size_t total = fill_up(size);
    CHECK(total > 56 * MIB && total < 65 * MIB);
  }
  /* Each of these takes 32 bytes. */
  CHECK(fill_up(8) < 17 * MIB && fill_up(16) < 33 * MIB);
}

static void *take_a_quarter(void *size) {
  for (size_t total = 0; total < 14 * MIB; total += (size_t)size) CHECK(malloc((size_t)size));
  return NULL;
}

static void threads_share_the_limit(void) {
  pthread_t threads[4];
  for (size_t at = 0; at < 4; at++) pthread_create(threads + at, NULL, take_a_quarter, (void *)(500ul << 3 * at));
  for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
  CHECK(fill_up(10 * KIB) < 9 * MIB);
}

static void another_route(void) {
  for (int round = 0; round < 3; round++) {
    char *bytes = mmap(NULL, 120 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!munmap(memset(bytes, 1, 120 * MIB), 120 * MIB));
  }
}

static void mallinfo_has_the_pool(void) {
  size_t before = mallinfo2().uordblks;
  CHECK(filled(10 * MIB, 1) && filled(20 * KIB, 1));
  struct mallinfo2 after = mallinfo2();
  CHECK(after.uordblks + after.hblkhd >= before + 10 * MIB + 20 * KIB && after.arena < 20 * MIB);
}

int main(int argc, char **argv) {
  CASE(blocks_of_every_size_are_counted); /* options: --limit 64MiB */
  CASE(threads_share_the_limit); /* options: --limit 64MiB */
  CASE(another_route); /* options: --limit 64MiB */
  CASE(mallinfo_has_the_pool); /* options: --limit 64MiB */
  return 2;
}
