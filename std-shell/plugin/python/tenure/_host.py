"""The host pool, which is there if the process was started with its library preloaded."""

import ctypes
import errno
import os
from pathlib import Path

from ._library import NO_LIMIT, RawStatistics, Statistics, TenureError, installed

_process = ctypes.CDLL(None)
IS_LOADED = hasattr(_process, "tenure_host_is_serving")
if IS_LOADED:
    _process.tenure_host_is_serving.restype = ctypes.c_bool
    _process.tenure_host_set_limit.argtypes = [ctypes.c_uint64]
    _process.tenure_host_set_limit.restype = ctypes.c_uint64
IS_SERVING: bool = IS_LOADED and _process.tenure_host_is_serving()


def is_default() -> bool:
    """Whether a call that names no device is about the CPU."""
    return IS_SERVING and not installed


def _pool() -> ctypes.CDLL:
    if not IS_SERVING:
        raise TenureError(
            "the host pool is not serving this process: start it with `python -m tenure script.py` "
            "or `tenure run -- python script.py`"
        )
    return _process


def statistics() -> Statistics:
    raw = RawStatistics()
    _pool().tenure_host_statistics(ctypes.byref(raw))
    raw.device_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return raw.figures()


def set_limit(limit: int) -> None:
    needed = _pool().tenure_host_set_limit(limit)
    if needed == NO_LIMIT:
        raise TenureError("the process has no addresses left for the host pool")
    if needed:
        raise ValueError(f"cannot lower the limit to {limit} bytes: live blocks hold {needed}")


def reset_peak() -> None:
    if IS_SERVING:
        _process.tenure_host_reset_peak()


def trim() -> None:
    if IS_SERVING:
        _process.tenure_host_trim()


def end_step() -> None:
    if IS_SERVING:
        _process.tenure_host_end_step()


def is_traced_from_outside() -> bool:
    return bool(os.environ.get("TENURE_TRACE"))


def start_trace(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "a trace of the CPU needs a plain file", str(path))
    # Another run may still have the old file mapped, so it is replaced and not emptied.
    path.unlink(missing_ok=True)
    _check(_pool().tenure_host_start_trace(os.fsencode(path)), path)


def finish_trace(path: Path) -> None:
    _check(_pool().tenure_host_finish_trace(), path)


def _check(code: int, path: Path) -> None:
    if code:
        raise OSError(code, os.strerror(code), str(path))
