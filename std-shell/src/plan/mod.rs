//! Placing buffers whose sizes and lifetimes are known ahead, in the least memory.

mod planner;

pub use planner::{Planner, Progress};
pub use tenure_core::plan::*;
pub use tenure_models::*;
