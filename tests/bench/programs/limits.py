"""Shows how each allocator fares on the programs of `limits.c`, which docs/host.md lists."""

import re
import signal
import subprocess
import tempfile
from pathlib import Path

from allocators import Launch, with_each


def outcome(launch: Launch) -> str:
    settings = launch.environment()
    done = subprocess.run(launch.command, env=settings, capture_output=True, text=True, check=False)
    return signal.Signals(-done.returncode).name if done.returncode < 0 else done.stdout


def main() -> None:
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/limits"
        subprocess.run(["cc", "-fno-builtin", "-o", program, source, "-ldl"], check=True)
        for case in re.findall(r"^  CASE\((\w+)\)", source.read_text(), re.MULTILINE):
            for allocator, launch in with_each([program, case]).items():
                print(f"{case:28}{allocator:16}{outcome(launch)}", flush=True)


if __name__ == "__main__":
    main()
