//! Where the pool cannot work, the system's allocator does everything.

use core::alloc::{GlobalAlloc, Layout};

/// The allocator `S`.
#[derive(Debug)]
pub struct Over<S>(pub S);

// SAFETY: every call is passed on as it is.
unsafe impl<S: GlobalAlloc> GlobalAlloc for Over<S> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.realloc(block, layout, size) }
    }
}

/// The controls of a pool that is not there.
pub mod process {
    use tenure_core::Error;

    use crate::HostStatistics;

    /// All zero.
    pub fn statistics() -> HostStatistics {
        HostStatistics::default()
    }

    /// There is nothing to give back.
    pub fn trim() {}

    /// There are no peaks.
    pub fn reset_peak() {}

    /// Refuses a limit, since nothing would enforce it.
    ///
    /// # Errors
    /// `BadConfig` for any limit.
    pub fn set_limit(limit: Option<u64>) -> Result<(), Error> {
        match limit {
            Some(_) => Err(Error::BadConfig("the host pool and its limit need 64-bit Linux")),
            None => Ok(()),
        }
    }
}
