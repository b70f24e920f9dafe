/* Hooks as an MPI library has them. Its `mremap` loses the fifth argument, as UCX's did, and it
   keeps a registration for RDMA until it hears that the pages have gone. */
#include "check.h"

char *volatile registered;

static void forget(void *start, size_t size) {
  if ((size_t)(registered - (char *)start) < size) registered = NULL;
}

void *mremap(void *start, size_t size, size_t new_size, int flags, ...) {
  forget(start, size);
  return (void *)syscall(SYS_mremap, start, size, new_size, flags, NULL);
}

int munmap(void *start, size_t size) { return forget(start, size), syscall(SYS_munmap, start, size); }

int madvise(void *start, size_t size, int advice) {
  if (advice == MADV_DONTNEED) forget(start, size);
  return syscall(SYS_madvise, start, size, advice);
}
