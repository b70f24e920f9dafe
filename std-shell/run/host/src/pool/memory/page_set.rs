//! A set of page numbers.

use alloc::vec::Vec;

#[derive(Debug)]
pub(super) struct PageSet(Vec<u64>);

impl PageSet {
    pub(super) const EMPTY: Self = Self(Vec::new());

    /// Makes room for the numbers below `count`.
    pub(super) fn reserve(&mut self, count: usize) -> bool {
        let more = count.div_ceil(64).saturating_sub(self.0.len());
        self.0.try_reserve(more).map(|()| self.0.resize(self.0.len() + more, 0)).is_ok()
    }

    pub(super) fn set(&mut self, page: usize, is_in: bool) {
        let word = &mut self.0[page / 64];
        *word = *word & !(1 << (page % 64)) | u64::from(is_in) << (page % 64);
    }

    pub(super) fn contains(&self, page: usize) -> bool {
        self.0[page / 64] >> (page % 64) & 1 == 1
    }

    pub(super) fn last_below(&self, end: usize) -> Option<usize> {
        let last = end.min(64 * self.0.len()).checked_sub(1)?;
        let mut mask = u64::MAX >> (63 - last % 64);
        (0..=last / 64).rev().find_map(|word| {
            let bits = self.0[word] & core::mem::replace(&mut mask, u64::MAX);
            Some(64 * word + bits.checked_ilog2()? as usize)
        })
    }
}
