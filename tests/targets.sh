# Sourced by the scripts that build for other processors. They set CARGO_TARGET_DIR first.

# get_targets FLAG TARGET...
# Makes the targets buildable, and sets `build_std` to what cargo then needs: nothing where rustup
# has or can supply them, and otherwise FLAG, which builds the standard library from its source.
get_targets() {
  local flag=$1 sysroot target missing=
  shift
  build_std=
  sysroot=$(rustc --print sysroot)
  for target in "$@"; do [ -d "$sysroot/lib/rustlib/$target" ] || missing=yes; done
  if [ -z "$missing" ] || timeout 60 rustup target add "$@" 2> /dev/null; then
    return
  fi

  local library=lib/rustlib/src/rust/library version prefix
  if [ ! -d "$sysroot/$library" ]; then
    version=$(rustc --version | cut -d' ' -f2)
    prefix=$CARGO_TARGET_DIR/rust-src-$version
    if [ ! -d "$prefix/$library" ]; then
      micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "rust-src=$version"
    fi
    export __CARGO_TESTS_ONLY_SRC_ROOT=$prefix/$library
  fi
  export RUSTC_BOOTSTRAP=1
  build_std=$flag
}
