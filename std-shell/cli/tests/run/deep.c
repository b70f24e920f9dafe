/* A library that takes over its caller's blocks. */
#include "check.h"

char *doubled(char *block, size_t size) {
  char *copy = memcpy(malloc(size), block, size);
  block = realloc(block, 2 * size);
  memcpy(block + size, copy, size);
  free(copy);
  return block;
}
