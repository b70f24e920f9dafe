// Linked into the peer program in place of a GPU. The allocators' libraries find these before the
// CUDA runtime's own functions. Every call succeeds at no cost, and no address has memory behind it.
//
// The runtime's header is left out on purpose, so that one macro can define each call whose
// arguments do not matter.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PAGE ((uintptr_t)2 << 20)
#define MEMORY ((size_t)80 << 30)
// Where cudaDeviceProp keeps totalGlobalMem: after the name, the UUID and the LUID with its mask.
#define TOTAL_MEMORY_OFFSET 288

#define IGNORES(name) int name() { return 0; }
#define YIELDS(name, type, value) int name(type *out) { *out = (value); return 0; }

static uintptr_t handles;

IGNORES(cudaDeviceSynchronize)
IGNORES(cudaEventDestroy)
IGNORES(cudaEventRecord)
IGNORES(cudaEventSynchronize)
IGNORES(cudaFree)
IGNORES(cudaGetLastError)
IGNORES(cudaSetDevice)
IGNORES(cudaStreamSynchronize)
IGNORES(cudaStreamWaitEvent)
YIELDS(cudaDriverGetVersion, int, 13000)
YIELDS(cudaEventCreateWithFlags, uintptr_t, 16 * ++handles)
YIELDS(cudaGetDevice, int, 0)
YIELDS(cudaGetDeviceCount, int, 1)
YIELDS(cudaStreamCreate, uintptr_t, 16 * ++handles)
static IGNORES(succeed)
static YIELDS(new_handle, uintptr_t, 16 * ++handles)
static YIELDS(the_context, uintptr_t, 8)
static YIELDS(zero, int, 0)

// A page is left between two ranges, so that an allocator cannot merge them.
int cudaMalloc(uintptr_t *start, size_t size) {
  static uintptr_t pages = (uintptr_t)1 << 24;
  *start = pages * PAGE;
  pages += size / PAGE + 2;
  return 0;
}

int cudaMemGetInfo(size_t *available, size_t *total) {
  *available = *total = MEMORY;
  return 0;
}

int cudaGetDeviceProperties(char *properties) {
  const size_t total = MEMORY;
  memset(properties, 0, TOTAL_MEMORY_OFFSET);
  memcpy(properties + TOTAL_MEMORY_OFFSET, &total, sizeof total);
  return 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return zero(least) | zero(greatest); }

int cudaStreamIsCapturing(void *stream, int *status) { return zero(status); }

// Expandable segments reach the driver through this.
int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status) {
  static const struct { const char *name; void *function; } with_output[] = {
      {"cuCtxGetCurrent", the_context},    {"cuDeviceGet", zero},       {"cuDeviceGetAttribute", zero},
      {"cuMemAddressReserve", cudaMalloc}, {"cuMemCreate", new_handle},
  };
  *function = succeed;
  for (size_t i = 0; i < sizeof with_output / sizeof *with_output; i++) {
    if (strcmp(name, with_output[i].name) == 0) *function = with_output[i].function;
  }
  return status ? zero(status) : 0;
}
