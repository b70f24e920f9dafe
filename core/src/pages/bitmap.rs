//! A set of page numbers whose range operations cost one step for every 64 pages.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Bitmap {
    words: Vec<u64>,
}

/// The index of each word that a non-empty range touches, with the range's bits in it.
#[inline(always)]
fn masks(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let (first, last) = (range.start / 64, (range.end - 1) / 64);
    let (head, tail) = (u64::MAX << (range.start % 64), u64::MAX >> (63 - (range.end - 1) % 64));
    (first..last + 1).map(move |word| {
        let from = if word == first { head } else { u64::MAX };
        (word, if word == last { from & tail } else { from })
    })
}

impl Bitmap {
    pub(super) fn grow(&mut self, bits: usize) -> Result<(), TryReserveError> {
        super::grow(&mut self.words, bits.div_ceil(64), 0)
    }

    #[inline(always)]
    pub(super) fn contains(&self, bit: usize) -> bool {
        self.words[bit / 64] >> (bit % 64) & 1 == 1
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, bit: usize) {
        self.words[bit / 64] &= !(1 << (bit % 64));
    }

    #[inline(always)]
    pub(super) fn insert_range(&mut self, range: Range<usize>) {
        for (word, mask) in masks(range) {
            self.words[word] |= mask;
        }
    }

    /// Removes the range if all of it is in the set.
    #[inline(always)]
    pub(super) fn remove_whole_range(&mut self, range: Range<usize>) -> bool {
        let whole = |(word, mask): (usize, u64)| {
            self.words.get(word).is_some_and(|bits| bits & mask == mask)
        };
        if !masks(range.clone()).all(whole) {
            return false;
        }
        for (word, mask) in masks(range) {
            self.words[word] &= !mask;
        }
        true
    }

    /// Removes the range, and lists the members of it that were not in the set.
    pub(super) fn remove_range(&mut self, range: Range<usize>, absent: &mut Vec<usize>) {
        for (word, mask) in masks(range) {
            let mut bits = !self.words[word] & mask;
            self.words[word] &= !mask;
            while bits != 0 {
                absent.push(word * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }

    /// The highest member below `end`.
    pub(super) fn highest_below(&self, end: usize) -> Option<usize> {
        let last = end.min(self.words.len() * 64).checked_sub(1)?;
        let mut mask = u64::MAX >> (63 - last % 64);
        (0..=last / 64).rev().find_map(|word| {
            let bits = self.words[word] & core::mem::replace(&mut mask, u64::MAX);
            Some(word * 64 + bits.checked_ilog2()? as usize)
        })
    }
}
