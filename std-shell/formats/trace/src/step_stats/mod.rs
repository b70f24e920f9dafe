//! TensorFlow's memory statistics: `AllocatorMemoryUsed`, and the `StepStats` around it.
//!
//! Fields that are not named here, such as a node's outputs, are kept and written back.
//!
//! ```
//! use tenure::step_stats::{AllocationRecord, AllocatorMemoryUsed, Message};
//!
//! let mut used = AllocatorMemoryUsed::default();
//! used.allocator_name = "gpu".into();
//! used.peak_bytes = 512;
//! used.allocation_records.push(AllocationRecord::new(1, 512));
//! assert_eq!(AllocatorMemoryUsed::decode(&used.encode())?, used);
//! # Ok::<(), tenure::step_stats::DecodeError>(())
//! ```
//!
//! In messages made from a trace, two things differ from TensorFlow's own files: sizes are those
//! requested and not those granted, and a node's records stop where it ends, so that they add up to
//! its `live_bytes`. Without a clock, a record's time is the number of its event.

mod file;
mod from_trace;
mod messages;
mod to_trace;
mod wire;

pub use file::StatsFile;
pub use messages::{
    AllocationRecord, AllocatorMemoryUsed, DeviceStepStats, NodeExecStats, StepStats,
};
pub use wire::{DecodeError, MAX_BYTES, Message};
