name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The scripts install Debian's packages, and Ubuntu has Chromium only as a snap.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/release]
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory '*'
          apt-get update && apt-get install -y --no-install-recommends python3-venv
          rustup component add clippy rustfmt
      - run: ${{ matrix.script }}
        env:
          # The public sample files are not in the repository.
          TENURE_REQUIRE_CORPUS: ""

  miri:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: .ci/miri
