//! The process-wide pool behind `tenure::Tenure` and `tenure run`. Use it through those: apart
//! from [`HostStatistics`], nothing here is a stable API.
//!
//! It needs the C library but not `std`, which would bring `libgcc_s` into every program that the
//! pool is preloaded into, ahead of the version that the program ships.
#![no_std]

mod statistics;

pub use statistics::HostStatistics;

cfg_if::cfg_if! {
    if #[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))] {
        extern crate alloc;

        mod allocator;
        pub mod os;
        mod pool;
        pub mod process;
        mod trace;

        pub use allocator::{LARGE, Over};
        pub use pool::{Granted, HostPool, Refusal};
    } else {
        mod absent;

        pub use absent::{Over, process};
    }
}
