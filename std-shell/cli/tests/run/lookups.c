/* Ways to the C library's allocator that pass by whatever is preloaded. It loads deep.c. */
#include "check.h"

#include <dlfcn.h>

#define IN(library, name) ((__typeof__(&name))dlsym(library, #name))

static void through_the_c_library_s_handle(void) {
  void *glibc = dlopen("libc.so.6", RTLD_NOW), *block;
  void (*other_free)(void *) = dlsym(glibc, "__libc_free");
  for (size_t size = 64; size <= 16 * MIB; size *= 8) {
    IN(glibc, free)(filled(size, 1));
    other_free(filled(size, 1));
    block = IN(glibc, realloc)(filled(size, 2), 2 * size);
    CHECK(block && is_all(block, size, 2));
    CHECK(IN(glibc, malloc_usable_size)(block) == malloc_usable_size(block));
    IN(glibc, free)(IN(glibc, reallocarray)(block, 3, size));
    free(IN(glibc, malloc)(size));
    free(IN(glibc, calloc)(size, 1));
    CHECK(!IN(glibc, posix_memalign)(&block, 64, size));
    free(block);
  }
}

static void from_a_deeply_bound_library(void) {
  for (int binding = RTLD_LAZY; binding <= RTLD_NOW; binding++) {
    void *library = dlopen("./deep.so", binding | RTLD_DEEPBIND);
    CHECK(library);
    char *(*doubled)(char *, size_t) = dlsym(library, "doubled");
    char *block = doubled(filled(3 * MIB, 4), 3 * MIB);
    CHECK(is_all(block, 6 * MIB, 4) && !dlclose(library));
    free(block);
  }
}

static void the_c_library_keeps_its_protection(void) {
  char line[512];
  int mappings = 0, writable = 0;
  for (FILE *file = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, file);) {
    if (!strstr(line, "/libc.so") && !strstr(line, "/libc-2")) continue;
    mappings++;
    writable += strstr(line, " rw") != NULL;
  }
  CHECK(mappings > 1 && writable == 1);
}

static void print_arrow_s_setting(void) { puts(getenv("ARROW_DEFAULT_MEMORY_POOL") ?: "none"); }

int main(int argc, char **argv) {
  CASE(through_the_c_library_s_handle);
  CASE(from_a_deeply_bound_library);
  CASE(the_c_library_keeps_its_protection);
  CASE(print_arrow_s_setting); /* not alone */
  return 2;
}
