//! A workspace's settings, and the state machine that follows them. It knows no backing: it is told
//! of requests and cycles, and answers with offsets and sizes.

mod config;
#[cfg(feature = "alloc")]
mod machine;
#[cfg(feature = "alloc")]
mod ring;
#[cfg(feature = "alloc")]
mod sizing;

pub use config::{Config, DebugMode, Learning, Spill};
#[cfg(feature = "alloc")]
pub(crate) use {
    machine::{Policy, Resize, Route, Tallies},
    ring::Term,
    sizing::Size,
};
