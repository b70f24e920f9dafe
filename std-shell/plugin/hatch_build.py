"""Builds the C library and the `tenure` command with Cargo, and puts both in the wheel.

TENURE_PROFILE names a Cargo profile other than `release`. TENURE_GLIBC, such as `2.17`, builds a
manylinux wheel for that version of glibc and later ones, which needs `cargo-zigbuild`.
"""

import json
import os
import platform
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        machine, glibc = platform.machine(), os.environ.get("TENURE_GLIBC")
        if glibc:
            build = ["zigbuild", "--target", f"{machine}-unknown-linux-gnu.{glibc}"]
            system = f"manylinux_{glibc.replace('.', '_')}_{machine}"
        else:
            build, system = ["build"], f"linux_{machine}"
        build += ["--profile", os.environ.get("TENURE_PROFILE", "release"), "--locked"]
        build += ["--package", "tenure-cli", "--package", "tenure-plugin"]
        try:
            messages = subprocess.check_output(
                ["cargo", *build, "--message-format", "json-render-diagnostics"], cwd=self.root
            )
        except FileNotFoundError:
            raise SystemExit("Building Tenure needs Rust: install it, or use a wheel") from None
        files = {
            os.path.basename(path): path
            for message in map(json.loads, messages.splitlines())
            for path in message.get("filenames", [])
        }
        library = "libtenure_plugin.so"
        # The package calls it through ctypes, so one wheel serves every Python.
        build_data["force_include"] = {files[library]: f"tenure/_native/{library}"}
        build_data["shared_scripts"] = {files["tenure"]: "tenure"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{system}"
