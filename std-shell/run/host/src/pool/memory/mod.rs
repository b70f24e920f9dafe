//! The pool's backing: pages of 2 MiB, mapped one run at a time into addresses that nothing uses.
//!
//! The addresses are not reserved, since a reservation would count under `ulimit -v`. They lie
//! terabytes below the kernel's own choices instead, and no mapping that is there is ever replaced.
//!
//! A released page is only put on a list. If the same request goes on to commit a page, the old
//! one is moved there, which costs a tenth of what the kernel needs to clear a new one.
//! [`Memory::settle`] unmaps the rest.

mod residency;

use alloc::vec::Vec;
use core::ops::Range;

use tenure_core::BackingError;
use tenure_core::backing::{Backing, Geometry, Paging};

use super::density::{Credit, Fresh};
use crate::os;
pub(super) use residency::is_mostly_written;

pub(crate) use crate::os::PAGE;

/// A cache line, and the widest vector.
pub(super) const GRAIN: u64 = 64;
/// Each moved page can be a mapping of its own, and Linux allows a process 65,530 by default.
const MOST_MOVED: usize = 16_384;

#[derive(Clone, Copy, Debug, Default)]
struct Page {
    is_mapped: bool,
    /// Huge pages were asked for, so what is resident no longer shows what was touched.
    is_huge: bool,
    is_moved: bool,
    /// How often it has gone idle as small pages, up to a wrap.
    idle_count: u16,
    /// The bytes from this offset on have never been given out, and so are zero.
    used: u32,
    /// The bytes of it that were given back while blocks kept the rest.
    holes: u32,
}

#[derive(Debug)]
pub(super) struct Memory {
    /// One small page that tells other pools in the process that these addresses are taken.
    marker: Range<u64>,
    addresses: Range<u64>,
    pages: Vec<Page>,
    released: heapless::Vec<Range<usize>, 128>,
    moved: usize,
    credit: Credit,
    may_probe: bool,
    /// What the request that is being served gets for pages that have no memory.
    pub(super) fresh: Fresh,
    /// The bytes that have been given out with no memory behind them, since this was last taken.
    pub(super) missed: u64,
    pub(super) holes: u64,
    pub(super) calls: u64,
    pub(super) moves: u64,
}

impl Memory {
    /// Picks the addresses: 1 TiB on most machines, from a random start.
    pub(super) fn new() -> Option<Self> {
        let next = os::next_mapping().ok()?;
        let span = next.next_power_of_two() / 128;
        let shift = next % (span / 8).max(1) / PAGE * PAGE;
        let marker = (next / span / 2..(next / span).checked_sub(2)?)
            .rev()
            .map(|slot| slot * span..slot * span + os::small_page())
            .find(|marker| span >= 16 * PAGE && os::map(marker).is_ok())?;
        Some(Self {
            addresses: marker.start + PAGE + shift..marker.start + span,
            marker,
            pages: Vec::new(),
            released: heapless::Vec::new(),
            moved: 0,
            credit: Credit::default(),
            may_probe: os::may_ask_what_is_resident(),
            fresh: Fresh::Recycled,
            missed: 0,
            holes: 0,
            calls: 0,
            moves: 0,
        })
    }

    pub(super) fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    pub(super) fn is_mapped(&self, address: u64) -> bool {
        self.addresses.contains(&address)
            && self.pages.get(self.index(address)).is_some_and(|page| page.is_mapped)
    }

    fn index(&self, address: u64) -> usize {
        ((address - self.addresses.start) / PAGE) as usize
    }

    fn span(&self, pages: Range<usize>) -> Range<u64> {
        let address = |page| self.addresses.start + page as u64 * PAGE;
        address(pages.start)..address(pages.end)
    }

    fn one(&self, page: usize) -> Range<u64> {
        self.span(page..page + 1)
    }

    fn within(&self, bytes: &Range<u64>) -> Range<usize> {
        let Range { start, end } = whole_pages(bytes);
        self.index(start)..self.index(end)
    }

