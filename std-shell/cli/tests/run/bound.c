/* Programs that try to make the pool larger than glibc. Each runs with the pool and without it. */
#include "check.h"

enum Use { FILL, ZERO_FILL, NOTHING, HEAD, HALF, STRIDE, EVERY_PAGE, READ, USES };

static char *use(char *block, size_t size, enum Use how) {
  CHECK(block);
  size_t step = how == STRIDE ? 900 * KIB : 4 * KIB;
  if (how == FILL || how == ZERO_FILL) memset(block, how == FILL, size);
  if (how == HEAD || how == HALF) memset(block, 1, how == HEAD ? 100 : size / 2);
  for (size_t at = 0; at < size && how >= STRIDE; at += step)
    if (how == READ) (void)((volatile char *)block)[at];
    else block[at] = 1;
  return block;
}

static void keep(int count, size_t size, enum Use how) {
  while (count--) use(malloc(size), size, how);
}

static void churn(int count, size_t size) {
  static char *blocks[20000];
  for (int at = 0; at < count; at++) blocks[at] = filled(size, 1);
  for (int at = 0; at < count; at++) free(blocks[at]);
}

static void sparse_between_filled(void) {
  for (int round = 0; round < 20; round++) keep(1, 4 * MIB, FILL), keep(28, MIB, HEAD);
}

static void zeros_after_a_cycle(void) {
  for (int round = 0; round < 12; round++) {
    free(filled(40 * MIB, 1));
    for (int count = 0; count < 5; count++) use(calloc(8, MIB), 8 * MIB, HEAD);
  }
}

/* One write in each huge page, in the size that has just earned the pool's trust. */
static void a_stride_in_a_trusted_size(void) {
  for (int round = 0; round < 3; round++) cycle(150 * MIB), keep(1, 150 * MIB, STRIDE);
  cycle(150 * MIB);
}

