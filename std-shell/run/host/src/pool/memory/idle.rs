//! Which small pages of one 2 MiB page are idle: free, and perhaps resident.
//!
//! A free page that is not idle has no memory, and reads as zeros.

use core::ops::Range;

use crate::os::{PAGE, small_page};

type Bits = [u64; 8];

/// Every range is of whole small pages, inside the one page.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Idle {
    bits: Bits,
    /// Those that have been idle since the last call of [`Self::age`].
    old: Bits,
    count: u32,
}

/// The words that a range has bits in, and those bits.
#[inline(always)]
fn masks(range: &Range<u64>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let first = range.start % PAGE / small_page();
    let end = first + range.end.saturating_sub(range.start) / small_page();
    let words = if first == end { 0..0 } else { first / 64..end.div_ceil(64) };
    words.map(move |word| {
        let (low, high) = (first.max(64 * word), end.min(64 * word + 64));
        (word as usize % 8, u64::MAX >> (64 - (high - low)) << (low % 64))
    })
}

fn first_run(bits: &Bits, range: &Range<u64>) -> Option<Range<u64>> {
    let find = |range: &Range<u64>, flip: u64| {
        masks(range).find_map(|(word, mask)| {
            let found = (bits[word] ^ flip) & mask;
            let bit = 64 * word as u64 + u64::from(found.trailing_zeros());
            (found != 0).then(|| range.start / PAGE * PAGE + bit * small_page())
        })
    };
    let start = find(range, 0)?;
    Some(start..find(&(start..range.end), u64::MAX).unwrap_or(range.end))
}

/// Any other set of small pages in one page.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SmallPages(Bits);

impl SmallPages {
    pub(crate) fn add(&mut self, range: &Range<u64>) {
        masks(range).for_each(|(word, mask)| self.0[word] |= mask);
    }

    pub(crate) fn remove(&mut self, range: &Range<u64>) {
        masks(range).for_each(|(word, mask)| self.0[word] &= !mask);
    }

    pub(crate) fn has_any(&self, range: &Range<u64>) -> bool {
        masks(range).any(|(word, mask)| self.0[word] & mask != 0)
    }
}

impl Idle {
    #[inline(always)]
    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.count) * small_page()
    }

    pub(crate) fn bytes_in(&self, range: &Range<u64>) -> u64 {
        let count = masks(range).map(|(word, mask)| (self.bits[word] & mask).count_ones());
        u64::from(count.sum::<u32>()) * small_page()
    }

    /// None of the range may be idle yet.
    #[inline]
    pub(crate) fn add(&mut self, range: &Range<u64>) {
        debug_assert_eq!(self.bytes_in(range), 0);
        masks(range).for_each(|(word, mask)| self.bits[word] |= mask);
        self.count += (range.end.saturating_sub(range.start) / small_page()) as u32;
    }

    /// Returns how much of the range was idle.
    #[inline]
    pub(crate) fn remove(&mut self, range: &Range<u64>) -> u64 {
        let before = self.bytes();
        for (word, mask) in masks(range) {
            self.count -= (self.bits[word] & mask).count_ones();
            self.bits[word] &= !mask;
            self.old[word] &= !mask;
        }
        before - self.bytes()
    }

    pub(crate) fn first_run(&self, range: &Range<u64>, is_old: bool) -> Option<Range<u64>> {
        first_run(if is_old { &self.old } else { &self.bits }, range)
    }

    pub(crate) fn age(&mut self) {
        self.old = self.bits;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_found_across_words_and_grow_old_until_they_are_used() {
        let pages = |start, end| 4 * PAGE + start * small_page()..4 * PAGE + end * small_page();
        let count = PAGE / small_page();
        let (mut idle, whole) = (Idle::default(), pages(0, count));
        idle.add(&pages(3, count));
        idle.age();
        assert_eq!(idle.remove(&pages(1, 9)), 6 * small_page());
        idle.add(&pages(5, 9));
        assert_eq!(idle.first_run(&whole, false), Some(pages(5, count)));
        assert_eq!(idle.first_run(&whole, true), Some(pages(9, count)));
        assert_eq!(idle.first_run(&pages(0, 5), false), None);
        assert_eq!(idle.bytes(), idle.bytes_in(&whole));
    }
}
