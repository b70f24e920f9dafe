//! Builds the library that `tenure run` preloads, so that the command can carry it.
//!
//! Stable Cargo cannot depend on a C library's file, and that library needs a profile of its own,
//! so this runs Cargo a second time.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-check-cfg=cfg(has_preload)");
    println!("cargo::rerun-if-changed=build.rs");
    let is =
        |key: &str, value: &str| env::var(format!("CARGO_CFG_{key}")).is_ok_and(|it| it == value);
    if !(is("TARGET_OS", "linux") && is("TARGET_ENV", "gnu") && is("TARGET_POINTER_WIDTH", "64")) {
        return Ok(());
    }
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    if !root.join("std-shell/run/preload/Cargo.toml").exists() {
        println!("cargo::warning=`tenure run` is left out: it is built from the whole repository");
        return Ok(());
    }
    for source in
        ["Cargo.toml", "Cargo.lock", "core/src", "std-shell/formats/text", "std-shell/run"]
    {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }

    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    // Beside `debug` and `release`, which then share one build. Cargo has those two locked.
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    let folder = profile.and_then(Path::parent).unwrap_or(&out).join("carried");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&root).args(["build", "--package", "tenure-preload", "--profile", "preload"]);
    cargo
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    // It is loaded into other people's programs, so it must not be instrumented with this one.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("the library for `tenure run` did not build".into());
    }
    fs::copy(folder.join(target).join("preload/libtenure_preload.so"), out.join("preload.so"))?;
    println!("cargo::rustc-cfg=has_preload");
    Ok(())
}
