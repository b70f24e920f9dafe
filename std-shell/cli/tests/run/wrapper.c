/* A library that wraps one function of the family, and finds the real one in the C library. */
#include "check.h"

#include <dlfcn.h>

int posix_memalign(void **out, size_t align, size_t size) {
  __typeof__(&posix_memalign) real = dlsym(RTLD_NEXT, "posix_memalign");
  return real(out, align, size);
}