    /// The first run in `pages` whose members all pass `test`.
    fn first_run(&self, pages: Range<usize>, test: impl Fn(&Page) -> bool) -> Option<Range<usize>> {
        let start = pages.clone().find(|&page| test(&self.pages[page]))?;
        let end = (start..pages.end).find(|&page| !test(&self.pages[page]));
        Some(start..end.unwrap_or(pages.end))
    }

    fn replace(&mut self, page: usize, new: Page) -> Page {
        let old = core::mem::replace(&mut self.pages[page], new);
        self.moved = self.moved + usize::from(new.is_moved) - usize::from(old.is_moved);
        self.holes = self.holes + u64::from(new.holes) - u64::from(old.holes);
        old
    }

    fn mark_new(&mut self, pages: Range<usize>) {
        for page in pages {
            self.replace(page, Page { is_mapped: true, ..Page::default() });
        }
    }

    /// Notes that a block has these bytes, and shows `dirty` those that may not be zero.
    pub(super) fn give_out(&mut self, bytes: Range<u64>, mut dirty: impl FnMut(Range<u64>)) {
        if bytes.is_empty() {
            return;
        }
        for index in self.index(bytes.start)..=self.index(bytes.end - 1) {
            let whole = self.one(index);
            let part = bytes.start.max(whole.start)..bytes.end.min(whole.end);
            let page = &mut self.pages[index];
            let used_end = part.end.min(whole.start + u64::from(page.used));
            if part.start < used_end {
                dirty(part.start..used_end);
            }
            page.used = page.used.max((part.end - whole.start) as u32);
            let refilled = u64::from(page.holes).min(part.end - part.start);
            page.holes -= refilled as u32;
            self.holes -= refilled;
            self.missed += refilled;
        }
    }

    /// Unmaps the released pages that were not moved.
    pub(super) fn settle(&mut self) {
        while let Some(pages) = self.released.pop() {
            self.unmap(pages);
        }
    }

    fn unmap(&mut self, mut pages: Range<usize>) {
        while let Some(run) = self.first_run(pages.clone(), |page| page.is_mapped) {
            pages.start = run.end;
            self.calls += 1;
            let span = self.span(run.clone());
            // SAFETY: we mapped these pages, and they are not committed.
            if unsafe { os::unmap(&span) }.is_ok() {
                for page in run {
                    let was_huge = self.replace(page, Page::default()).is_huge;
                    self.credit.count_release(was_huge);
                }
            } else {
                // At the limit on mappings, none can be split. The next commit finds them mapped.
                // SAFETY: as above.
                unsafe { os::discard(&span) };
            }
        }
    }

    fn map(&mut self, mut pages: Range<usize>) -> Result<(), BackingError> {
        let first = pages.start;
        while let Some(run) = self.first_run(pages.clone(), |page| !page.is_mapped) {
            pages.start = run.end;
            self.calls += 1;
            if let Err(code) = os::map(&self.span(run.clone())) {
                self.unmap(first..run.start);
                return Err(match code {
                    libc::ENOMEM | libc::EAGAIN => BackingError::exhausted("mmap", code),
                    _ => BackingError::new("mmap", "the addresses are taken", code),
                });
            }
            self.mark_new(run);
        }
        Ok(())
    }

    /// # Safety
    /// Both runs must be ours. Nothing may use `from`, or need the bytes of the pages at `to`.
    unsafe fn move_pages(&mut self, from: Range<usize>, to: usize) -> bool {
        self.calls += 1;
        // SAFETY: passed on to the caller.
        let has_moved = unsafe { os::remap(&self.span(from.clone()), self.one(to).start) };
        for (from, to) in from.zip(to..) {
            if has_moved {
                let page = self.replace(from, Page::default());
                let was_huge = self.replace(to, page).is_huge;
                self.credit.count_release(was_huge);
                self.moves += 1;
            } else {
                // A call for several mappings can fail when it has moved some.
                self.pages[to].used = PAGE as u32;
            }
        }
        has_moved
    }

