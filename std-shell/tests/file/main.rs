//! Workspaces in files.
#![cfg(any(target_os = "linux", target_os = "macos"))]

mod backing;
mod bad_files;
mod forked;
mod full_disk;
mod killed;
mod readers;
mod sample;
mod support;
mod tensors;
