//! Large pages: runs of pages that share one frame, because a driver charges by the frame.
//!
//! A large page lies wholly inside one block, or else wholly in a gap. Before a block would cover
//! part of one, it is given back and small pages take its place. So it never keeps idle memory
//! from moving, and a pool holds no more with large pages than without.

use alloc::vec::Vec;
use core::ops::Range;

use super::{NO_FRAME, Pages};
use crate::BackingError;
use crate::backing::{Backing, PAGES_PER_LARGE_PAGE, Paging};
use crate::metered::Metered;

pub(super) const LARGE: usize = PAGES_PER_LARGE_PAGE as usize;
/// A smaller block would save few calls, and would soon have its pages broken up by others.
const LEAST_PAGES: usize = 4 * LARGE;

/// The whole large pages within a run of pages.
fn whole(run: Range<usize>) -> Range<usize> {
    let start = run.start.next_multiple_of(LARGE).min(run.end);
    start..start + (run.end - start) / LARGE * LARGE
}

impl Pages {
    /// The pages that are mapped and unmapped together with this one.
    pub(super) fn unit(&self, page: usize) -> Range<usize> {
        if self.large.has(page) {
            page / LARGE * LARGE..(page / LARGE + 1) * LARGE
        } else {
            page..page + 1
        }
    }

    /// The pages of a block that may be, or become, large ones.
    pub(crate) fn may_be_large(&self, block: &Range<u64>) -> Range<usize> {
        let start = self.page_at(block.start + self.page_mask);
        whole(start..self.page_at(block.end).max(start))
    }

    fn page_at(&self, address: u64) -> usize {
        ((address >> self.shift) - self.first) as usize
    }

    /// Whether a block would start or end inside a large page.
    #[inline(always)]
    pub(crate) fn cuts_large_page(&self, block: &Range<u64>) -> bool {
        self.has_had_large && (self.is_inside_large(block.start) || self.is_inside_large(block.end))
    }

    #[inline]
    fn is_inside_large(&self, address: u64) -> bool {
        let page = self.page_at(address);
        self.large.has(page) && (!page.is_multiple_of(LARGE) || address & self.page_mask != 0)
    }

    /// Removes the large pages that a new block touches, apart from those in `kept`.
    pub(crate) fn break_up<B: Backing + ?Sized>(
        &mut self,
        backing: &mut Metered<B>,
        touched: Range<usize>,
        kept: &Range<usize>,
    ) -> Result<(), BackingError> {
        let touched = if self.has_had_large { touched } else { 0..0 };
        for page in touched.clone().filter(|page| !kept.contains(page)) {
            if self.large.has(page) && self.is_active(page) {
                let end = if page < kept.start { kept.start.min(touched.end) } else { touched.end };
                self.release_large(backing, self.unit(page).start..end)?;
            } else if self.large.has(page) {
                self.unmap_dormant(backing, page)?;
            }
        }
        Ok(())
    }

    /// Gives back the idle large pages that start `within`. Their aliases are found in one pass.
    fn release_large<B: Backing + ?Sized>(
        &mut self,
        backing: &mut Metered<B>,
        within: Range<usize>,
    ) -> Result<(), BackingError> {
        backing.drain()?;
        for page in (0..self.pages.len()).step_by(LARGE) {
            if let Some(&active) = self.active_at.get(self.pages[page].frame as usize)
                && active != page
                && within.contains(&active)
                && self.is_idle_large(active)
            {
                self.unmap(backing, page)?;
            }
        }
        for page in within.step_by(LARGE) {
            if self.is_idle_large(page) {
                self.release(backing, self.unit(page))?;
            }
        }
        Ok(())
    }

    fn is_idle_large(&self, page: usize) -> bool {
        self.large.has(page) && self.idle.has(page)
    }

    /// The first pages of the idle large pages below `end`, the highest first.
    fn idle_large(&self, end: usize) -> impl Iterator<Item = usize> {
        (0..end).step_by(LARGE).rev().filter(|&page| self.is_idle_large(page))
    }

    /// Draws on the idle large pages until `cap` can be kept to with small ones. They are moved to
    /// `missing` where it has a whole place for one within `roomy`, and are otherwise given back.
    pub(super) fn use_idle_large<B: Backing + ?Sized>(
        &mut self,
        backing: &mut Metered<B>,
        missing: &mut Vec<usize>,
        roomy: &Range<usize>,
        cap: usize,
    ) -> Result<(), BackingError> {
        let is_place =
            |run: &[usize]| run[0].is_multiple_of(LARGE) && run[0] + LARGE == run[LARGE - 1] + 1;
        let mut end = if self.has_had_large { self.pages.len() } else { 0 };
        while self.held() + missing.len() > cap
            && let Some(source) = { self.idle_large(end).next() }
            && let Some(index) =
                missing.windows(LARGE).rposition(|run| is_place(run) && roomy.contains(&run[0]))
        {
            self.move_large(backing, source, missing[index])?;
            missing.drain(index..index + LARGE);
            end = source;
        }
        let idle_small = self.held() - self.occupied - self.idle_large(end).count() * LARGE;
        // Each one that goes back makes room under the cap for new pages.
        let lacking = (self.held() + missing.len()).saturating_sub(cap).saturating_sub(idle_small);
        let count = if missing.len() > idle_small { lacking.div_ceil(LARGE) } else { 0 };
        let lowest = self.idle_large(end).take(count).last();
        lowest.map_or(Ok(()), |lowest| self.release_large(backing, lowest..end))
    }

    fn move_large<B: Backing + ?Sized>(
        &mut self,
        backing: &mut Metered<B>,
        from: usize,
        to: usize,
    ) -> Result<(), BackingError> {
        if self.paging == Paging::Movable {
            backing.drain()?;
        }
        backing.alias(self.address(from), self.address(to))?;
        self.large.insert_range(to..to + LARGE);
        for part in 0..LARGE {
            debug_assert_eq!(self.pages[to + part].frame, NO_FRAME);
            self.pages[to + part].frame = self.pages[from + part].frame;
            self.wake(to + part, backing.drains());
        }
        self.occupied += LARGE;
        if self.paging == Paging::Movable { self.unmap(backing, from) } else { Ok(()) }
    }

    /// The part of a run of new pages that is taken as large ones.
    pub(super) fn large_part(&self, run: &Range<usize>, roomy: &Range<usize>) -> Range<usize> {
        let start = run.start.max(roomy.start).min(run.end);
        if self.paging != Paging::InPlace && roomy.len() >= LEAST_PAGES {
            whole(start..run.end.min(roomy.end).max(start))
        } else {
            run.end..run.end
        }
    }
}
