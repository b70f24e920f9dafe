#!/usr/bin/env bash
# Runs the tests and benchmarks that need a GPU. Each step runs even if an earlier one failed.
set -uo pipefail
cd "$(dirname "$0")/.."

if ! nvidia-smi --list-gpus 2>/dev/null; then
  echo "nvidia-smi finds no GPU, and nothing here runs without one" >&2
  exit 1
fi
export TENURE_REQUIRE_CUDA=1
failed=()
step() { "$@" || failed+=("$*"); }

step cargo test --no-fail-fast -p tenure-cuda
step cargo test -p tenure-cli --test matrices
if command -v compute-sanitizer >/dev/null; then
  # Some tests make calls fail on purpose.
  sanitizer='compute-sanitizer --error-exitcode 1 --report-api-errors no'
  step cargo test --no-fail-fast -p tenure-cuda --test cuda --test matrices \
    --config "target.'cfg(unix)'.runner = '$sanitizer'" -- --skip stand_in --skip simulated::
else
  echo "skipped compute-sanitizer: it is not on the PATH" >&2
fi
step cargo run --release -- replay --on cuda
step cargo run --release -p tenure-bench -- device-call device-step device-streams \
  matrix-dense matrix-sparse matrix-eviction
if python3 -c 'import tenure, torch, torchvision, transformers' 2>/dev/null; then
  step python3 std-shell/plugin/bench/allocators.py --limit-gib "${LIMIT_GIB:-16}"
else
  echo "skipped PyTorch: pip install ./std-shell/plugin torch torchvision transformers" >&2
fi

for command in "${failed[@]}"; do echo "failed: $command" >&2; done
[ ${#failed[@]} = 0 ]
