"""The few names of CuPy that the package uses, for machines without it."""

from types import SimpleNamespace


class OutOfMemoryError(MemoryError):
    pass


class Stream:
    alive = 0

    def __init__(self, ptr, capturing=False):
        self.ptr, self.is_capturing = ptr, lambda: capturing
        Stream.alive += 1

    def __del__(self):
        type(self).alive -= 1


class Memory:
    ptr = 0

    def __init__(self, size, malloc, free, device):
        self.free, self.device, self.ptr = free, device, malloc(size, device)

    def __del__(self):
        if self.ptr:
            self.free(self.ptr, self.device)


def _python_function_allocator(malloc, free):
    return SimpleNamespace(malloc=lambda size, device=0: Memory(size, malloc, free, device))


cuda = SimpleNamespace(
    stream=Stream(0),
    get_current_stream=lambda device: cuda.stream,
    set_allocator=lambda malloc: setattr(cuda, "alloc", malloc),
    runtime=SimpleNamespace(is_hip=False),
    memory=SimpleNamespace(
        OutOfMemoryError=OutOfMemoryError, PythonFunctionAllocator=_python_function_allocator
    ),
)
