//! What is resident in the mapped pages: small or huge pages, fresh zeros, and holes.

use core::ops::Range;

use super::{Memory, PAGE, Page};
use crate::os;

/// A few numbers below `count`, in steps of the golden ratio, which no program's stride matches.
fn samples(count: u64) -> impl Iterator<Item = u64> {
    (1..=12u64).map(move |sample| {
        let fraction = sample.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((u128::from(count) * u128::from(fraction)) >> 64) as u64
    })
}

/// Whether most of a block that began as zeros was written. Pages that were only read look touched.
///
/// # Safety
/// The bytes must be readable, and no other thread may be using them.
pub(in crate::pool) unsafe fn is_mostly_written(bytes: &Range<u64>) -> bool {
    const PIECE: u64 = 4096;
    static ZEROS: [u8; PIECE as usize] = [0; PIECE as usize];
    let balance: i32 = samples((bytes.end - bytes.start) / PIECE)
        .map(|piece| {
            let start = os::pointer::<u8>(bytes.start + piece * PIECE);
            // SAFETY: both have that many bytes. C compares them, since some may be padding.
            let order = unsafe {
                libc::memcmp(
                    start.cast(),
                    ZEROS.as_ptr().cast(),
                    core::hint::black_box(ZEROS.len()),
                )
            };
            if order == 0 { -1 } else { 1 }
        })
        .sum();
    balance >= 0
}

impl Memory {
    /// Decides which new pages are huge.
    pub(super) fn choose_sizes(&mut self, pages: Range<usize>) {
        if pages.is_empty() {
            return;
        }
        for probe in self.credit.take_probes() {
            if self.pages[probe].is_mapped && !self.pages[probe].is_huge && self.is_dense(probe) {
                self.credit.count_dense();
            }
        }
        for page in pages.clone() {
            self.pages[page].is_huge = self.credit.grants_huge(self.fresh, page);
        }
        let mut rest = pages;
        while let Some(run) = self.first_run(rest.clone(), |page| page.is_huge) {
            rest.start = run.end;
            os::advise_huge(&self.span(run), true);
        }
    }

    fn is_dense(&self, page: usize) -> bool {
        self.resident_bytes(page) >= Some(PAGE / 8 * 7)
    }

    fn resident_bytes(&self, page: usize) -> Option<u64> {
        if self.may_probe { os::resident_bytes(self.one(page).start) } else { None }
    }

    /// Whether most of a block has been touched, judging by a few of its small pages. `None` if the
    /// kernel does not tell.
    pub(in crate::pool) fn is_mostly_touched(&self, bytes: &Range<u64>) -> Option<bool> {
        let pages = self.within(bytes);
        let (mut resident, mut seen) = (0, 0);
        for start in samples(pages.len() as u64).map(|offset| pages.start + offset as usize) {
            if let Some(page) = (start..pages.end).find(|&page| !self.pages[page].is_huge) {
                resident += self.resident_bytes(page)?;
                seen += PAGE;
            }
        }
        Some(2 * resident >= seen)
    }

    /// Swaps the whole pages of `bytes` that have been used for new ones.
    ///
    /// # Safety
    /// They must be committed, and nothing may need their bytes.
    pub(in crate::pool) unsafe fn renew(&mut self, bytes: &Range<u64>) {
        let mut pages = self.within(bytes);
        while let Some(run) = self.first_run(pages.clone(), |page| page.used > 0) {
            pages.start = run.end;
            // SAFETY: passed on to the caller.
            if unsafe { self.map_again(run.clone()) } {
                self.choose_sizes(run);
            }
        }
    }

    /// # Safety
    /// As for [`Self::renew`].
    unsafe fn map_again(&mut self, pages: Range<usize>) -> bool {
        self.calls += 1;
        // SAFETY: passed on to the caller.
        let is_new = unsafe { os::map_again(&self.span(pages.clone())) };
        if is_new {
            for page in pages.clone() {
                self.credit.count_release(self.pages[page].is_huge);
            }
            self.mark_new(pages);
        }
        is_new
    }

    /// Swaps small pages that have proved dense for huge ones. That is ten times cheaper than
    /// having the kernel collapse them, since their bytes need not be kept.
    ///
    /// # Safety
    /// Nothing may need the bytes of these pages.
    pub(in crate::pool) unsafe fn promote(&mut self, idle: &Range<u64>) {
        for index in self.within(idle) {
            let page = &mut self.pages[index];
            if page.is_huge || !page.is_mapped {
                continue;
            }
            // A page that stays sparse is looked at ever less often.
            page.idle_count = page.idle_count.wrapping_add(1);
            if page.idle_count.is_power_of_two()
                && self.is_dense(index)
                // SAFETY: passed on to the caller, and the page is mapped.
                && unsafe { self.map_again(index..index + 1) }
            {
                os::advise_huge(&self.one(index), true);
                self.pages[index].is_huge = true;
                self.credit.count_promotion();
            }
        }
    }

    /// Gives back the parts of a free stretch that share pages with live blocks, and returns their
    /// size.
    ///
    /// # Safety
    /// Nothing may need the bytes.
    pub(in crate::pool) unsafe fn punch(&mut self, free: Range<u64>) -> u64 {
        let small = os::small_page();
        let middle = free.start.next_multiple_of(PAGE).min(free.end);
        let ends = [free.start..middle, (free.end / PAGE * PAGE).max(middle)..free.end];
        let before = self.holes;
        for end in ends.into_iter().filter(|end| !end.is_empty()) {
            let index = self.index(end.start);
            let Some(&page) = self.pages.get(index).filter(|page| page.is_mapped) else { continue };
            let hole = end.start.next_multiple_of(small)..end.end / small * small;
            if hole.is_empty() {
                continue;
            }
            // Otherwise the kernel would fill the hole to make a huge page again.
            if page.holes == 0 {
                os::advise_huge(&self.one(index), false);
                self.credit.count_release(page.is_huge);
            }
            self.calls += 1;
            // SAFETY: passed on to the caller, and the page is mapped.
            unsafe { os::discard(&hole) };
            let holes = (u64::from(page.holes) + (hole.end - hole.start)).min(PAGE) as u32;
            self.replace(index, Page { is_huge: false, holes, ..page });
        }
        self.holes - before
    }
}
