#!/usr/bin/env bash
# Compares the public API, the features and the command's flags with the listings beside this file.
# With --update it rewrites them: a line that goes or changes is a break if the manual shows it.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tool=(--locked --quiet --manifest-path tests/api/Cargo.toml --target-dir "$target/api")
found=$(mktemp -d)
trap 'rm -r "$found"' EXIT

cargo fmt --check --manifest-path tests/api/Cargo.toml
RUSTDOC=$PWD/tests/api/rustdoc RUSTDOCFLAGS="-D warnings" \
  cargo doc --locked --workspace --no-deps --all-features
for crate in core:tenure_core cuda:tenure_cuda std-shell/run/host:tenure_host std-shell:tenure \
  std-shell/formats/{arrays:tenure_arrays,matrix-market:tenure_matrix_market,models:tenure_models} \
  std-shell/formats/{tensil:tenure_tensil,text:tenure_text,trace:tenure_trace}; do
  {
    sed -n '/^\[features\]/,/^\[dep/s/^\([a-z0-9-]*\) = .*/feature \1/p' "${crate%:*}/Cargo.toml" | LC_ALL=C sort
    cargo run "${tool[@]}" -- "$target/doc/${crate#*:}.json"
  } > "$found/${crate#*:}.txt"
done

if [ -z "${TENURE:-}" ]; then
  cargo build --locked -p tenure-cli
  TENURE=$target/debug/tenure
fi
for command in $("$TENURE" -h | sed -n '/^Commands/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep -vx help); do
  "$TENURE" "$command" -h | grep -oP '^ +\K(-\w, )?--?[\w-]+( <\w+>)?' | sed "s/^/$command /"
done | LC_ALL=C sort > "$found/command.txt"

if [ "${1:-}" = --update ]; then
  cp "$found"/* tests/api/listings
elif ! diff -ru tests/api/listings "$found"; then
  echo "The public API has changed. If CHANGELOG.md covers every break of the manual, run tests/api/check.sh --update" >&2
  exit 1
fi
