//! Finds out whether a lent page has been written, by a mark that the program's data replaces.
//!
//! Only a sample of the pages is marked. Their places follow from their addresses, which are random,
//! so no program's stride matches them, and a block that is used over and over has the same ones.

use core::ops::Range;

use crate::os::{inspect, pointer, small_page};

/// Zeros prove nothing, so more of them are looked at.
const ZERO_WORDS: u64 = 8;
/// The room that a mark takes.
pub(super) const MARK_BYTES: u64 = 4 * ZERO_WORDS;
const CANARY: u32 = 0xa7c3_95e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Canary,
    /// For memory that must read as zeros.
    Zeros,
}

impl Mark {
    /// # Safety
    /// The bytes must be writable, aligned to 4, and not yet the program's.
    pub(super) unsafe fn plant(self, at: u64) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::Canary => pointer::<u32>(at).write(CANARY),
                Self::Zeros => pointer::<u8>(at).write_bytes(0, MARK_BYTES as usize),
            }
        }
    }

    pub(super) fn is_overwritten(self, at: u64) -> bool {
        match self {
            Self::Canary => inspect::differs(at, CANARY),
            Self::Zeros => (0..ZERO_WORDS).any(|word| inspect::differs(at + 4 * word, 0)),
        }
    }
}

/// A page in the `len` bytes at `start`, both of which are whole pages.
#[inline]
pub(super) fn page_in(start: u64, len: u64) -> u64 {
    let mixed = (start ^ start >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    start + ((u128::from(mixed) * u128::from(len / small_page())) >> 64) as u64 * small_page()
}

/// The pages of `range` that are sampled, one in each `stride` bytes on average.
#[inline]
pub(super) fn sampled(range: &Range<u64>, stride: u64) -> impl Iterator<Item = u64> + use<> {
    let (range, shift) = (range.clone(), stride.ilog2());
    (range.start >> shift..(range.end + stride - 1) >> shift)
        .map(move |window| page_in(window << shift, stride))
        .filter(move |page| range.contains(page))
}

/// Where in a page the mark of the block at `block` goes: where a loop over its pages would write.
#[inline]
pub(super) fn place_in(page: u64, block: u64) -> u64 {
    page + block % small_page()
}

/// A mark in a page that was lent on trust.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub(super) at: u64,
    mark: Mark,
    /// The logarithm of the bytes that it stands for.
    shift: u8,
    audits: u32,
}

impl Probe {
    pub(super) fn new(at: u64, mark: Mark, stride: u64) -> Self {
        Self { at, mark, shift: stride.ilog2() as u8, audits: 0 }
    }

    pub(super) fn bytes(&self) -> u64 {
        1 << self.shift
    }

    /// Whether an audit has found it unwritten.
    pub(super) fn is_stale(&self) -> bool {
        self.audits > 0
    }

    /// Says whether the page has been written. One that stays unwritten is looked at ever less.
    pub(super) fn audit(&mut self) -> bool {
        self.audits = self.audits.wrapping_add(1).max(1);
        is_due(self.audits) && self.mark.is_overwritten(self.at)
    }
}

pub(super) fn is_due(audits: u32) -> bool {
    audits.is_power_of_two() || audits.is_multiple_of(64)
}
