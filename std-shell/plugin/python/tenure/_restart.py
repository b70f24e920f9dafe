"""Starts the interpreter again under `tenure run`, since `malloc` cannot be replaced later."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from . import _host

_MARK = "TENURE_RESTARTED"


def _commands() -> Iterator[str | Path | None]:
    """Where the `tenure` command may be. The environment need not be active, so PATH is last."""
    yield os.environ.get("TENURE_COMMAND")
    packages = Path(__file__).resolve().parents[1]
    # `pip install --target` has it beside the package, and others beside `lib/pythonX.Y`.
    yield packages / "bin/tenure"
    yield packages / "../../../bin/tenure"
    yield shutil.which("tenure")


def restart_on_the_pool() -> None:
    """Returns once the pool is there, or is known to be impossible here."""
    if os.environ.pop(_MARK, None) == str(os.getpid()) or _host.IS_LOADED:
        return
    command = next((path for path in _commands() if path and os.access(path, os.X_OK)), None)
    if command is None:
        advice = "install the package with pip, or name the command in TENURE_COMMAND"
        print(f"tenure: the CPU is not served without the command: {advice}", file=sys.stderr)
        return
    os.environ[_MARK] = str(os.getpid())
    os.execv(command, [str(command), "run", "--", sys.executable, *sys.orig_argv[1:]])
