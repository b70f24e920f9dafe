"""Runs a script as the interpreter would.

`runpy`'s public functions take `__main__` away again at the script's last line. Threads, process
pools and exit handlers that go on after it could then not pickle the script's own classes.
"""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType


def run_as_main(command: list[str], is_module: bool) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv = command
    # What the interpreter itself calls for `-m`, a folder or a zip file.
    run_module = vars(runpy)["_run_module_as_main"]
    if is_module:
        run_module(command[0])
        return
    path = os.path.abspath(command[0])
    has_current_folder = not getattr(sys.flags, "safe_path", False)
    if pkgutil.get_importer(path) is not None:
        sys.path[: int(has_current_folder)] = [path]
        run_module("__main__", alter_argv=False)
        return
    if has_current_folder:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    source = SourceFileLoader("__main__", path)
    if path.endswith(".pyc"):
        code = SourcelessFileLoader("__main__", path).get_code("__main__")
    else:
        code = source.source_to_code(source.get_data(path), path)
    assert code is not None
    vars(main).update(__file__=path, __loader__=source, __cached__=None)
    exec(code, vars(main))  # noqa: S102
