/* What the pool makes resident, and what it gives back. */
#include "check.h"

static long faults(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

/* Where every mapping gets huge pages, glibc too pays 2 MiB for one byte. */
static void expect_small_pages(void) {
  char setting[64] = {0};
  FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "r");
  if (file && fgets(setting, sizeof setting, file) && strstr(setting, "[always]"))
    CHECK(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
}

static char *sparse(char *block, size_t size) {
  CHECK(block);
  for (size_t at = 0; at < size; at += MIB) block[at] = 1;
  return block;
}

static void untouched_memory_is_free(void) {
  expect_small_pages();
  size_t before = resident();
  sparse(malloc(GIB), GIB);
  sparse(calloc(GIB, 1), GIB);
  for (int count = 0; count < 500; count++) sparse(count % 2 ? malloc(MIB) : calloc(MIB, 1), MIB);
  CHECK(resident() < before + 20 * MIB);
}

static void sparse_blocks_do_not_hoard_idle_pages(void) {
  expect_small_pages();
  size_t before = resident();
  for (int round = 0; round < 6; round++) {
    char *spare = sparse(malloc(GIB), GIB), *zeros = sparse(calloc(GIB, 1), GIB);
    free(filled(60 * MIB, 1));
    free(spare);
    free(zeros);
  }
  CHECK(status_of("VmHWM:") * KIB < before + 80 * MIB);
}

static void a_recycled_calloc_is_not_cleared_by_hand(void) {
  expect_small_pages();
  size_t before = resident();
  cycle(200 * MIB);
  char *zeros = sparse(calloc(200 * MIB, 1), 200 * MIB);
  CHECK(resident() < before + 10 * MIB);
  for (size_t at = 0; at < 200 * MIB; at += MIB) CHECK(is_all(zeros + at + 1, MIB - 1, 0));
}

static void a_warm_cycle_has_no_faults(void) {
  long before = 0;
  for (int round = 0; round < 12; round++) {
    if (round == 6) before = faults();
    char *first = filled(50 * MIB, 1), *second = filled(7 * MIB, 2);
    free(first);
    first = filled(55 * MIB, 3);
    CHECK(is_all(second, 7 * MIB, 2));
    free(second);
    free(first);
  }
  CHECK(faults() - before < 2000);
  /* The pages of the first block were moved to the third. */
  CHECK(status_of("VmHWM:") * KIB < 75 * MIB);
}

/* Run under a limit of 300 MiB, which a copy would pass. */
static void realloc_moves_pages(void) {
  char *block = filled(100 * MIB, 5), *grown = realloc(block, 200 * MIB);
  CHECK(grown == block);
  memset(grown, 5, 200 * MIB);
  CHECK(malloc(MIB));
  long before = faults();
  uintptr_t old = (uintptr_t)grown;
  char *volatile moved = realloc(grown, 280 * MIB);
  CHECK(moved && (uintptr_t)moved != old && faults() - before < 2000);
  CHECK(!realloc(moved, 400 * MIB) && errno == ENOMEM && is_all(moved, 200 * MIB, 5));
  CHECK(realloc(moved, MIB) == moved && resident() < 20 * MIB);
}

static void blocks_that_grow_side_by_side_seldom_move(void) {
  char *blocks[8] = {0};
  int moves = 0;
  for (size_t size = 128 * KIB; size <= 8 * MIB; size += 16 * KIB)
    for (int at = 0; at < 8; at++) {
      uintptr_t old = (uintptr_t)blocks[at];
      CHECK((blocks[at] = realloc(blocks[at], size)));
      moves += (uintptr_t)blocks[at] != old;
    }
  CHECK(moves < 100);
}

static void blocks_that_are_filled_with_zeros_are_recycled(void) {
  long before = 0;
  for (int round = 0; round < 20; round++) {
    if (round == 6) before = faults();
    char *first = filled(37 * MIB, 0), *second = filled(37 * MIB, 0);
    free(first), free(second);
  }
  CHECK(faults() - before < 2000);
}

static void a_half_used_buffer_is_recycled(void) {
  char *blocks[100] = {0};
  long before = 0;
  for (unsigned round = 0, state = 1; round < 12000; round++) {
    if (round == 8000) before = faults();
    size_t at = rand_r(&state) % 100, size = 256 * KIB + rand_r(&state) % MIB;
    free(blocks[at]);
    memset(blocks[at] = malloc(size), 1, size / 2);
  }
  /* New pages for each would take 380,000. */
  CHECK(faults() - before < 250000);
}

static void a_sleeping_program_gives_idle_memory_back(void) {
  size_t before = resident();
  free(filled(100 * MIB, 1));
  CHECK(resident() < before + 8 * MIB && status_of("Threads:") == 1);
  cycle(100 * MIB);
  CHECK(resident() > before + 90 * MIB);
  wait_until_below(before + 8 * MIB);
}

static void gaps_go_back_while_the_program_works_with(size_t size) {
  static char *blocks[20000];
  size_t count = 200 * MIB / size, before = resident();
  cycle(40 * MIB);
  for (size_t at = 0; at < count; at++) blocks[at] = filled(size, at);
  for (size_t at = 0; at < count; at++)
    if (at % 8) free(blocks[at]);
  for (int tenths = 0; resident() > before + 40 * MIB; tenths++) {
    CHECK(tenths < 600 && !usleep(100000));
    free(filled(size, 1));
  }
  for (size_t at = 0; at < count; at += 8) CHECK(is_all(blocks[at], size, at));
}

static void large_gaps_go_back_while_the_program_works(void) {
  gaps_go_back_while_the_program_works_with(256 * KIB);
}

static void mid_gaps_go_back_while_the_program_works(void) {
  gaps_go_back_while_the_program_works_with(20 * KIB);
}

static void mid_and_large_blocks_share_their_pages(void) {
  static char *blocks[4000];
  long before = 0;
  for (int round = 0; round < 8; round++) {
    if (round == 5) before = faults();
    for (int at = 0; at < 4000; at++) blocks[at] = filled(25 * KIB, 1);
    for (int at = 0; at < 4000; at++) free(blocks[at]);
    free(filled(100 * MIB, 1));
  }
  CHECK(faults() - before < 5000 && status_of("VmHWM:") * KIB < 115 * MIB);
}

static void survivors_do_not_pin_their_pages(void) {
  char *blocks[800];
  size_t before = resident();
  for (int at = 0; at < 800; at++) blocks[at] = filled(256 * KIB, at);
  for (int at = 0; at < 800; at++)
    if (at % 8) free(blocks[at]);
  CHECK(resident() < before + 50 * MIB);
  for (int at = 0; at < 800; at += 8) CHECK(is_all(blocks[at], 256 * KIB, at));
}

static void idle_memory_makes_way_for_small_requests(void) {
  cycle(200 * MIB);
  for (int count = 0; count < 100000; count++) CHECK(filled(2 * KIB, 1) && (count % 32 || !usleep(200)));
  CHECK(status_of("VmHWM:") * KIB < 300 * MIB);
}

static void malloc_trim_reaches_the_pool(void) {
  cycle(100 * MIB);
  CHECK(malloc_trim(0) == 1 && resident() < 20 * MIB);
}

static void a_limit_on_addresses_is_left_to_the_program(void) {
  cycle(100 * MIB);
  size_t taken = status_of("VmSize:") * KIB;
  CHECK(taken < 200 * MIB);
  struct rlimit limit = {taken + 20 * MIB, taken + 20 * MIB};
  CHECK(!setrlimit(RLIMIT_AS, &limit));
  CHECK(!malloc(200 * MIB) && errno == ENOMEM);
  cycle(100 * MIB);
  for (int count = 0; count < 1600; count++) filled(64 * KIB, 1);
}

static void it_works_without_huge_pages(void) {
  CHECK(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
  a_warm_cycle_has_no_faults();
}

static void other_mappings_are_never_replaced(void) {
  uintptr_t first = (uintptr_t)filled(MIB, 1);
  char *wanted = (char *)((first + 16 * MIB) & -(2 * MIB));
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  CHECK(mmap(wanted, MIB, PROT_READ | PROT_WRITE, flags, -1, 0) == wanted);
  memset(wanted, 7, MIB);
  cycle(50 * MIB);
  free(realloc(filled(10 * MIB, 2), 60 * MIB));
  malloc_trim(0);
  CHECK(is_all(wanted, MIB, 7));
}

/* Advice splits a page into several mappings, which older kernels cannot move in one call. */
static void advised_and_locked_blocks_survive(void) {
  for (int round = 0; round < 4; round++) {
    char *block = filled(20 * MIB, 3), *behind = filled(MIB, 4);
    char *inside = (char *)(((uintptr_t)block + 5 * MIB) & -(64 * KIB));
    CHECK(!madvise(inside, 64 * KIB, MADV_RANDOM));
    mlock(inside + 4 * MIB, 64 * KIB);
    block = realloc(block, 50 * MIB);
    CHECK(block && is_all(block, 20 * MIB, 3));
    free(block);
    block = calloc(50 * MIB, 1);
    CHECK(block && is_all(block, 50 * MIB, 0) && is_all(behind, MIB, 4));
    free(block);
  }
}

static void protection_ends_with_the_block(void) {
  for (int round = 0; round < 6; round++) {
    char *block = memset(valloc(40 * MIB), round + 1, 40 * MIB);
    pid_t child = round == 5 ? fork() : 1;
    if (!child) _exit(!is_all(block, 40 * MIB, round + 1));
    if (round == 5) expect_success(child);
    CHECK(!madvise(block, 40 * MIB, MADV_DONTFORK) && !mprotect(block, 40 * MIB, PROT_NONE));
    free(block);
  }
}

static void a_sparse_cache_soon_gets_small_pages(void) {
  expect_small_pages();
  cycle(64 * MIB);
  for (int count = 0; count < 12; count++) sparse(malloc(64 * MIB), 64 * MIB);
  CHECK(resident() < 200 * MIB);
}

static void zeros_that_are_only_read_stay_free(void) {
  expect_small_pages();
  for (int round = 0; round < 4; round++) {
    char *zeros = sparse(calloc(64 * MIB, 1), 64 * MIB);
    for (size_t at = 8 * KIB; at < 64 * MIB; at += 4 * KIB) CHECK(zeros[at] == (at % MIB == 0));
    free(zeros);
  }
  CHECK(status_of("VmHWM:") * KIB < 20 * MIB);
}

static void what_fits_a_limit_on_addresses_still_fits(void) {
  struct rlimit limit = {400 * MIB, 400 * MIB};
  CHECK(!setrlimit(RLIMIT_AS, &limit));
  char *block = filled(200 * MIB, 1);
  CHECK(malloc(MIB) && (block = realloc(block, 300 * MIB)));
  free(block);
  for (int round = 0; round < 4; round++) {
    char *blocks[20];
    for (int at = 0; at < 20; at++) blocks[at] = filled(10 * MIB, 1);
    for (int at = 0; at < 20; at++) free(blocks[at]);
  }
  CHECK(mmap(NULL, 300 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void double_free(void) {
  char *volatile block = filled(200 * KIB, 1);
  free(block);
  free(block);
}

int main(int argc, char **argv) {
  CASE(untouched_memory_is_free);
  CASE(sparse_blocks_do_not_hoard_idle_pages);
  CASE(a_recycled_calloc_is_not_cleared_by_hand);
  CASE(a_warm_cycle_has_no_faults);
  CASE(realloc_moves_pages); /* options: --limit 300MiB */
  CASE(blocks_that_grow_side_by_side_seldom_move);
  CASE(blocks_that_are_filled_with_zeros_are_recycled);
  CASE(a_half_used_buffer_is_recycled);
  CASE(a_sleeping_program_gives_idle_memory_back);
  CASE(large_gaps_go_back_while_the_program_works);
  CASE(mid_gaps_go_back_while_the_program_works);
  CASE(mid_and_large_blocks_share_their_pages);
  CASE(survivors_do_not_pin_their_pages);
  CASE(idle_memory_makes_way_for_small_requests);
  CASE(malloc_trim_reaches_the_pool);
  CASE(a_limit_on_addresses_is_left_to_the_program);
  CASE(it_works_without_huge_pages);
  CASE(other_mappings_are_never_replaced);
  CASE(advised_and_locked_blocks_survive);
  CASE(protection_ends_with_the_block);
  CASE(a_sparse_cache_soon_gets_small_pages);
  CASE(zeros_that_are_only_read_stay_free);
  CASE(what_fits_a_limit_on_addresses_still_fits);
  CASE(double_free); /* status: 134 */
  return 2;
}
