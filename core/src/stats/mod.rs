//! Figures that mean the same for every allocator that gives them, and a timeline of requests.
//!
//! Nothing is counted until you ask, so a program that does not pays nothing. A workspace starts
//! with `start_stats`. Any other allocator is wrapped in [`Counted`], which tells a [`Meter`]:
//!
//! ```
//! use core::mem::MaybeUninit;
//! use tenure_core::Arena;
//! use tenure_core::stats::{Counted, Meter};
//!
//! let mut memory = [MaybeUninit::uninit(); 1024];
//! let meter = Meter::new("frame");
//! let mut arena = Counted::new(Arena::new(&mut memory), &meter);
//! arena.zeroed::<u8>(10)?;
//! arena.scope(|scope| scope.zeroed::<u8>(100).map(|_| ()))?;
//!
//! let stats = arena.stats();
//! assert_eq!((stats.total_bytes, stats.peak_bytes, stats.live_bytes), (110, 110, 10));
//! # Ok::<(), tenure_core::Error>(())
//! ```

mod counted;
mod foreign;
mod meter;
mod record;
mod recorder;

pub use counted::Counted;
#[doc(hidden)]
pub use foreign::ForeignStatistics;
pub use meter::{Meter, Observer, SharedMeter};
pub use record::{DumpError, Record, Records};
#[cfg(feature = "alloc")]
pub use recorder::Growable;
pub use recorder::{Fixed, Recorder, Storage};

use crate::name::Name;

/// An allocator's figures. All but the last count the bytes that were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Its first 31 bytes.
    pub name: Name,
    /// Every granted request added up. Frees never lower it.
    pub total_bytes: u64,
    /// The most live bytes at once, since the peak was last reset.
    #[doc(alias = "peak_allocated_bytes")]
    pub peak_bytes: u64,
    /// Bytes that are not freed yet.
    #[doc(alias = "allocated_bytes")]
    pub live_bytes: u64,
    /// The room that the allocator spends on them, with rounding, padding and headers. In a
    /// workspace, the whole pages under live blocks and the bump region.
    pub in_use_bytes: u64,
}

/// Calls a function when it is dropped, so that a region ends even if its work panics.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

mod sealed {
    pub trait Sealed {}
}
