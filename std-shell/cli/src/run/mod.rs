//! `tenure run`: replaces this process by a program that has the host pool preloaded.
//!
//! Nothing stands between the program and its caller, so streams, signals and the exit status need
//! no forwarding.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::output::{Answer, parse_size};

cfg_if::cfg_if! {
    if #[cfg(has_preload)] {
        mod launch;
        mod library;
        mod program;

        pub use launch::run;
        use library::store;
    } else {
        const ABSENT: &str = "this build has no host pool: it needs 64-bit Linux with glibc, and \
                              to be built from the whole repository";

        pub fn run(_: &Arguments) -> anyhow::Error {
            anyhow::anyhow!(ABSENT)
        }

        fn store() -> Result<PathBuf> {
            anyhow::bail!(ABSENT)
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The most that the pool of each process may hold. Past it, a request fails as malloc does.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    limit: Option<u64>,
    /// Record the large requests, for `report` and `replay`. Children write NAME.PID.csv beside it.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// At exit, print peak live and held bytes, requests and page faults as text on standard error.
    #[arg(long)]
    stats: bool,
    /// The program and its arguments.
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {}", .program.display())]
pub struct NotStarted {
    program: OsString,
    source: io::Error,
}

impl NotStarted {
    /// As a shell has it.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.source.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// `tenure library`.
pub fn library() -> Result<Answer> {
    let text = store()?.display().to_string();
    Ok(Answer { json: json!({ "path": text }), text })
}
