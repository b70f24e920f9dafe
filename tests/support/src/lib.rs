//! How a test says that it cannot run, so that a skip never passes for a success.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, thread};

/// Something that a machine may lack, and that a run can insist on.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The public sample files.
    Corpus,
    /// A compiler for C and C++.
    Compiler,
    /// A GPU, with NVIDIA's libraries.
    Cuda,
}

impl Need {
    /// Says that the calling test is skipped.
    ///
    /// # Panics
    /// If the environment requires what is missing.
    #[track_caller]
    pub fn is_missing(self, why: impl Display) {
        let variable = match self {
            Self::Corpus => "TENURE_REQUIRE_CORPUS",
            Self::Compiler => "TENURE_REQUIRE_CC",
            Self::Cuda => "TENURE_REQUIRE_CUDA",
        };
        let is_required = env::var_os(variable).is_some_and(|value| !value.is_empty());
        assert!(!is_required, "{why}, and {variable} is set");
        skip(why);
    }
}

/// Says that the calling test, or a part of it, is skipped.
pub fn skip(why: impl Display) {
    let line = format!("skipped {}: {why}\n", thread::current().name().unwrap_or("a test"));
    // The harness hides `eprintln!`. In one write, so that other threads' lines do not cut into it.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The folder that `TENURE_CORPUS` names. Without one, the calling test is skipped.
#[track_caller]
pub fn corpus() -> Option<PathBuf> {
    let folder = env::var_os("TENURE_CORPUS").map(PathBuf::from);
    if folder.is_none() {
        Need::Corpus.is_missing("TENURE_CORPUS is not set");
    }
    folder
}
