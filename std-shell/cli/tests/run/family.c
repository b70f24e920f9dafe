/* The malloc family against its manual pages. These cases pass on glibc alone too. */
#include "check.h"

static const size_t SIZES[] = {0, 1, 4095, 4096, 9000, 128 * KIB - 1, 128 * KIB, MIB + 1, 9 * MIB, 40 * MIB};
#define EACH(size) \
  for (size_t size##_at = 0, size; size##_at < 10 && (size = SIZES[size##_at], 1); size##_at++)
#define FAILS(call, code) CHECK((errno = 0, !(call)) && errno == (code))

static void use(void *block, size_t size, size_t align) {
  CHECK(block && (uintptr_t)block % align == 0 && malloc_usable_size(block) >= size);
  memset(block, 0xff, malloc_usable_size(block));
  errno = EDOM;
  free(block);
  CHECK(errno == EDOM);
}

static void sizes_and_alignments(void) {
  size_t page = getpagesize();
  EACH(size) {
    use(malloc(size), size, 16);
    use(valloc(size), size, page);
    use(pvalloc(size), (size + page - 1) / page * page, page);
    for (size_t align = 8; align <= 32 * MIB; align *= 16) {
      void *block;
      CHECK(!posix_memalign(&block, align, size));
      use(block, size, align);
      use(memalign(align, size), size, align);
      use(aligned_alloc(align, size), size, align);
    }
    char *zeros = calloc(size, 1);
    CHECK(zeros && is_all(zeros, size, 0));
    use(zeros, size, 16);
  }
  CHECK(malloc_usable_size(NULL) == 0);
  free(NULL);
}

static void changes_of_size(void) {
  EACH(from) EACH(to) {
    char *block = filled(from, 7), *behind = filled(MIB, 9);
    block = reallocarray(block, to, 1);
    CHECK(to ? block && is_all(block, from < to ? from : to, 7) : !block);
    if (block) use(block, to, 16);
    CHECK(is_all(behind, MIB, 9));
    free(behind);
  }
  use(realloc(NULL, MIB), MIB, 16);
}

static void growth_in_small_steps(void) {
  char *blocks[3] = {0};
  for (size_t size = 100; size < 2 * MIB; size += 100)
    for (int at = 0; at < 3; at++) {
      CHECK((blocks[at] = realloc(blocks[at], size)) && malloc_usable_size(blocks[at]) >= size);
      memset(blocks[at] + size - 100, at, 100);
    }
  for (int at = 0; at < 3; at++) CHECK(is_all(blocks[at], 2 * MIB - 100, at)), free(blocks[at]);
}

static void failures(void) {
  static volatile size_t TOO_LARGE[] = {SIZE_MAX, SIZE_MAX - 4096, PTRDIFF_MAX, (size_t)1 << 60};
  void *untouched = &untouched, *out = untouched;
  for (int at = 0; at < 4; at++) {
    size_t size = TOO_LARGE[at];
    FAILS(malloc(size), ENOMEM);
    FAILS(calloc(size, 1), ENOMEM);
    FAILS(calloc(size, 32), ENOMEM);
    FAILS(memalign(4096, size), ENOMEM);
    FAILS(aligned_alloc(4096, size), ENOMEM);
    FAILS(valloc(size), ENOMEM);
    FAILS(pvalloc(size), ENOMEM);
    CHECK(posix_memalign(&out, 64, size) == ENOMEM && out == untouched);
    EACH(old) {
      char *volatile block = filled(old, 7);
      FAILS(realloc(block, size), ENOMEM);
      FAILS(reallocarray(block, size, 32), ENOMEM);
      CHECK(is_all(block, old, 7));
      free(block);
    }
  }
  for (size_t align = 0; align < 8; align++) CHECK(posix_memalign(&out, align, MIB) == EINVAL);
  CHECK(posix_memalign(&out, 24, MIB) == EINVAL && out == untouched);
  CHECK(posix_memalign(&out, (size_t)1 << 62, MIB) == ENOMEM);
}

/* The C library frees what the program allocated, and the other way round. */
static void blocks_of_the_c_library(void) {
  char *text = filled(3 * MIB, 'a'), *line = malloc(200 * KIB);
  size_t room = 200 * KIB;
  text[3 * MIB - 1] = 0;
  FILE *stream = fmemopen(text, 3 * MIB - 1, "r");
  CHECK(getline(&line, &room, stream) == 3 * MIB - 1 && !strcmp(line, text));
  use(line, room, 16);
  use(strdup(text), 3 * MIB, 16);
}

int main(int argc, char **argv) {
  CASE(sizes_and_alignments);
  CASE(changes_of_size);
  CASE(growth_in_small_steps);
  CASE(failures);
  CASE(blocks_of_the_c_library);
  return 2;
}
