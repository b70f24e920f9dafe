//! Workspaces in files.
//!
//! - [`MappedFile`] is a backing: a workspace on it can be larger than RAM.
//! - [`TensorWriter`] keeps named tensors in a file, and changes them by atomic commits.
//! - [`Tensors`] views such a file's tensors with no copy, from any number of processes.
//!
//! ```
//! use tenure::file::{TensorWriter, Tensors};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.tenure");
//! // SAFETY: only Tenure touches this file.
//! let mut writer = unsafe { TensorWriter::create(&path)? };
//! writer.insert::<f32>("bias", &[2, 3])?.fill(0.5);
//! writer.commit()?;
//!
//! // SAFETY: as above.
//! let tensors = unsafe { Tensors::open(&path)? };
//! assert_eq!(tensors.get("bias")?.values::<f32>()?, [0.5; 6]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Outside changes
//!
//! A mapped file's bytes are this program's memory. If something else writes to the file, values
//! change behind references, which is undefined behaviour. If something shortens it, the next access
//! raises `SIGBUS`. Tenure's own readers and writers keep out of each other's way through locks, but
//! these bind nobody else. That is why opening a named file is `unsafe`:
//!
//! ```compile_fail,E0133
//! let tensors = tenure::file::Tensors::open("model.tenure");
//! ```
//!
//! Linux and macOS are supported. Elsewhere, opening gives [`FileError::Unsupported`].
//!
//! # Limits
//!
//! - A name has 1 to 1,024 bytes, and a shape has at most 64 dimensions. A file holds at most
//!   1,048,576 tensors, in a directory of at most 64 MiB.
//! - A file can grow only into the addresses that were reserved when it was opened. They allow
//!   growth by twice the disk's free space, but by at least 64 GiB and at most 4 TiB (512 MiB on a
//!   32-bit machine). A request beyond them is `Error::OutOfMemory`. To grow further, open the file
//!   again.
//! - A copy-on-write file system (Btrfs, ZFS, APFS, or XFS under a reflinked copy) may need new
//!   blocks to overwrite old ones. On those, a full disk can still raise `SIGBUS`. A failing disk
//!   can do that on any file system.
//! - Locks and syncs are only as good as the file system's. Do not share a file between machines.
//! - After `fork`, a file and its lock still belong to the parent, so open the file again in the
//!   child. The child may drop its inherited copy, and gets an error if it tries to change the
//!   file's length or tensors through it. It must not use a `MappedFile`'s buffers, because it
//!   shares them with the parent.
//! - Files of tensors need a little-endian machine.

mod backing;
mod disk;
mod error;
mod format;
mod mapping;
mod os;
#[cfg(test)]
mod power_cuts;
mod space;
mod tensors;
mod writer;

pub use backing::MappedFile;
pub use error::FileError;
pub use tensors::{StoredTensor, Tensors};
pub use writer::TensorWriter;