static void a_stride_in_small_pages(void) {
  CHECK(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
  a_stride_in_a_trusted_size();
}

static void half_filled_blocks(void) {
  for (int round = 0; round < 6; round++) cycle(60 * MIB), keep(200, 300 * KIB, HALF);
}

/* The process grows with no request to warn the pool. */
static void an_old_block_is_filled_late(void) {
  char *late = malloc(200 * MIB);
  cycle(200 * MIB);
  use(late, 200 * MIB, FILL);
}

static void sparse_mid_blocks_after_a_cycle(void) {
  cycle(150 * MIB);
  keep(1500, 100 * KIB, HEAD);
  for (int count = 0; count < 1500; count++) use(calloc(100, KIB), 100 * KIB, NOTHING);
  keep(1, 150 * MIB, FILL);
}

static void sparse_mid_blocks_between_filled(void) {
  for (int round = 0; round < 200; round++) churn(16, 64 * KIB), keep(16, 64 * KIB, HEAD);
}

static void large_blocks_in_the_gaps_of_mid_ones(void) {
  static char *blocks[3200];
  for (int at = 0; at < 3200; at++) blocks[at] = filled(64 * KIB, 1);
  for (int at = 0; at < 3200; at++)
    if (at % 31) free(blocks[at]);
  keep(200, 900 * KIB, FILL);
}

static void mid_blocks_where_small_ones_were(void) {
  static char *blocks[100000];
  for (int at = 0; at < 100000; at++) blocks[at] = filled(2000, 1);
  keep(1, 2000, FILL);
  for (int at = 0; at < 100000; at++) free(blocks[at]);
  keep(6000, 32 * KIB, FILL);
}

static void sparse_blocks_that_grow(void) {
  for (int count = 0; count < 100; count++) {
    char *block = use(calloc(MIB, 1), MIB, HEAD);
    keep(1, 200 * KIB, NOTHING);
    block = realloc(block, 3 * MIB);
    CHECK(block && is_all(block, 100, 1) && !block[MIB - 1]);
  }
}

static void mid_blocks_in_the_holes_of_small_ones(void) {
  static char *blocks[240000];
  for (int at = 0; at < 240000; at++) blocks[at] = filled(1000, 1);
  for (int at = 0; at < 240000; at++)
    if (at % 6) free(blocks[at]);
  keep(40000, 5000, FILL);
}

static void small_blocks_in_the_holes_of_mid_ones(void) {
  static char *blocks[50000];
  for (int at = 0; at < 50000; at++) blocks[at] = filled(5000, 1);
  for (int at = 0; at < 50000; at += 2) free(blocks[at]);
  keep(100000, 1200, FILL);
}

static void sparse_blocks_that_shrink(void) {
  for (int count = 0; count < 3000; count++)
    CHECK(realloc(use(malloc(MIB), MIB, HEAD), count % 2 ? 60 * KIB : 100 * KIB));
}

static void growth_that_is_never_written(void) {
  char *blocks[60];
  for (int at = 0; at < 60; at++) blocks[at] = filled(256 * KIB, 1);
  for (size_t size = 256 * KIB; size < 4 * MIB; size += size / 12)
    for (int at = 0; at < 60; at++) CHECK((blocks[at] = realloc(blocks[at], size)));
}

static void an_advised_block_that_grows(void) {
  char *block = memset(valloc(150 * MIB), 1, 150 * MIB);
  CHECK(malloc(4 * MIB) && !madvise(block, 150 * MIB, MADV_DONTDUMP));
  CHECK((block = realloc(block, 160 * MIB)) && is_all(block, 150 * MIB, 1));
}

static pthread_barrier_t turn;

static void *churn_small_blocks(void *nothing) {
  churn(14000, 2000);
  pthread_barrier_wait(&turn);
  return pause(), nothing;
}

/* glibc keeps more free heap for each thread once it has unmapped a large block, but not before. */
static void threads_beside_a_kept_block(void) {
  keep(1, 16 * MIB, FILL);
  pthread_barrier_init(&turn, NULL, 2);
  for (pthread_t thread, count = 0; count < 8; count++)
    pthread_create(&thread, NULL, churn_small_blocks, NULL), pthread_barrier_wait(&turn);
}

static void a_mapping_after_a_cycle(void) {
  cycle(200 * MIB);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
  CHECK(mmap(NULL, 200 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED);
}

static void untouched_giants(void) {
  for (int count = 0; count < 200; count++) {
    char *block = count % 2 ? malloc(GIB) : calloc(GIB, 1);
    if (block) *block = 1;
  }
}

static unsigned seed;

static size_t below(size_t count) { return rand_r(&seed) % count; }

/* Batches of blocks that are made, used, grown and freed in any order. */
static void generated(void) {
  static struct { char *blocks[1000]; size_t count, size; } batches[6];
  for (int step = 0; step < 30; step++) {
    typeof(*batches) *batch = batches + below(6);
    enum Use how = below(3) ? below(USES) : FILL;
    size_t action = batch->count ? below(5) : 0, is_zeroed = below(3) == 0, grown = batch->size * 3 / 2;
    for (size_t at = 0; at < batch->count; at++) {
      char **block = batch->blocks + at;
      if (action < 2 || (action == 2 && at % 8)) free(*block), *block = NULL;
      if (action == 3 && *block) use(*block, batch->size, how);
      if (action == 4 && *block) CHECK((*block = realloc(*block, grown)));
    }
    if (action == 4) batch->size = grown;
    if (action >= 2) continue;
    if (below(2)) batch->size = 0;
    if (!batch->size) batch->size = (4 * KIB << below(15)) * (100 + below(100)) / 100;
    batch->count = (20 + below(80)) * MIB / batch->size % 999 + 1;
    for (int warm = below(2) * 3; warm--;) churn(batch->count, batch->size);
    for (size_t at = 0; at < batch->count; at++)
      batch->blocks[at] = use(is_zeroed ? calloc(batch->size, 1) : malloc(batch->size), batch->size, how);
  }
}

static size_t peak_of(const char *name, int is_pooled) {
  char command[4200], self[4096] = {0};
  size_t peak = 0;
  CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  sprintf(command, "%s SEED=%u exec '%s' %s", is_pooled ? "" : "LD_PRELOAD=", seed, self, name);
  FILE *output = popen(command, "r");
  CHECK(output && fscanf(output, "%zu", &peak) == 1 && !pclose(output));
  return peak * KIB;
}

/* The bound comes from glibc on this machine, with its setting for huge pages. */
static void compare(const char *name, void (*program)(void)) {
  if (getenv("SEED")) {
    seed = atoi(getenv("SEED"));
    program();
    printf("%ld\n", status_of("VmHWM:"));
    return;
  }
  int seeds = program != generated ? 1 : getenv("SEEDS") ? atoi(getenv("SEEDS")) : 4;
  for (seed = 0; seed < (unsigned)seeds; seed++) {
    size_t theirs = peak_of(name, 0), ours = peak_of(name, 1);
    printf("seed %u: %zu MiB, and %zu on glibc\n", seed, ours / MIB, theirs / MIB);
    CHECK(!fflush(stdout) && ours <= theirs + theirs / 8 + 32 * MIB);
  }
}

#undef CASE
#define CASE(name) \
  if (argc == 2 && !strcmp(argv[1], #name)) return compare(#name, name), 0

int main(int argc, char **argv) {
  CASE(sparse_between_filled);
  CASE(zeros_after_a_cycle);
  CASE(a_stride_in_a_trusted_size);
  CASE(a_stride_in_small_pages);
  CASE(half_filled_blocks);
  CASE(an_old_block_is_filled_late);
  CASE(sparse_mid_blocks_after_a_cycle);
  CASE(sparse_mid_blocks_between_filled);
  CASE(large_blocks_in_the_gaps_of_mid_ones);
  CASE(mid_blocks_where_small_ones_were);
  CASE(sparse_blocks_that_grow);
  CASE(mid_blocks_in_the_holes_of_small_ones);
  CASE(small_blocks_in_the_holes_of_mid_ones);
  CASE(sparse_blocks_that_shrink);
  CASE(growth_that_is_never_written);
  CASE(an_advised_block_that_grows);
  CASE(threads_beside_a_kept_block);
  CASE(a_mapping_after_a_cycle);
  CASE(untouched_giants);
  CASE(generated);
  return 2;
}
