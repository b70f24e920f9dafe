//! Which of its three ranges of addresses a large block goes to.
//!
//! Lending to a block that stays half empty is wasted work, and takes pages from blocks that would
//! fill them. So such a block is treated as glibc would treat it, and costs what it would there.

use core::ops::Range;

use tenure_core::{Block, GIB};

use super::memory::Memory;
use super::policy::{Class, Habit};
use super::table::pages_of;
use super::{GIANT, HostPool, Refusal};
use crate::os::memory::{self as system, len};
use crate::os::small_page;

/// Each can be a mapping, of which a process has 65,530.
const MOST_APART: u64 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// It is lent idle and huge pages, on the account's terms.
    Recycled,
    /// As in glibc's heap: it gets whatever pages earlier blocks left in its place, and no others.
    Plain,
    /// It has a mapping to itself.
    Apart,
}

/// What the pool knows of the thresholds that glibc would have come to.
#[derive(Debug)]
pub(super) struct Glibc {
    /// It maps a block only if that is larger than any that it has unmapped.
    largest_unmapped: u64,
    /// Where the top of its heap would be, among the plain blocks.
    top: u64,
}

impl Glibc {
    pub(super) const NEW: Self = Self { largest_unmapped: 0, top: 0 };

    pub(super) fn would_map(&self, size: u64) -> bool {
        size >= GIANT || size > self.largest_unmapped
    }

    pub(super) fn note_free(&mut self, size: u64) {
        if size < GIANT {
            self.largest_unmapped = self.largest_unmapped.max(size.next_multiple_of(small_page()));
        }
    }
}

impl HostPool<'_> {
    pub(super) fn home_for(&self, class: Class, size: u64, is_zeroed: bool) -> Home {
        let is_doubted = match self.habits.of(class) {
            Habit::Filled => false,
            Habit::Sparse => true,
            Habit::Unknown if is_zeroed && size > self.account.most_trusted() => true,
            // The pool has a record for each of its pages, touched or not.
            Habit::Unknown => self.table.sums.untouched.saturating_add(size) > 8 * GIB,
        };
        if !is_doubted {
            Home::Recycled
        } else if !is_zeroed && !self.glibc.would_map(size) {
            Home::Plain
        } else if self.table.sums.apart_blocks < MOST_APART {
            Home::Apart
        } else {
            Home::Recycled
        }
    }

    /// The pages around `address`, which must not be in a block that is apart.
    pub(super) fn memory_at(&mut self, address: u64) -> &mut Memory {
        if address < self.plain.start { &mut self.memory } else { &mut self.plain }
    }

    pub(super) fn map(&mut self, pages: &Range<u64>, home: Home) -> bool {
        if home == Home::Apart {
            self.memory.calls += 1;
            system::map(pages)
        } else {
            self.memory_at(pages.start).map(pages)
        }
    }

    /// Maps a block that was just placed, or takes it back.
    pub(super) fn mapped(&mut self, block: Option<Block>, home: Home) -> Result<Block, Refusal> {
        let block = block.ok_or(Refusal::Unable)?;
        if self.map(&pages_of(&block), home) {
            return Ok(block);
        }
        self.table.placer(home).free(block);
        Err(Refusal::Unable)
    }

    /// Gives a plain block these mapped pages, and says whether all of them are new.
    pub(super) fn occupy_plainly(&mut self, pages: &Range<u64>) -> bool {
        let missed = len(pages) - self.plain.occupy(pages);
        self.glibc.top = self.glibc.top.max(pages.end);
        self.retention.count_missed(missed);
        self.note_growth(missed);
        missed == len(pages)
    }

    /// Gives a block's addresses back. glibc trims its heap when twice its threshold is free at the top.
    pub(super) fn unplace(&mut self, block: Block, home: Home) {
        let gap = self.table.placer(home).free(block).gap;
        let top = gap.start..self.glibc.top;
        let is_due =
            gap.end >= top.end && len(&top) > 2 * self.glibc.largest_unmapped + super::LARGE as u64;
        if home == Home::Plain && is_due {
            self.plain.release(&top);
            self.glibc.top = top.start;
        }
    }
}
