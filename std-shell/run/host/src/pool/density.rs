//! Guesses whether a program will touch the memory that it asks for.
//!
//! Memory that will be filled is best served from idle pages or huge ones. Memory that will hardly
//! be touched must get new small pages, which cost nothing until they are. Only small pages show
//! which it was, so a few of them are always left among the huge ones as probes.

use tenure_core::MIB;

/// From this size on glibc always maps a block afresh, so programs count on paying only for the
/// part that they touch.
pub(super) const GIANT: u64 = 32 * MIB;

/// How a request gets the pages that have no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fresh {
    /// Idle pages first. New ones are huge while there is [`Credit`].
    Recycled,
    /// Idle pages first, and then huge ones.
    Dense,
    /// New huge pages in place of idle ones: the kernel clears pages faster than `memset` does.
    DenseZeros,
    /// New small pages in place of idle ones, so that the peak is low whether they are used or not.
    Unknown,
    /// New small pages, and the idle ones stay.
    Sparse,
}

impl Fresh {
    pub(super) fn takes_idle_pages(self) -> bool {
        matches!(self, Self::Recycled | Self::Dense)
    }
}

/// For each power of two of giant blocks, and for `malloc` and `calloc` apart: how many in a row
/// were filled. One that was not sets the count back to below zero.
#[derive(Debug)]
pub(super) struct History([[i8; 65]; 2]);

impl History {
    /// Low enough that sparse and dense blocks of one size, taking turns, all get small pages.
    const AFTER_SPARSE: i8 = -3;
    pub(super) const NONE: Self = Self([[0; 65]; 2]);

    pub(super) fn record(&mut self, size: u64, is_zeroed: bool, was_filled: bool) {
        let streak = &mut self.0[usize::from(is_zeroed)][size.ilog2() as usize];
        *streak = if was_filled { streak.saturating_add(1) } else { Self::AFTER_SPARSE };
    }

    /// Without proof, a size may still get idle pages, but no huge ones on trust.
    pub(super) fn doubt(&mut self, size: u64, is_zeroed: bool) {
        let streak = &mut self.0[usize::from(is_zeroed)][size.ilog2() as usize];
        *streak = if *streak < 0 { *streak } else { 1 };
    }

    pub(super) fn predict(&self, size: u64, is_zeroed: bool) -> Fresh {
        if size < GIANT {
            return Fresh::Recycled;
        }
        let (streaks, class) = (&self.0[usize::from(is_zeroed)], size.ilog2() as usize);
        let streak = match streaks[class] {
            0 => streaks[class - 1].max(streaks[class + 1]).max(0),
            own => own,
        };
        match streak {
            Self::AFTER_SPARSE => Fresh::Sparse,
            2.. if is_zeroed => Fresh::DenseZeros,
            2.. => Fresh::Dense,
            1 if !is_zeroed => Fresh::Recycled,
            _ => Fresh::Unknown,
        }
    }
}

/// How many new pages may be huge before there is more evidence. This bounds what a program wastes
/// when it turns from dense blocks to sparse ones.
#[derive(Debug, Default)]
pub(super) struct Credit {
    pages: usize,
    /// The huge pages that are mapped.
    huge: usize,
    probes: heapless::Vec<usize, 4>,
    /// The probes that have proved dense.
    proofs: usize,
}

impl Credit {
    /// The huge pages that one dense probe pays for.
    const PER_PROBE: usize = 15;
    /// A program that has filled fewer pages than this gains too little to risk any.
    const FIRST_PROOFS: usize = 4;

    pub(super) fn take_probes(&mut self) -> heapless::Vec<usize, 4> {
        // The newest is often only partly given out yet, so it is looked at again.
        let newest = self.probes.pop();
        let older = core::mem::take(&mut self.probes);
        self.probes.extend(newest);
        older
    }

    pub(super) fn count_dense(&mut self) {
        self.proofs += 1;
        if self.proofs >= Self::FIRST_PROOFS {
            self.earn(Self::PER_PROBE);
        }
    }

    pub(super) fn count_promotion(&mut self) {
        self.huge += 1;
        self.count_dense();
    }

    pub(super) fn count_release(&mut self, was_huge: bool) {
        self.huge -= usize::from(was_huge);
    }

    fn earn(&mut self, pages: usize) {
        self.pages = (self.pages + pages).min(Self::PER_PROBE.max(self.huge / 8));
    }

    pub(super) fn grants_huge(&mut self, fresh: Fresh, page: usize) -> bool {
        let is_huge = match fresh {
            Fresh::Unknown | Fresh::Sparse => false,
            Fresh::Dense | Fresh::DenseZeros => !page.is_multiple_of(Self::PER_PROBE + 2),
            Fresh::Recycled if self.pages > 0 => {
                self.pages -= 1;
                true
            }
            Fresh::Recycled => {
                let _ = self.probes.push(page);
                false
            }
        };
        self.huge += usize::from(is_huge);
        is_huge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trust_in_a_size_is_won_slowly_and_lost_at_once() {
        let (mut history, size) = (History::NONE, 100 * MIB);
        let mut after = |was_filled| {
            history.record(size, false, was_filled);
            assert_eq!(history.predict(size, true), Fresh::Unknown);
            assert_eq!(history.predict(8 * size, false), Fresh::Unknown);
            history.predict(size, false)
        };
        let predictions = [true, true, false, true].map(&mut after);
        assert_eq!(predictions, [Fresh::Recycled, Fresh::Dense, Fresh::Sparse, Fresh::Unknown]);
    }

    #[test]
    fn huge_pages_stop_soon_after_the_proofs_do() {
        let mut credit = Credit::default();
        assert!(!credit.grants_huge(Fresh::Recycled, 0));
        (0..1000).for_each(|_| credit.count_dense());
        let granted = (0..1000).filter(|&page| credit.grants_huge(Fresh::Recycled, page));
        assert_eq!(granted.count(), Credit::PER_PROBE);
    }
}
