//! Recorded workloads: the sizes and order of a program's requests and frees.
//!
//! A trace is CSV with the header `op,id,bytes`. The row `a,7,4096` allocates block 7, `f,7,` frees
//! it and `s,,` ends a step. Blocks may outlive steps, and need not be freed by the end.
//!
//! A `label` column may say what each block is for. PyTorch's memory snapshots and profiler traces,
//! RMM's logs and the dumps of a recorder read as traces too.
//!
//! ```
//! use tenure::trace::Trace;
//!
//! let trace = Trace::read("op,id,bytes\na,7,4096\na,8,100\nf,7,\ns,,\n".as_bytes())?;
//! assert_eq!((trace.requests().len(), trace.steps(), trace.peak_live_bytes()), (2, 1, 4196));
//! # Ok::<(), tenure::trace::TraceError>(())
//! ```
#![warn(unreachable_pub)]

mod chrome;
mod csv;
mod details;
mod detect;
mod error;
mod lifetimes;
mod limits;
mod marks;
mod model;
mod names;
mod recording;
mod rmm;
mod snapshot;
#[cfg(feature = "step-stats")]
pub mod step_stats;
mod steps;
mod timeline;

pub use details::{FailedRequest, Format};
pub use error::{Cause, TraceError};
pub use limits::{MAX_BYTES, MAX_ROWS};
pub use model::{Op, Request, Trace};
