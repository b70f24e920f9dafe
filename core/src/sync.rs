//! The one place that picks real or loom primitives, so that loom checks the shipped code.

#[cfg(loom)]
pub(crate) use loom::sync::atomic::{AtomicUsize, Ordering};
#[cfg(not(loom))]
pub(crate) use portable_atomic::{AtomicUsize, Ordering};

/// Defines a function that is `const` except under loom, whose atomics are made at run time.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// Pauses for a bounded time after a lost race, so that the winner keeps the cache line a while.
/// It waits for nobody.
#[cold]
pub(crate) fn back_off(lost_races: u32) {
    // On a microcontroller the rival was an interrupt, and it has already finished.
    if cfg!(not(any(loom, target_os = "none"))) {
        for _ in 0..4u32 << lost_races.min(4) {
            core::hint::spin_loop();
        }
    }
}
