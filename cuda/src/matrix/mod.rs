//! Dense and sparse matrices whose total size may be many times the device's memory.
//!
//! A [`MatrixPool`] uploads a [`Matrix`] when an operation needs it, and evicts others to make room.
//! The operations run on cuBLAS and cuSPARSE, which are loaded when first needed.
//!
//! ```
//! use tenure_cuda::Simulated;
//! use tenure_cuda::matrix::{HostMatrix, MatrixPool};
//!
//! // On a GPU: `MatrixPool::builder().limit(8 << 30).open(0)?`
//! let gpu = MatrixPool::builder().limit(8 << 30).build(Simulated::new(16 << 30))?;
//! let swap = gpu.matrix(&HostMatrix::from_entries([2, 2], [(0, 1, 1.0), (1, 0, 1.0)])?)?;
//! let dense = gpu.dense([2, 2], &[1.0, 2.0, 3.0, 4.0])?;
//! assert_eq!(swap.matmul(dense.t())?.host()?.values(), [2.0, 4.0, 1.0, 3.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Rounding and cost
//!
//! - A sparse product that does not fit tries cuSPARSE's `ALG2`, then `ALG3` in smaller chunks, and
//!   then blocks of rows and panels of columns.
//! - `f16` and `bf16` are multiplied with `f32` sums. Their result is rounded after each term of a
//!   sum, and after each tile along the inner dimension, and cuBLAS may round where it splits a
//!   long sum. Changing their layout, which cuBLAS cannot do, happens on the host.
//! - A sparse result keeps entries that cancelled to zero. Learning its size makes the host wait.
//! - Tiles are cut on the host, large dense ones by up to eight threads. That can take longer than
//!   the device needs for them.
//! - A product that would take millions of tiles is refused if it has less than 1 MiB to work in.
//! - cuSPARSE's sums may differ in their last bits from one run to the next.
//!
//! # Overlap
//!
//! Uploads and downloads have a stream each. When a victim is of about the size that is needed, its
//! block passes straight to the newcomer, whose upload then waits only for the last kernel that
//! used that block. Otherwise an upload waits for all kernels queued before it.

mod builder;
mod error;
pub(crate) mod form;
mod guard;
mod handle;
pub(crate) mod host;
pub(crate) mod kernels;
mod libraries;
pub(crate) mod object;
pub(crate) mod ops;
mod placed;
mod policy;
mod pool;
mod state;
mod statistics;
mod store;

pub use builder::MatrixPoolBuilder;
pub use error::MatrixError;
pub(crate) use error::Result;
pub use form::{Float, Layout};
pub use guard::DeviceGuard;
pub use handle::Matrix;
pub use host::HostMatrix;
pub use kernels::MatrixDevice;
pub use libraries::{Library, LibraryError, LibraryInfo};
pub use ops::Operand;
pub use policy::Policy;
pub use pool::MatrixPool;
pub use state::State;
pub use statistics::{Blocks, Holdings, Statistics, Tally};
