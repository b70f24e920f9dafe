#!/usr/bin/env bash
# Lints the example.
set -euo pipefail
cd "$(dirname "$0")"

cargo fmt --check
cargo clippy --locked --features peers --target-dir ../../../target/candle -- -D warnings
