//! Array files: ND4J's streams, NumPy's `.npy` and `.npz`, and `.safetensors`, behind the features
//! `nd4j`, `npy` and `safetensors`.
//!
//! An [`ArrayFile`] lists its arrays from the headers alone. Each [`Array`] can then be loaded into
//! a scope, viewed where it lies, read in pieces, or given to [`save`] or [`write()`].
#![warn(unreachable_pub)]
// The formats share helpers, and no single format needs them all.
#![cfg_attr(
    not(all(feature = "nd4j", feature = "npy", feature = "safetensors")),
    allow(dead_code, unused_imports, unused_variables)
)]

#[cfg(any(feature = "nd4j", feature = "npy"))]
mod archive;
mod array;
mod cursor;
mod data;
mod entry;
mod error;
mod file;
mod format;
mod gather;
mod minifloat;
#[cfg(feature = "nd4j")]
mod nd4j;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npz;
mod output;
mod pieces;
#[cfg(feature = "safetensors")]
mod safetensors;
#[cfg(feature = "npy")]
mod sparse;

pub use array::Array;
use error::Result;
pub use error::{ArrayError, Position};
pub use file::{ArrayFile, Skipped};
pub use format::Format;
pub use output::{save, write};
pub use pieces::Pieces;
#[cfg(feature = "npy")]
pub use sparse::SparseMatrix;
