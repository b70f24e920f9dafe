//! Moving pages, which costs a tenth of what the kernel needs to clear new ones.

use core::ops::Range;

use super::{Memory, Page, Size, parts};
use crate::os::PAGE;
use crate::os::memory::{self as system, len};

impl Memory {
    /// The bytes of the pages that `range` touches and that would gain from [`Self::gather`].
    pub(crate) fn lacking(&self, range: &Range<u64>) -> u64 {
        parts(range).filter(|part| self.lacks(part)).count() as u64 * PAGE
    }

    fn lacks(&self, part: &Range<u64>) -> bool {
        self.get(part.start)
            .is_none_or(|page| page.is_vacant() && 2 * page.idle.bytes_in(part) < len(part))
    }

    /// Moves spare pages from elsewhere to those of `range` that have little memory. The pages of
    /// `kept`, which includes `range`, must be mapped, and none of them is taken.
    pub(crate) fn gather(&mut self, range: &Range<u64>, kept: &Range<u64>) {
        let (kept, mut rest) = (self.touched_by(kept), range.clone());
        // Before Linux 6.17, one call moves pages from only one mapping.
        let mut batch = usize::MAX;
        while !self.is_crowded()
            && let Some(first) = parts(&rest).find(|part| self.lacks(part))
            && let Some(last) = (self.spare.last_below(usize::MAX).filter(|&it| it >= kept.end))
                .or_else(|| self.spare.last_below(kept.start))
        {
            rest.start = first.start;
            let goes_with_last = |&index: &usize| {
                self.spare.contains(index)
                    && !kept.contains(&index)
                    && self.pages[index].mapping() == self.pages[last].mapping()
            };
            let targets = parts(&rest).take_while(|part| self.lacks(part));
            let count =
                (0..=last).rev().take_while(goes_with_last).zip(targets).take(batch).count();
            let (from, to) = (last + 1 - count..last + 1, self.index(first.start));
            // SAFETY: both runs are mapped and vacant.
            if !unsafe { self.move_pages(from.clone(), to) } {
                // A call for several mappings can fail when it has moved some.
                // SAFETY: as above.
                unsafe { self.renew(&self.span(to..to + count)) };
                if count == 1 {
                    self.release_vacant_pages(from);
                    return;
                }
                batch = 1;
            } else {
                rest.start = self.span(to..to + count).end;
            }
        }
    }

    /// Moves a block's whole page to a vacant one, which is then occupied. After a failure the old
    /// page is as it was.
    ///
    /// # Safety
    /// Nothing else may use the old page, now or later.
    pub(crate) unsafe fn carry(&mut self, from: u64, to: u64) -> bool {
        let (from, to) = (self.index(from), self.index(to));
        if self.is_crowded() {
            return false;
        }
        // SAFETY: passed on to the caller. What a failure leaves at `to` is not needed.
        unsafe {
            let has_moved = self.move_pages(from..from + 1, to);
            if !has_moved {
                self.renew(&self.span(to..to + 1));
            }
            has_moved
        }
    }

    /// # Safety
    /// Both runs must be mapped. Nothing may use `from`, or need the bytes of the pages at `to`.
    unsafe fn move_pages(&mut self, from: Range<usize>, to: usize) -> bool {
        self.calls += 1;
        // SAFETY: passed on to the caller.
        let has_moved = unsafe { system::remap(&self.span(from.clone()), self.span(to..to).start) };
        if has_moved {
            for (from, to) in from.zip(to..) {
                let moved = self.edit(from, core::mem::take);
                debug_assert_ne!(moved.size, Size::Unmapped);
                let shift = moved.shift.wrapping_add(to as i32 - from as i32);
                self.edit(to, |page| *page = Page { shift, ..moved });
                self.moves += 1;
            }
        }
        has_moved
    }
}
