#!/usr/bin/env bash
# usage: std-shell/plugin/wheel.sh [FOLDER]
# Builds a manylinux wheel into FOLDER, `target/wheels` by default, and checks its tag.
# Zig links it against an old glibc, so no container is needed.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
target=$(realpath -m "${CARGO_TARGET_DIR:-$here/../../target}")
folder=${1:-$target/wheels}
tools=$target/wheel-tools/bin

[ -x "$tools/pip" ] || python3 -m venv "$target/wheel-tools"
"$tools/pip" install --quiet --disable-pip-version-check auditwheel cargo-zigbuild ziglang
zig=$("$tools/python" -c 'import ziglang; print(ziglang.__path__[0])')
# pip hides the environment's packages from the build, so Zig goes on the path as a program.
PATH=$zig:$tools:$PATH TENURE_GLIBC=2.17 \
  "$tools/pip" wheel --disable-pip-version-check --no-deps --wheel-dir "$folder" "$here"
"$tools/auditwheel" show "$folder"/tenure-*-manylinux_2_17_*.whl | tr '\n' ' ' |
  grep -o 'consistent with the following platform tag: *"manylinux_2_17_[a-z0-9_]*"'
