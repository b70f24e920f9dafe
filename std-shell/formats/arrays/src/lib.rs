//! Array files: ND4J's streams, NumPy's `.npy` and `.npz`, and `.safetensors`, behind the features
//! `nd4j`, `npy` and `safetensors`.
//!
//! An [`ArrayFile`] lists its arrays from the headers alone. Each [`Array`] can then be loaded into
//! a scope, viewed where it lies, read in pieces, or given to [`save`] or [`write()`].
//!
//! # Bad files
//!
//! `Damaged` and `Unsupported` give the cause and the byte, and the member in a zip file. One
//! damaged array refuses its whole file.
//!
//! | error | for |
//! |---|---|
//! | `Damaged` | a cut-off file, a count larger than the file, an overflowing shape, strides that leave the data, a shape with more elements than are stored, bytes after the last array, zip members that are miscounted, misnamed, overlap or claim more than deflate can hold |
//! | `Unsupported` | a `.npy` file of a type that Tenure lacks; ND4J's `UTF8`, `COMPRESSED` and sparse arrays; encrypted zips and methods other than deflate; the limits below |
//!
//! Damage inside deflated data shows only when that data is read.
//!
//! # Limits
//!
//! - A file has at most 1,048,576 arrays, of at most 64 dimensions (32 in ND4J). The header of a
//!   `.npy` has at most 10,000 bytes, and that of a `.safetensors` 100,000,000.
//! - An array is never larger than its file, or than 1,032 times its deflated bytes. To bound
//!   `load` further, check `len` or give the workspace a limit.
//! - Streaming takes at most 8 MiB of buffers. The list of arrays takes memory in proportion to the
//!   headers.
//! - A deflated array that is not row-major is unpacked into a temporary file, in the folder that
//!   `TMPDIR` names.
//! - The input must be a regular file that fits in the address space. On a 32-bit machine an array
//!   has fewer than 2^28 elements.
//! - ND4J data has no checksum, and arrays that lie back to back have no count: a cut exactly
//!   between two goes unseen. A lone integer buffer that is also a valid shape buffer is taken for
//!   a cut-off array.
#![cfg(any(feature = "nd4j", feature = "npy", feature = "safetensors"))]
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
