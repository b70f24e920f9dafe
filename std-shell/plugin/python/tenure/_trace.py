"""Where the CPU's and each GPU's trace goes, and when."""

import atexit
import os
import shutil
from pathlib import Path

from . import _host, _library
from ._library import TenureError, c, check

_path: Path | None = None
_saved: dict[int, Path] = {}
# The host pool writes its rows as they come, to this file.
_host_file: Path | None = None


def checked_path(path: str | os.PathLike[str]) -> Path:
    """Refuses now what would otherwise fail only after the whole run."""
    if _path is not None:
        raise TenureError(f"a trace is being recorded for {_path}: call tenure.stop_trace() first")
    target = Path(path).absolute()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder: name a file for the trace")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the trace's folder, {target.parent}, does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"the trace's folder, {target.parent}, cannot be written")
    if os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in os.environ:
        return target.with_stem(f"{target.stem}.rank{os.environ['RANK']}")
    return target


def start_trace(path: str | os.PathLike[str]) -> None:
    """Records requests, frees and steps until `stop_trace()` or the end of the program."""
    global _path, _host_file
    target = checked_path(path)
    if _host.is_default() and _host.is_traced_from_outside():
        raise TenureError("`tenure run --trace` is recording this process already")
    check(c.tenure_shared_set_tracing(1))
    is_stream = target.exists() and not target.is_file()
    if _host.is_default() or (
        _host.IS_SERVING and not (is_stream or _host.is_traced_from_outside())
    ):
        try:
            _host.start_trace(_for_host(target))
        except OSError:
            check(c.tenure_shared_set_tracing(0))
            raise
        _host_file = _for_host(target)
    _path = target


def _for_host(target: Path) -> Path:
    is_alone = _host.is_default() and not _library.open_devices()
    return target if is_alone else target.with_stem(f"{target.stem}.cpu")


def stop_trace(path: str | os.PathLike[str] | None = None) -> list[Path]:
    """Writes the trace, to `path` if given, and returns the files: one for each GPU in use,
    and then the CPU's.

    After an error the recording goes on, and can be written elsewhere.
    """
    global _host_file
    if _path is None:
        raise TenureError("no trace is being recorded: call tenure.start_trace() first")
    target = _path if path is None else Path(path).absolute()
    # It has to go first, in case a GPU's trace now takes its name.
    if _host_file is not None:
        _host_file = _finish_host(_host_file, _for_host(target))
    devices = _library.open_devices()
    for device in devices:
        if device not in _saved:
            file = target.with_stem(f"{target.stem}.device{device}") if devices[1:] else target
            check(c.tenure_save_trace(_library.pool(device), os.fsencode(file)))
            _saved[device] = file
    check(c.tenure_shared_set_tracing(0))
    files = [*_saved.values(), *([_host_file] if _host_file else [])]
    _forget()
    return files


def _finish_host(written: Path, wanted: Path) -> Path:
    if not wanted.parent.is_dir():
        raise FileNotFoundError(f"the trace's folder, {wanted.parent}, does not exist")
    _host.finish_trace(written)
    if wanted != written:
        shutil.move(written, wanted)
    return wanted


def _forget() -> None:
    global _path, _host_file
    _path = _host_file = None
    _saved.clear()


@atexit.register
def _finish() -> None:
    if _path is not None:
        stop_trace()


# The trace is the parent's to write.
os.register_at_fork(after_in_child=_forget)
