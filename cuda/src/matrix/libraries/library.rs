//! The libraries that matrices need, and what a search for one gives.

use std::fmt;
use std::path::PathBuf;

/// If this is set, only the folders that it lists are searched.
pub(super) const FOLDERS: &str = "TENURE_CUDA_LIBRARIES";

/// One of NVIDIA's libraries that matrices need.
///
/// A copy that is too new for the driver is passed over. The search goes:
///
/// 1. wherever the system's loader looks, such as `LD_LIBRARY_PATH`
/// 2. NVIDIA's pip wheels, and then `lib64` and `lib`, under each of `VIRTUAL_ENV`, `CONDA_PREFIX`,
///    `CUDA_HOME`, `CUDA_PATH`, the prefix of `python3`, `~/.local`, `/usr/local/cuda`, `/opt/cuda`
///    and `/usr/local`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Library {
    /// For dense products and sums.
    Cublas,
    /// For everything sparse.
    Cusparse,
}

/// A library that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LibraryInfo {
    /// What was loaded: a path, or a bare name that the system's loader found.
    pub file: PathBuf,
    /// Its own major, minor and patch numbers.
    pub version: [u32; 3],
}

/// No usable copy of a library was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{library} was not found. Install the CUDA toolkit or NVIDIA's pip wheel, or name its folder in \
     {FOLDERS}. Tried: {}",
    tried.join("; ")
)]
#[non_exhaustive]
pub struct LibraryError {
    /// The library.
    pub(crate) library: Library,
    /// The names and folders, and why each file that exists was passed over.
    pub tried: Vec<String>,
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Cublas { "cuBLAS" } else { "cuSPARSE" })
    }
}
