#!/usr/bin/env bash
# usage: [TENURE=COMMAND] [PYTHON=PYTHON] tests/suites/run.sh [SUITE...]
# Runs other projects' tests and tools with and without `tenure run`, and compares the outcomes.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
tenure=$(realpath "${TENURE:-$root/target/release/tenure}")
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

has_modules() { "$python" -c "import $1" 2> /dev/null || { echo "$python lacks one of $1"; return 1; }; }

# Each suite prints its outcome, and starts its programs with "$@" in front.
needs_cpython() { has_modules test.test_multiprocessing_fork; }
cpython() {
  # A job in the background ignores SIGINT, which some of the tests send.
  env --default-signal=INT "$@" "$python" -m test -j2 -v test_threading test_fork1 test_subprocess \
    test_multiprocessing_fork test_mmap test_bytes > log 2>&1 || true
  grep -E '^(ERROR|FAIL): |^Tests result: |^Result: |^Ran [0-9]+ tests' log | sed 's, in [0-9.]*s$,,' | sort
}

needs_numpy() { has_modules numpy,pytest,hypothesis; }
numpy() {
  "$@" "$python" -m pytest -q -p no:cacheprovider -m 'not slow' --pyargs numpy._core > log 2>&1 || true
  grep -oE '^(FAILED|ERROR) \S+|[0-9]+ passed.* in ' log
}

needs_loader() { has_modules torch; }
loader() { "$@" "$python" "$root/tests/suites/loader.py"; }

build() {
  "$@" cargo build --quiet --locked --manifest-path "$root/Cargo.toml" -p tenure-core --target-dir .
  sha256sum debug/libtenure_core.rlib
}

gc() {
  git clone --quiet --bare --no-local "$root" .
  "$@" git gc --quiet --aggressive
  git fsck --no-progress
  "$@" git log -p | sha256sum
}

sort_and_xz() {
  seq 12000000 | rev > lines
  LC_ALL=C "$@" sort --parallel=2 lines | tee sorted | sha256sum
  "$@" xz -3 -T2 --keep sorted
  "$@" xz -d -T2 < sorted.xz | cmp - sorted
  sha256sum sorted.xz
}

# Both runs use the same path, since compilers record it.
outcome() (
  rm -rf "$work/run"
  mkdir "$work/run"
  cd "$work/run"
  "$@"
)

[ $# -gt 0 ] || set -- cpython numpy loader build gc sort_and_xz
for suite; do
  if declare -F "needs_$suite" > /dev/null && ! reason=$("needs_$suite"); then
    echo "skipped $suite: $reason"
    continue
  fi
  outcome "$suite" env > "$work/plain"
  outcome "$suite" "$tenure" run -- > "$work/pooled"
  diff "$work/plain" "$work/pooled"
  echo "the same: $suite"
  sed 's/^/  /' "$work/plain"
done
