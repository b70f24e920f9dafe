// C++'s operators, under a limit of 64 MiB.
#include <cassert>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>

constexpr std::size_t MIB = 1 << 20;

static void *used(void *block, std::size_t size, std::size_t align) {
  assert(block && reinterpret_cast<std::uintptr_t>(block) % align == 0);
  return std::memset(block, 1, size);
}

template <class Request> static bool throws(Request request) {
  try {
    request();
  } catch (const std::bad_alloc &) {
    return true;
  }
  return false;
}

static void *reserve;

int main() {
  const std::align_val_t wide{4096};
  // Any of these that did not give its block back would pass the limit.
  for (std::size_t size : {std::size_t{8}, MIB, 40 * MIB}) {
    operator delete(used(operator new(size), size, 16));
    operator delete(used(operator new(size), size, 16), size);
    operator delete[](used(operator new[](size), size, 16), size);
    operator delete(used(operator new(size, std::nothrow), size, 16), std::nothrow);
    operator delete(used(operator new(size, wide), size, 4096), wide);
    operator delete(used(operator new(size, wide), size, 4096), size, wide);
    operator delete[](used(operator new[](size, wide, std::nothrow), size, 4096), size, wide);
  }
  assert(throws([] { return operator new(100 * MIB); }));
  assert(throws([&] { return operator new[](100 * MIB, wide); }));
  assert(!operator new(100 * MIB, std::nothrow) && !operator new(100 * MIB, wide, std::nothrow));

  reserve = operator new(40 * MIB);
  std::set_new_handler([] {
    operator delete(reserve);
    reserve = nullptr;
    std::set_new_handler(nullptr);
  });
  operator delete(used(operator new(40 * MIB), 40 * MIB, 16));
  assert(!reserve);
}
