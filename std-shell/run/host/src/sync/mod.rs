//! The locks, and the protocol for `fork`.
//!
//! `tests/loom_locks` compiles the two files below against loom's versions of what this one
//! imports.

mod forks;
mod lock;

use core::cell::UnsafeCell;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub(crate) use forks::Forks;
pub(crate) use lock::{Latch, Lock, Patience};

use crate::os;
use crate::os::thread::{sleep_while, this_thread, wake_one};

/// Most requests take a tenth of the time that going to sleep does.
const SPINS: u32 = 100;

macro_rules! constructor {
    ($visibility:vis fn $($rest:tt)*) => { $visibility const fn $($rest)* };
}
use constructor;

struct Slot<T>(UnsafeCell<T>);

impl<T> Slot<T> {
    const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    fn with_mut<R>(&self, work: impl FnOnce(*mut T) -> R) -> R {
        /// Unwinding out of an allocator is undefined behaviour.
        struct NoUnwind;
        impl Drop for NoUnwind {
            fn drop(&mut self) {
                os::die(format_args!("the host pool panicked"));
            }
        }
        let guard = NoUnwind;
        let result = work(self.0.get());
        core::mem::forget(guard);
        result
    }
}

/// The background thread, and the process that it runs in.
static BACKGROUND: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Says whether the calling thread is the background thread from now on.
pub(crate) fn mark_background(is_running: bool) {
    use core::sync::atomic::Ordering::SeqCst;
    BACKGROUND[1].store(os::process_id() as usize, SeqCst);
    BACKGROUND[0].store(if is_running { this_thread() } else { 0 }, SeqCst);
}

/// Whether a holder stayed behind in the parent, at a `fork` that ran no handlers. A program may
/// allocate after one only if it had a single thread, so the holder can only be ours.
fn is_gone(holder: usize) -> bool {
    use core::sync::atomic::Ordering::SeqCst;
    holder == BACKGROUND[0].load(SeqCst) && BACKGROUND[1].load(SeqCst) != os::process_id() as usize
}

/// A child of `fork` has no background thread, and glibc may give that one's number to another.
pub(crate) fn forget_background() {
    BACKGROUND[0].store(0, core::sync::atomic::Ordering::SeqCst);
}

/// Two `SeqCst` accesses are in order already. Loom needs a fence to see that.
#[inline(always)]
fn order_store_before_load() {}
