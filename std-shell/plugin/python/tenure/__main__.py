"""Runs an unchanged script on Tenure's pools: the CPU's, and the GPU's if there is one."""

import argparse
import os
import runpy
import sys

from . import TenureError, _after_optimizer_step, _host, install, set_limit, start_trace
from ._library import NoGpuError
from ._restart import restart_on_the_pool
from ._sizes import parse_size
from ._steps import after_each_optimizer_step


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _serve(limit: int | None, trace: str | None) -> None:
    try:
        install(limit=limit, trace=trace)
    except NoGpuError:
        if limit is not None:
            set_limit(limit, "cpu")
        if trace is not None:
            if not _host.IS_SERVING:
                raise
            start_trace(trace)
            after_each_optimizer_step(_after_optimizer_step)


def main() -> None:
    parser = argparse.ArgumentParser("python -m tenure", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--limit",
        type=_size,
        metavar="SIZE",
        help="the most to hold on each GPU, or else on the CPU",
    )
    parser.add_argument("--trace", metavar="FILE", help="record a trace for `tenure replay`")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    # One remainder, so that the script gets its arguments exactly as they were typed.
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT ...]")
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a script to run")
    script = command[0]
    if not options.is_module and not os.path.exists(script):
        sys.exit(f"tenure: there is no script {script}")
    restart_on_the_pool()
    try:
        _serve(options.limit, options.trace)
    except (TenureError, OSError, ValueError) as error:
        sys.exit(f"tenure: {error}")

    sys.argv = command
    if options.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(script))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