    /// Moves released pages to the first of `pages`, and returns those that got none.
    fn move_released(&mut self, mut pages: Range<usize>) -> Range<usize> {
        // Before Linux 6.17, one call moves pages from only one mapping.
        let mut batch = usize::MAX;
        while !pages.is_empty()
            && self.moved < MOST_MOVED
            && let Some(run) = self.released.last_mut()
        {
            let count = run.len().min(pages.len()).min(batch).min(MOST_MOVED - self.moved);
            let from = run.start..run.start + count;
            // SAFETY: both runs are mapped, and neither is committed yet.
            if unsafe { self.move_pages(from.clone(), pages.start) } {
                for page in pages.by_ref().take(count) {
                    self.replace(page, Page { is_moved: true, ..self.pages[page] });
                }
            } else if count > 1 {
                batch = 1;
                continue;
            } else {
                self.unmap(from.clone());
            }
            let rest = self.released.pop().map(|run| from.end..run.end);
            self.released.extend(rest.filter(|rest| !rest.is_empty()));
        }
        pages
    }

    /// Moves a block's bytes to a successor, by whole pages where they line up.
    ///
    /// # Safety
    /// Both must be committed, apart and unused by anything else. The whole pages in `from` may be
    /// left unmapped, and must be released next.
    pub(super) unsafe fn transfer(&mut self, from: Range<u64>, to: u64) {
        let target = |address: u64| to + (address - from.start);
        let mut address = from.start;
        while address < from.end {
            let len = (PAGE - address % PAGE).min(from.end - address);
            let (source, destination) = (self.index(address), self.index(target(address)));
            let lines_up = len == PAGE && target(address).is_multiple_of(PAGE);
            // SAFETY: passed on to the caller.
            unsafe {
                if !(lines_up && self.move_pages(source..source + 1, destination)) {
                    os::pointer::<u8>(target(address))
                        .copy_from_nonoverlapping(os::pointer(address), len as usize);
                }
            }
            address += len;
        }
    }
}

/// The pages that lie wholly in `bytes`.
pub(super) fn whole_pages(bytes: &Range<u64>) -> Range<u64> {
    let start = bytes.start.next_multiple_of(PAGE);
    start..(bytes.end / PAGE * PAGE).max(start)
}

// SAFETY: nothing is required, as the place is not `Host`.
unsafe impl Backing for Memory {
    type Place = Self;

    fn reserve(&mut self, _limit: Option<u64>) -> Result<Geometry, BackingError> {
        Ok(Geometry::new(Paging::InPlace, self.addresses(), PAGE, GRAIN))
    }

    fn commit(&mut self, pages: Range<u64>) -> Result<(), BackingError> {
        let pages = self.within(&pages);
        let more = pages.end.saturating_sub(self.pages.len());
        self.pages.try_reserve(more).map_err(|_| BackingError::exhausted("commit", 0))?;
        self.pages.resize(self.pages.len() + more, Page::default());

        let overlaps = |run: &Range<usize>| run.start < pages.end && pages.start < run.end;
        if !self.fresh.takes_idle_pages() || self.released.iter().any(overlaps) {
            self.settle();
        }
        if self.map(pages.clone()).is_err() {
            // The released pages still count under the limits of the process.
            self.settle();
            self.map(pages.clone())?;
        }
        let new = self.move_released(pages);
        self.missed += new.len() as u64 * PAGE;
        self.choose_sizes(new);
        Ok(())
    }

    fn release(&mut self, pages: Range<u64>) -> Result<(), BackingError> {
        let pages = self.within(&pages);
        // A block that has moved leaves pages behind that are no longer mapped.
        let is_whole = self.pages[pages.clone()].iter().all(|page| page.is_mapped);
        if !is_whole || self.released.push(pages.clone()).is_err() {
            self.unmap(pages);
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.unmap(0..self.pages.len());
        // SAFETY: we mapped it, and it holds nothing.
        let _ = unsafe { os::unmap(&self.marker) };
    }
}
