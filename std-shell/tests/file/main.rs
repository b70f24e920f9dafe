//! Workspaces in files.
#![cfg(any(target_os = "linux", target_os = "macos"))]

mod backing;
mod support;
