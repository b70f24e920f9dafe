#!/usr/bin/env bash
# Lints the example. Pass `--features peers` for the other allocators too, which compiles them.
set -euo pipefail
cd "$(dirname "$0")"

cargo fmt --check
cargo clippy --locked --target-dir ../../../target/candle "$@" -- -D warnings
