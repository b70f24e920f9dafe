//! The pool's addresses, and what any thread may learn of them without a lock.
//!
//! The addresses are not reserved, since a reservation would count under `ulimit -v`. They lie far
//! below the kernel's own choices instead, and no mapping that is there is ever replaced. The lower
//! half is for pages that blocks share, and the upper for blocks that have a mapping to themselves.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::memory::parts;
use crate::os::memory::{self as system, len};
use crate::os::{self, PAGE, pointer};

const MOST_ADDRESSES: u64 = 1 << 40;
/// A word for each page of the lower half.
const TABLE: u64 = MOST_ADDRESSES / 2 / PAGE * 4;

/// A page's word. Above its lowest byte is the span that the program has lately altered, in units of
/// 4 KiB.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    const UNIT: u64 = 4096;
    /// 0, or one more than the number of the shard that has the page.
    const OWNER: u32 = 0x7f;
    /// The pool has a record of earlier alterations.
    const HAS_OLDER: u32 = 0x80;

    fn altered(self, page: u64) -> Range<u64> {
        let at = |unit: u32| page / PAGE * PAGE + u64::from(unit & 0xfff) * Self::UNIT;
        at(self.0 >> 8)..at(self.0 >> 20)
    }

    fn with_altered(self, span: &Range<u64>) -> u32 {
        let first = span.start % PAGE / Self::UNIT;
        let end = (span.start % PAGE + len(span)).div_ceil(Self::UNIT);
        self.0 & 0xff | if span.is_empty() { 0 } else { (first << 8 | end << 20) as u32 }
    }
}

#[derive(Debug)]
pub(crate) struct Directory {
    /// The table lies just before this, and tells other pools that the addresses are taken.
    table: AtomicU64,
    start: AtomicU64,
    len: AtomicU64,
}

impl Directory {
    pub(crate) const fn new() -> Self {
        Self { table: AtomicU64::new(0), start: AtomicU64::new(0), len: AtomicU64::new(0) }
    }

    /// Picks the addresses: 1 TiB on most machines, and a quarter of all where there are few.
    pub(super) fn open(&self) -> Option<[Range<u64>; 3]> {
        let next = system::next_mapping()?;
        let span = (next.next_power_of_two() / 4).min(MOST_ADDRESSES);
        let slots = 1..(next / span).saturating_sub(2).max(2);
        let table = (slots.rev().take(64).map(|slot| slot * span))
            .find(|&table| span >= 64 * PAGE && system::map(&(table..table + TABLE)))?;
        let start = table + PAGE + next % (span / 16) / PAGE * PAGE;
        let half = (table + span - start) / 2 / PAGE * PAGE;
        self.table.store(table, Relaxed);
        self.start.store(start, Relaxed);
        self.len.store(2 * half, Release);
        // A page is left out after each, so that no block ends where one of another kind begins.
        let [plain, apart] = [start + half / 4 * 3 / PAGE * PAGE, start + half];
        Some([start..plain - PAGE, plain..apart - PAGE, apart..apart + half])
    }

    pub(crate) fn is_open(&self) -> bool {
        self.len.load(Relaxed) > 0
    }

    /// `false` means that `address` is certainly not the pool's.
    #[inline(always)]
    pub(crate) fn covers(&self, address: u64) -> bool {
        let len = self.len.load(Acquire);
        address.wrapping_sub(self.start.load(Relaxed)) < len
    }

    #[inline(always)]
    pub(crate) fn lower_half(&self) -> Range<u64> {
        let (len, start) = (self.len.load(Acquire), self.start.load(Relaxed));
        start..start + len / 2
    }

    #[inline(always)]
    fn word(&self, address: u64) -> Option<&AtomicU32> {
        let lower = self.lower_half();
        lower.contains(&address).then(|| {
            let at = self.table.load(Relaxed) + (address - lower.start) / PAGE * 4;
            // SAFETY: the table has a word for each page, and is mapped until `self` is dropped.
            unsafe { AtomicU32::from_ptr(pointer(at)) }
        })
    }

    #[inline(always)]
    pub(crate) fn shard_of(&self, address: u64) -> Option<usize> {
        ((self.word(address)?.load(Relaxed) & Word::OWNER) as usize).checked_sub(1)
    }

    pub(super) fn set_shard(&self, page: u64, shard: Option<usize>) {
        let owner = shard.map_or(0, |shard| shard as u32 + 1);
        self.update(page, |word| word.0 & !Word::OWNER | owner);
    }

    fn update(&self, page: u64, change: impl Fn(Word) -> u32) {
        if let Some(word) = self.word(page) {
            let _ = word.try_update(Relaxed, Relaxed, |old| {
                Some(change(Word(old))).filter(|&new| new != old)
            });
        }
    }

    /// Notes that the program is changing something about these pages other than their bytes. A
    /// signal handler may call it.
    pub(crate) fn note_altered(&self, range: &Range<u64>) {
        let lower = self.lower_half();
        let end = range.end.min(lower.end).next_multiple_of(os::small_page());
        for part in
            parts(&(range.start.max(lower.start) / os::small_page() * os::small_page()..end))
        {
            self.update(part.start, |word| match word.altered(part.start) {
                old if old.is_empty() => word.with_altered(&part),
                old => word.with_altered(&(old.start.min(part.start)..old.end.max(part.end))),
            });
        }
    }

    /// `false` means that the program is not known to have altered `part`, within the page in which that starts.
    #[inline]
    pub(crate) fn may_be_altered(&self, part: &Range<u64>) -> bool {
        let word = self.word(part.start).map_or(0, |word| word.load(Relaxed));
        let news = Word(word).altered(part.start);
        word & Word::HAS_OLDER != 0 || news.start < part.end && part.start < news.end
    }

    /// The span of a page that was altered since the last call. The pool keeps the record from now on.
    pub(super) fn take_news(&self, page: u64) -> Range<u64> {
        let take = |word| Some(word & Word::OWNER | Word::HAS_OLDER);
        let old = self.word(page).and_then(|word| word.try_update(Relaxed, Relaxed, take).ok());
        Word(old.unwrap_or(0)).altered(page)
    }

    pub(super) fn note_unaltered(&self, page: u64) {
        self.update(page, |word| word.0 & !Word::HAS_OLDER);
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if self.is_open() {
            let table = *self.table.get_mut();
            // SAFETY: we mapped it, and whoever used it borrowed `self`.
            unsafe { system::unmap(&(table..table + TABLE)) };
        }
    }
}
