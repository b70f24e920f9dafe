//! Pools and workspaces for GPU memory. The `tenure` crate re-exports this one as `tenure::cuda`.
//!
//! A [`DevicePool`] maps physical pages into one range of addresses, and moves idle pages to where
//! they are needed before it takes more. It needs only the NVIDIA driver, which is loaded at run
//! time, and it runs unchanged on a [`Simulated`] device.
//!
//! ```
//! use tenure_cuda::{DevicePool, Simulated};
//!
//! // On a GPU: `DevicePool::builder().limit(1 << 30).open(0)?`
//! let pool = DevicePool::builder().limit(1 << 30).build(Simulated::new(8 << 30))?;
//! let weights = pool.copied(&[1.0f32, 2.0, 3.0])?;
//! assert_eq!(weights.to_vec()?, [1.0, 2.0, 3.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`DeviceBuffer`] goes back to its pool when you drop it. Reuse is stream-ordered, as with
//! `cudaMallocAsync`, so the host does not wait for the kernels that used the buffer.
//!
//! | to | use |
//! |---|---|
//! | set a limit, or have the pool learn a plan | [`DevicePoolBuilder`] |
//! | pass a buffer to a kernel, through [`cudarc`] | [`DeviceBuffer::arg`] |
//! | allocate on several streams | [`DevicePool::on_stream`] |
//! | overlap copies with compute | [`PinnedPool`], for page-locked host memory |
//! | capture a CUDA graph | [`DevicePool::capture`] |
//! | use scopes, or a ring, on the device | [`DeviceWorkspace`] |
//! | compute with more matrices than the device can hold | [`matrix`] |
//! | test without a GPU | [`Simulated`] |
//! | see where a large workload's blocks would go | [`Unbacked`] |
#![warn(unreachable_pub)]

mod backing;
mod buffer;
mod builder;
mod captures;
mod cuda;
mod device;
mod error;
mod fence;
mod lock;
pub mod matrix;
mod mirrored;
mod move_budget;
mod pinned;
mod pool;
mod simulated;
mod span;
mod unbacked;
mod workspace;

pub use backing::{DeviceBacking, OnDevice};
pub use buffer::DeviceBuffer;
pub use builder::{DevicePoolBuilder, Mapping};
pub use cuda::Cuda;
/// The version of cudarc whose copies and launches accept our buffers.
pub use cudarc;
pub use device::{Device, DeviceInfo};
pub use error::OpenError;
pub use mirrored::Mirrored;
pub use pinned::{PinnedBuffer, PinnedPool};
pub use pool::{Capture, DevicePool, Graph, GraphMemory};
#[doc(hidden)]
pub use pool::{RawPool, StreamId};
pub use simulated::{Simulated, SimulatedUsage};
pub use span::KernelArg;
pub use unbacked::Unbacked;
pub use workspace::{DeviceScope, DeviceWorkspace};
