//! Giving idle memory back to the system.

use core::ops::Range;

use super::{Idle, Memory, Page, Size, page_at, parts};
use crate::os::memory::{self as system, len};
use crate::os::{self, PAGE};

impl Memory {
    /// Gives back the idle memory of `range`, and unmaps the pages that then have nothing in them.
    pub(crate) fn release(&mut self, range: &Range<u64>) {
        let mut rest = self.touched_by(range);
        let whole = self.index(range.start.next_multiple_of(PAGE))..self.index(range.end);
        self.release_vacant_pages(whole);
        self.discard(range);
        rest.end = rest.end.min(self.pages.len());
        self.unmap_unused(rest);
    }

    /// Gives back the idle memory of `range`, which stays mapped.
    pub(crate) fn discard(&mut self, range: &Range<u64>) {
        parts(range).for_each(|part| self.discard_runs(&part, false));
    }

    fn discard_runs(&mut self, part: &Range<u64>, only_old: bool) {
        while let Some(run) = self.page(part.start).idle.first_run(part, only_old) {
            self.edit(self.index(run.start), |page| page.idle.remove(&run));
            // SAFETY: idle bytes are ours, and no block has them.
            unsafe { self.punch(&run) };
        }
    }

    /// Gives back the memory of a part of one page. It then reads as zeros.
    ///
    /// # Safety
    /// Nothing may need its bytes.
    pub(crate) unsafe fn punch(&mut self, part: &Range<u64>) {
        self.keep_small(part.start, false);
        self.calls += 1;
        // SAFETY: passed on to the caller.
        unsafe { system::release(part) };
    }

    /// Maps `range` anew, whatever was done to it. None of it is idle afterwards.
    ///
    /// # Safety
    /// Nothing may need its bytes.
    pub(crate) unsafe fn renew(&mut self, range: &Range<u64>) {
        self.calls += 1;
        // SAFETY: passed on to the caller.
        if !unsafe { system::map_again(range) } {
            os::die(format_args!("the kernel would not replace the pages of a freed block"));
        }
        system::advise_huge(range, false);
        for part in parts(range) {
            self.keep_small(part.start, false);
            self.edit(self.index(part.start), |page| page.idle.remove(&part));
            self.altered(part.start).remove(&part);
        }
    }

    /// Unmaps those of `pages` that are vacant.
    pub(super) fn release_vacant_pages(&mut self, pages: Range<usize>) {
        self.unmap_where(pages, Page::is_vacant);
    }

    pub(super) fn unmap_unused(&mut self, pages: Range<usize>) {
        self.unmap_where(pages, |page| page.is_vacant() && page.idle.bytes() == 0);
    }

    fn unmap_where(&mut self, mut rest: Range<usize>, test: impl Fn(&Page) -> bool) {
        let goes = |page: &Page| page.size != Size::Unmapped && test(page);
        while let Some(run) = self.first_run(rest.clone(), goes) {
            rest.start = run.end;
            let span = self.span(run.clone());
            let makes_a_hole = [span.start - 1, span.end].map(|it| self.is_mapped(it)) == [true; 2];
            self.calls += 1;
            // SAFETY: we mapped these pages, and no block has them.
            if !(makes_a_hole && self.is_crowded()) && unsafe { system::unmap(&span) } {
                run.for_each(|index| _ = self.edit(index, core::mem::take));
            } else {
                self.discard(&span);
            }
        }
    }

    /// Gives back at least `bytes` from vacant pages if there is that much, the highest first.
    pub(crate) fn release_vacant(&mut self, bytes: u64) {
        let target = self.idle[1].saturating_sub(bytes);
        while self.idle[1] > target
            && let Some(last) = self.with_idle[1].last_below(usize::MAX)
        {
            let most = (self.idle[1] - target).div_ceil(PAGE) as usize;
            let run = (0..=last).rev().take_while(|&index| self.with_idle[1].contains(index));
            self.release_vacant_pages(last + 1 - run.take(most).count()..last + 1);
        }
    }

    /// As [`Self::release_vacant`], from the gaps in pages that have blocks.
    pub(crate) fn release_gaps(&mut self, bytes: u64) {
        let target = self.idle[0].saturating_sub(bytes);
        while self.idle[0] > target
            && let Some(last) = self.with_idle[0].last_below(usize::MAX)
        {
            self.discard(&self.span(last..last + 1));
        }
    }

    /// Gives back what has been idle since the last call.
    pub(crate) fn release_old(&mut self) {
        let is_old = |page: &Page| {
            page.idle.first_run(&page_at(0), true).is_some_and(|run| len(&run) == page.idle.bytes())
        };
        self.unmap_where(0..self.pages.len(), |page| page.is_vacant() && is_old(page));
        for vacancy in 0..2 {
            let mut end = usize::MAX;
            while let Some(index) = self.with_idle[vacancy].last_below(end) {
                end = index;
                self.discard_runs(&self.span(index..index + 1), true);
                Idle::age(&mut self.pages[index].idle);
                self.unmap_unused(index..index + 1);
            }
        }
    }
}
