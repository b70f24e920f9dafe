/* What a program does to its block's pages touches no other block, and ends with the block. */
#include "check.h"

#include <fcntl.h>

static const size_t SIZES[] = {40000, 1000000, 5000000, 40000000};

/* Past the library's own functions, as a program with its own system calls is. */
static long (*bare)(long, ...);

/* The blocks that take a freed one's place are plain memory, here and in a child. */
static void expect_plain_blocks(size_t size) {
  char *blocks[4];
  for (int at = 0; at < 4; at++) CHECK((blocks[at] = calloc(size + at * size / 4, 1)));
  for (int at = 0; at < 4; at++) CHECK(is_all(blocks[at], size, 0)), memset(blocks[at], 'Z', size);
  pid_t child = fork();
  for (int at = 0; !child && at < 4; at++) CHECK(is_all(blocks[at], size, 'Z'));
  if (!child) _exit(0);
  expect_success(child);
  CHECK(status_of("VmLck:") == 0);
  for (int at = 0; at < 4; at++) free(blocks[at]);
}

/* glibc's own heap keeps such changes, so a bare call is undone only where glibc would unmap. */
static void alter_each(void (*alter)(long (*call)(long, ...), char *block, size_t size)) {
  bare = from_the_c_library("syscall");
  for (int round = 0; round < 8; round++) {
    size_t size = SIZES[round % 4];
    if (round < 4 && size < 128 * KIB) continue;
    if (round >= 4 || size > 32 * MIB) cycle(size);
    char *block = memset(valloc(size), 1, size), *next = filled(size / 2, 7);
    alter(round < 4 ? bare : syscall, block, size);
    CHECK(is_all(next, size / 2, 7));
    memset(next, 8, size / 2);
    free(block);
    /* This takes the freed pages before a fork can give them back. */
    free(filled(size, 'Z'));
    expect_plain_blocks(size);
    CHECK(is_all(next, size / 2, 8));
    free(next);
  }
}

#define ALTERATION(name, body) \
  static void name##_it(long (*call)(long, ...), char *block, size_t size) { body; } \
  static void name(void) { alter_each(name##_it); }

ALTERATION(discarded, CHECK(!call(SYS_madvise, block, size, MADV_DONTNEED)))
ALTERATION(read_only, CHECK(!call(SYS_mprotect, block, size, PROT_READ)))
ALTERATION(guarded_at_its_start, CHECK(!call(SYS_mprotect, block, 1, PROT_NONE)))
ALTERATION(guarded_inside, CHECK(!call(SYS_mprotect, block + (size / 2 & -64 * KIB), 1, PROT_NONE)))
/* MADV_GUARD_INSTALL, which older kernels refuse. */
ALTERATION(guarded_by_advice, CHECK(!call(SYS_madvise, block, 1, 102) || errno == EINVAL))
ALTERATION(kept_from_children, CHECK(!call(SYS_madvise, block, size, MADV_DONTFORK)))
ALTERATION(wiped_in_children, CHECK(!call(SYS_madvise, block, size, MADV_WIPEONFORK)))
ALTERATION(locked, CHECK(!call(SYS_mlock, block, size) || !call(SYS_mlock, block, 1)))
ALTERATION(unmapped, CHECK(!call(SYS_munmap, block, 1)))

static int file;
static size_t mapped;

static void map_the_file(long (*call)(long, ...), char *block, size_t size) {
  size = size < mapped ? size : mapped;
  long flags = MAP_SHARED | MAP_FIXED;
  CHECK(call(SYS_mmap, block, size, (long)PROT_READ | PROT_WRITE, flags, (long)file, 0L) == (long)block);
}

static void under_a_file_of(size_t size) {
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  file = memfd_create("data", 0), mapped = size;
  CHECK(write(file, memset(bytes, 'A', size), size) == (long)size);
  alter_each(map_the_file);
  CHECK(pread(file, bytes, size, 0) == (long)size && is_all(bytes, size, 'A'));
}

static void under_a_file(void) { under_a_file_of(40 * MIB); }

static void under_a_short_file(void) { under_a_file_of(16 * KIB); }

static void by_the_named_functions(void) {
  for (int round = 0; round < 12; round++) {
    size_t size = SIZES[round % 4];
    cycle(size);
    char *block = memset(valloc(size), 1, size);
    if (round / 4 == 0) CHECK(!mprotect(block, size, PROT_NONE));
    if (round / 4 == 1) CHECK(!mlock(block, 1) && !madvise(block, size, MADV_DONTFORK));
    if (round / 4 == 2) CHECK(mmap(block, size, PROT_READ, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == block);
    free(block);
    free(filled(size, 'Z'));
    expect_plain_blocks(size);
  }
}

static void a_protected_block_grows(void) {
  for (int at = 1; at < 4; at++) {
    char *block = memset(valloc(SIZES[at]), 5, SIZES[at]);
    CHECK(filled(SIZES[at], 1) && !mprotect(block, SIZES[at], PROT_READ));
    CHECK((block = realloc(block, 2 * SIZES[at])) && is_all(block, SIZES[at], 5));
    free(block);
    expect_plain_blocks(SIZES[at]);
  }
}

/* The pool looks at lent pages to see whether they were written. */
static void protected_blocks_are_not_read(void) {
  for (int round = 0; round < 30; round++) {
    cycle(10 * MIB);
    char *block = valloc(10 * MIB);
    long (*call)(long, ...) = from_the_c_library("syscall");
    CHECK(!call(SYS_mprotect, block, 10 * MIB, PROT_NONE));
  }
}

/* A loan is revoked while another thread is writing to it. */
static void *write_slowly(void *block) {
  for (size_t at = 0; at < 100 * MIB; at += 12 * KIB) ((volatile char *)block)[at + 100] = 9;
  return NULL;
}

static void no_write_is_lost(void) {
  for (int round = 0; round < 6; round++) {
    pthread_t writer;
    if (round == 3) CHECK(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) && !setgid(getgid()));
    cycle(100 * MIB);
    char *block = malloc(100 * MIB);
    CHECK(!pthread_create(&writer, NULL, write_slowly, block));
    malloc_trim(0);
    CHECK(!pthread_join(writer, NULL));
    for (size_t at = 0; at < 100 * MIB; at += 12 * KIB) CHECK(block[at + 100] == 9);
    free(memset(block, 1, 100 * MIB));
    for (int again = 0; again < 2; again++) free(filled(100 * MIB, 1));
  }
}

int main(int argc, char **argv) {
  CASE(discarded);
  CASE(read_only);
  CASE(guarded_at_its_start);
  CASE(guarded_inside);
  CASE(guarded_by_advice);
  CASE(kept_from_children);
  CASE(wiped_in_children);
  CASE(locked);
  CASE(unmapped);
  CASE(under_a_file);
  CASE(under_a_short_file);
  CASE(by_the_named_functions);
  CASE(a_protected_block_grows);
  CASE(protected_blocks_are_not_read);
  CASE(no_write_is_lost);
  return 2;
}
