//! Lets a large block grow within its last page with no lock, as a string that is appended to does.
//!
//! An entry is made and removed under the pool's lock, but only for the block's owner, which is also
//! the only one to ask for it. Another block's entry may replace it at any time.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os::small_page;

/// An entry is the low bits of a block's address, and above them the number of its pages. The pool's
/// addresses span no more than this.
const ADDRESS_BITS: u32 = 40;

#[derive(Debug)]
pub(crate) struct LastPages([AtomicU64; 64]);

impl LastPages {
    pub(crate) const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 64])
    }

    #[inline(always)]
    fn slot(&self, address: u64) -> &AtomicU64 {
        &self.0[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize]
    }

    #[inline(always)]
    fn entry(address: u64, size: u64) -> Option<u64> {
        let pages = size.checked_add(address % small_page())?.div_ceil(small_page());
        Some(pages.checked_mul(1 << ADDRESS_BITS)? | (address % (1 << ADDRESS_BITS)))
    }

    /// Whether the block at `address` counts for all of its pages, and `size` needs just as many.
    #[inline(always)]
    pub(crate) fn fits(&self, address: u64, size: u64) -> bool {
        Self::entry(address, size) == Some(self.slot(address).load(Relaxed))
    }

    pub(super) fn remember(&self, address: u64, size: u64) {
        self.slot(address).store(Self::entry(address, size).unwrap_or(0), Relaxed);
    }

    pub(super) fn forget(&self, address: u64) {
        if self.slot(address).load(Relaxed) != 0 {
            self.slot(address).store(0, Relaxed);
        }
    }

    pub(super) fn forget_all(&self) {
        self.0.iter().for_each(|slot| slot.store(0, Relaxed));
    }
}
