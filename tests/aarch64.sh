#!/usr/bin/env bash
# Runs the conversion tests on AArch64 under QEMU, which covers the NEON code.
# Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
# Flags meant for the host may name its processor.
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS
export CARGO_TARGET_DIR=$PWD/target/aarch64

libc() { aarch64-linux-gnu-gcc -print-file-name=libc.so.6 2> /dev/null; }
if ! command -v qemu-aarch64 > /dev/null || [ ! -f "$(libc)" ] ||
  [ ! -f "$(aarch64-linux-gnu-gcc -print-file-name=Scrt1.o)" ]; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -qq -y --no-install-recommends \
    qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
fi

. tests/targets.sh
get_targets -Zbuild-std $target

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
# The oldest 64-bit core, so that an instruction from a later extension would fault.
runner="qemu-aarch64 -cpu cortex-a53 -L $(dirname "$(libc)")/.."
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$runner

# Building is most of the time, so only the code under test is optimised.
cargo test --locked $build_std --target $target -p tenure-core --test 'convert_*' \
  --config 'profile.dev.package."*".opt-level=0' --config profile.dev.debug=false "$@"
