//! The host pool as a Rust program's allocator.

use std::alloc::{GlobalAlloc, Layout, System};

use tenure_core::Error;
use tenure_host::{HostStatistics, Over, process};

/// A global allocator for programs that make and drop large buffers over and over.
///
/// ```standalone_crate
/// #[global_allocator]
/// static GLOBAL: tenure::Tenure = tenure::Tenure;
///
/// for _ in 0..3 {
///     let hidden = vec![1.0f32; 1 << 20];
///     assert_eq!(hidden.iter().sum::<f32>(), 1048576.0);
/// }
/// println!("{} bytes at the peak", GLOBAL.statistics().peak_live_bytes);
/// ```
///
/// Requests of 4 KiB and more come from one pool that all threads share, and the rest from
/// [`System`]. The pool keeps freed memory for as long as the program goes on needing it, and a
/// background thread gives it back five to ten seconds after its last use.
///
/// The pool needs 64-bit Linux. Elsewhere this is [`System`], and its statistics stay at zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tenure;

impl Tenure {
    /// The pool's figures as they stand.
    pub fn statistics(&self) -> HostStatistics {
        process::statistics()
    }

    /// Lowers each peak in the statistics to the present figure.
    pub fn reset_peak(&self) {
        process::reset_peak();
    }

    /// Gives all idle memory back to the system now, and ends the background thread until the pool
    /// needs it again. Call it before `unshare` or `setns`, which may need a process
    /// with one thread.
    pub fn trim(&self) {
        process::trim();
    }

    /// Sets the most bytes that the pool may hold. A request that would pass the limit fails, so
    /// `try_reserve` returns an error and `vec!` aborts.
    ///
    /// # Errors
    ///
    /// [`Error::LimitTooLow`] if live blocks occupy more already, and [`Error::BadConfig`] on a
    /// system that has no pool to enforce a limit.
    pub fn set_limit(&self, limit: Option<u64>) -> Result<(), Error> {
        process::set_limit(limit)
    }
}

// SAFETY: every call is passed on as it is, to an allocator that has no state of its own.
unsafe impl GlobalAlloc for Tenure {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe { Over(System).alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { Over(System).alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { Over(System).dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { Over(System).realloc(block, layout, size) }
    }
}
