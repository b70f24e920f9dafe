#!/usr/bin/env bash
# Lints and type-checks the Python source. `cargo test` runs the package's tests.
# With --wheel it also installs the package with pip, in a new environment, and tests that copy.
set -euo pipefail
cd -P "$(dirname "$0")"

target=$(realpath -m "${CARGO_TARGET_DIR:-../../target}")
tools=$target/python/bin
[ -x "$tools/pip" ] || python3 -m venv "$target/python"
"$tools/pip" install --quiet --disable-pip-version-check -r ../../tests/python/requirements.txt
"$tools/ruff" format --no-cache --check .
"$tools/ruff" check --no-cache .
"$tools/mypy" --cache-dir "$target/mypy" python/tenure bench hatch_build.py

if [ "${1:-}" = --wheel ]; then
  python3 -m venv --clear "$target/wheel"
  "$target/wheel/bin/pip" install --quiet --disable-pip-version-check .
  site=$("$target/wheel/bin/python" -c 'import site; print(site.getsitepackages()[0])')
  env -u TENURE_LIBRARY TENURE_COMMAND="$target/wheel/bin/tenure" PYTHONPATH="$site" "$target/wheel/bin/python" -B -m unittest discover -s tests
fi
