//! The pages that the pool recycles: 2 MiB each, mapped as they are needed. It decides nothing.
//!
//! A page is *vacant* while no block touches it, and *spare* if it is also nearly all idle.

mod idle;
mod moves;
mod page_set;
mod release;

use alloc::vec::Vec;
use core::ops::Range;

pub(crate) use idle::{Idle, SmallPages};
use page_set::PageSet;

use crate::os::memory::{self as system, len};
use crate::os::{PAGE, small_page};

/// Linux allows a process 65,530 mappings by default, and the program needs its share.
const MOST_SEAMS: usize = 16_384;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Size {
    #[default]
    Unmapped,
    Small,
    /// The program has asked for a huge page here, and may not have got one.
    Advised,
    /// Wholly resident, or will be at the first touch.
    Huge,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Page {
    pub(crate) idle: Idle,
    /// Those that the program may have altered.
    altered: SmallPages,
    occupied: u32,
    pub(crate) size: Size,
    /// How many pages it has been moved by. Neighbours that moved alike share a mapping.
    shift: i32,
    /// It was split to have its writes watched, and would be again.
    pub(crate) stays_small: bool,
}

impl Page {
    pub(crate) fn is_vacant(&self) -> bool {
        self.occupied == 0
    }

    pub(crate) fn is_spare(&self) -> bool {
        self.is_vacant() && self.idle.bytes() >= PAGE / 8 * 7
    }

    fn mapping(&self) -> (Size, i32) {
        (self.size, self.shift)
    }
}

/// The parts of `range` in each page.
pub(crate) fn parts(range: &Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> + use<> {
    let Range { start, end } = *range;
    let pages = if start < end { start / PAGE..end.div_ceil(PAGE) } else { 0..0 };
    pages.map(move |page| start.max(page * PAGE)..end.min((page + 1) * PAGE))
}

/// The page that `address` is in.
pub(crate) fn page_at(address: u64) -> Range<u64> {
    address / PAGE * PAGE..(address / PAGE + 1) * PAGE
}

/// The small pages that lie wholly in `bytes`.
#[inline(always)]
pub(crate) fn pages_inside(bytes: &Range<u64>) -> Range<u64> {
    let start = bytes.start.next_multiple_of(small_page());
    start..(bytes.end / small_page() * small_page()).max(start)
}

#[derive(Debug)]
pub(crate) struct Memory {
    pub(crate) start: u64,
    pages: Vec<Page>,
    spare: PageSet,
    /// The pages with idle memory, by whether they are vacant.
    with_idle: [PageSet; 2],
    /// The bytes of that memory.
    idle: [u64; 2],
    /// The places where one mapping ends and another may begin.
    seams: usize,
    first_shift: i32,
    pub(crate) calls: u64,
    pub(crate) moves: u64,
}

impl Memory {
    pub(crate) const NEW: Self = Self {
        start: 0,
        pages: Vec::new(),
        spare: PageSet::EMPTY,
        with_idle: [PageSet::EMPTY; 2],
        idle: [0; 2],
        seams: 0,
        first_shift: 0,
        calls: 0,
        moves: 0,
    };

    pub(crate) fn idle(&self) -> u64 {
        self.idle[0] + self.idle[1]
    }

    pub(crate) fn idle_in_vacant_pages(&self) -> u64 {
        self.idle[1]
    }

    pub(crate) fn idle_in(&self, range: &Range<u64>) -> u64 {
        parts(range).filter_map(|part| Some(self.get(part.start)?.idle.bytes_in(&part))).sum()
    }

    /// A vacant page with as much idle memory as any, or nearly.
    pub(crate) fn warmest_page(&self) -> Option<u64> {
        let [spare, other] = [&self.spare, &self.with_idle[1]].map(|it| it.last_below(usize::MAX));
        spare.or(other).map(|index| self.span(index..index).start)
    }

    /// Whether the pool must not cause any more mappings.
    pub(crate) fn is_crowded(&self) -> bool {
        self.seams >= MOST_SEAMS
    }

    pub(crate) fn is_mapped(&self, address: u64) -> bool {
        self.get(address).is_some_and(|page| page.size != Size::Unmapped)
    }

    fn get(&self, address: u64) -> Option<&Page> {
        self.pages.get((address.checked_sub(self.start)? / PAGE) as usize)
    }

    pub(crate) fn page(&self, address: u64) -> &Page {
        &self.pages[self.index(address)]
    }

    pub(crate) fn altered(&mut self, address: u64) -> &mut SmallPages {
        let index = self.index(address);
        &mut self.pages[index].altered
    }

    /// The kernel joins no new mapping to one that was inherited.
    pub(crate) fn enter_child(&mut self) {
        self.first_shift = self.first_shift.wrapping_add(1 << 20);
    }

    fn index(&self, address: u64) -> usize {
        ((address - self.start) / PAGE) as usize
    }

    fn span(&self, pages: Range<usize>) -> Range<u64> {
        self.start + pages.start as u64 * PAGE..self.start + pages.end as u64 * PAGE
    }

    fn touched_by(&self, range: &Range<u64>) -> Range<usize> {
        self.index(range.start)..self.index(range.end.next_multiple_of(PAGE))
    }

    /// The first run in `pages` whose members all pass `test`.
    fn first_run(&self, pages: Range<usize>, test: impl Fn(&Page) -> bool) -> Option<Range<usize>> {
        let start = pages.clone().find(|&page| test(&self.pages[page]))?;
        let end = (start..pages.end).find(|&page| !test(&self.pages[page]));
        Some(start..end.unwrap_or(pages.end))
    }

    /// Every change of a page goes through here, which keeps the sums and sets in step.
    fn edit<R>(&mut self, index: usize, change: impl FnOnce(&mut Page) -> R) -> R {
        let page = &mut self.pages[index];
        self.idle[usize::from(page.is_vacant())] -= page.idle.bytes();
        let before = page.mapping();
        let result = change(page);
        let (after, idle, is_vacant) = (page.mapping(), page.idle.bytes(), page.is_vacant());
        self.idle[usize::from(is_vacant)] += idle;
        self.spare.set(index, page.is_spare());
        self.with_idle[0].set(index, idle > 0 && !is_vacant);
        self.with_idle[1].set(index, idle > 0 && is_vacant);
        if before != after {
            for neighbour in [index.wrapping_sub(1), index + 1] {
                let theirs = self.pages.get(neighbour).map(Page::mapping).unwrap_or_default();
                self.seams += usize::from(theirs != after);
                self.seams -= usize::from(theirs != before);
            }
        }
        result
    }

    /// Maps the pages that `range` touches. After a failure nothing more is mapped than before.
    pub(crate) fn map(&mut self, range: &Range<u64>) -> bool {
        let all = self.touched_by(range);
        let (more, [some, vacant]) =
            (all.end.saturating_sub(self.pages.len()), &mut self.with_idle);
        if more > 0 {
            let has_room = [&mut self.spare, some, vacant].map(|set| set.reserve(all.end));
            if has_room.contains(&false) || self.pages.try_reserve(more).is_err() {
                return false;
            }
            self.pages.resize(all.end, Page::default());
        }
        let mut rest = all.clone();
        while let Some(run) = self.first_run(rest.clone(), |page| page.size == Size::Unmapped) {
            rest.start = run.end;
            self.calls += 1;
            if !system::map(&self.span(run.clone())) {
                self.unmap_unused(all.start..run.start);
                return false;
            }
            let new = Page { size: Size::Small, shift: self.first_shift, ..Page::default() };
            run.for_each(|index| self.edit(index, |page| *page = new));
        }
        true
    }

    /// Notes that a block has these pages, and returns how many of their bytes were idle.
    pub(crate) fn occupy(&mut self, range: &Range<u64>) -> u64 {
        let occupy = |part: Range<u64>| {
            self.edit(self.index(part.start), |page| {
                page.occupied += len(&part) as u32;
                page.idle.remove(&part)
            })
        };
        parts(range).map(occupy).sum()
    }

    /// Notes that a block has left these pages, which are idle now.
    pub(crate) fn vacate(&mut self, range: &Range<u64>) {
        for part in parts(range) {
            self.edit(self.index(part.start), |page| {
                page.occupied -= len(&part) as u32;
                page.idle.add(&part);
            });
        }
    }

    /// Occupies a vacant page for a caller that keeps its own record of what is idle in it.
    pub(crate) fn lease(&mut self, page: u64) -> Idle {
        let idle = self.page(page).idle;
        self.occupy(&page_at(page));
        idle
    }

    pub(crate) fn end_lease(&mut self, page: u64, idle: Idle) {
        let index = self.index(page);
        self.edit(index, |page| (page.occupied, page.idle) = (0, idle));
        self.unmap_unused(index..index + 1);
    }

    /// Swaps a vacant page for a new huge one, which counts as idle. That is ten times cheaper than
    /// having the kernel collapse it.
    pub(crate) fn enlarge(&mut self, address: u64) -> bool {
        let (index, whole) = (self.index(address), page_at(address));
        assert!(self.pages[index].is_vacant());
        self.calls += 1;
        // SAFETY: the page is ours, and no block has any of it.
        if self.pages[index].idle.bytes() > 0 && !unsafe { system::map_again(&whole) } {
            return false;
        }
        system::advise_huge(&whole, true);
        let shift = self.first_shift;
        self.edit(index, |page| {
            *page = Page { size: Size::Huge, shift, ..Page::default() };
            page.idle.add(&whole);
        });
        true
    }

    /// Follows the program's wish for huge pages, where they lie wholly in `range`.
    pub(crate) fn advise_huge(&mut self, range: &Range<u64>) {
        let start = range.start.next_multiple_of(PAGE).max(self.start);
        let mut rest = self.index(start)..self.index(range.end.max(start)).min(self.pages.len());
        let is_in_one_block = |page: &Page| u64::from(page.occupied) == PAGE;
        while !self.is_crowded()
            && let Some(run) =
                self.first_run(rest.clone(), |it| it.size == Size::Small && is_in_one_block(it))
        {
            rest.start = run.end;
            system::advise_huge(&self.span(run.clone()), true);
            run.for_each(|index| self.edit(index, |page| page.size = Size::Advised));
        }
    }

    /// Stops the kernel from filling a page's holes to make it huge again.
    pub(crate) fn keep_small(&mut self, address: u64, for_good: bool) {
        if matches!(self.page(address).size, Size::Advised | Size::Huge) {
            system::advise_huge(&page_at(address), false);
            self.edit(self.index(address), |page| page.size = Size::Small);
        }
        let index = self.index(address);
        self.pages[index].stays_small |= for_good;
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut rest = 0..self.pages.len();
        while let Some(run) = self.first_run(rest.clone(), |page| page.size != Size::Unmapped) {
            rest.start = run.end;
            // SAFETY: we mapped these pages, and blocks do not outlive their pool.
            unsafe { system::unmap(&self.span(run)) };
        }
    }
}
