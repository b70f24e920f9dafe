//! The resident pages that large blocks were lent, until they are seen written.

use alloc::vec::Vec;
use core::ops::Range;

use super::policy::{Class, Habits};
use super::probe::{self, Mark, Probe};
use crate::os::memory::len;
use crate::os::small_page;

/// A stretch of a block in which the kernel can take back each page that is not written.
#[derive(Clone, Debug)]
pub(super) struct Revocable {
    pub(super) block: u64,
    pub(super) pages: Range<u64>,
    pub(super) class: Class,
    pub(super) mark: Mark,
    /// It is made revocable outside the pool's lock, and is left alone until then.
    pub(super) is_ready: bool,
    /// One bit for each mark. With fewer marks, half-filled blocks would pass for filled.
    unwritten: u32,
    audits: u32,
}

impl Revocable {
    pub(super) const MARKS: u64 = 32;

    pub(super) fn new(block: u64, pages: Range<u64>, class: Class, mark: Mark) -> Self {
        Self { block, pages, class, mark, is_ready: false, unwritten: u32::MAX, audits: 0 }
    }

    pub(super) fn place(&self, mark: u64) -> u64 {
        let pages = len(&self.pages) / small_page();
        let [start, end] = [mark, mark + 1].map(|it| pages * it / Self::MARKS * small_page());
        probe::place_in(probe::page_in(self.pages.start + start, end - start), self.block)
    }

    pub(super) fn unwritten_bytes(&self) -> u64 {
        len(&self.pages) * u64::from(self.unwritten.count_ones()) / Self::MARKS
    }

    pub(super) fn is_mostly_unwritten(&self) -> bool {
        self.unwritten.count_ones() >= 16
    }

    /// The program has had time to fill it.
    pub(super) fn is_stale(&self) -> bool {
        self.audits > 2 && self.is_mostly_unwritten()
    }

    pub(super) fn look(&mut self) {
        self.look_until(Self::MARKS);
    }

    /// Stops at this many marks that are still there.
    fn look_until(&mut self, mut misses: u64) {
        for mark in 0..Self::MARKS {
            if misses > 0 && self.unwritten >> mark & 1 == 1 {
                let is_written = self.mark.is_overwritten(self.place(mark));
                self.unwritten &= !(u32::from(is_written) << mark);
                misses -= u64::from(!is_written);
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Loans {
    probes: Vec<(Probe, Class)>,
    revocable: Vec<Revocable>,
    pub(super) trusted_bytes: u64,
    pub(super) revocable_bytes: u64,
    /// Whether there is a probe that no audit has looked at.
    pub(super) has_news: bool,
}

impl Loans {
    pub(super) const NONE: Self = Self {
        probes: Vec::new(),
        revocable: Vec::new(),
        trusted_bytes: 0,
        revocable_bytes: 0,
        has_news: false,
    };

    /// Makes room for one more revocable loan and this many probes.
    pub(super) fn reserve(&mut self, probes: u64) -> bool {
        self.probes.try_reserve(probes as usize).is_ok() && self.revocable.try_reserve(1).is_ok()
    }

    /// Each free looks through them all.
    pub(super) fn is_full(&self) -> bool {
        self.revocable.len() >= 512
    }

    pub(super) fn trust(&mut self, probe: Probe, class: Class) {
        if self.probes.len() < self.probes.capacity() {
            self.probes.push((probe, class));
            self.trusted_bytes += probe.bytes();
            self.has_news = true;
        }
    }

    pub(super) fn lend(&mut self, loan: Revocable) {
        self.revocable_bytes += loan.unwritten_bytes();
        self.revocable.push(loan);
    }

    pub(super) fn mark_ready(&mut self, start: u64) {
        if let Some(loan) = self.revocable.iter_mut().rfind(|loan| loan.pages.start == start) {
            loan.is_ready = true;
        }
    }

    /// What the blocks of a class have on trust, and the part that an audit found unwritten.
    pub(super) fn trusted_to(&self, class: Class) -> [u64; 2] {
        let probes = self.probes.iter().filter(|(_, its)| *its == class);
        probes.fold([0; 2], |[all, stale], (probe, _)| {
            [all + probe.bytes(), stale + u64::from(probe.is_stale()) * probe.bytes()]
        })
    }

    /// Strikes off what has been written.
    pub(super) fn audit(&mut self, habits: &mut Habits) {
        let before = self.trusted_bytes;
        self.probes.retain_mut(|(probe, _)| {
            let is_written = probe.audit();
            self.trusted_bytes -= u64::from(is_written) * probe.bytes();
            !is_written
        });
        habits.count_written(before - self.trusted_bytes);
        self.revocable.retain_mut(|loan| {
            loan.audits += u32::from(loan.is_ready);
            if probe::is_due(loan.audits) && loan.is_ready {
                // An audit may come before the program has begun to fill the block.
                loan.look_until(if loan.unwritten == u32::MAX { 1 } else { 4 });
            }
            if loan.unwritten == 0 {
                habits.note_filled(loan.class, len(&loan.pages));
            }
            loan.unwritten != 0
        });
        self.revocable_bytes = self.revocable.iter().map(Revocable::unwritten_bytes).sum();
        self.has_news = false;
    }

    /// Forgets the probes in pages that a block gives up.
    pub(super) fn end_trust(&mut self, pages: &Range<u64>) {
        self.probes.retain(|(probe, _)| {
            let ends = pages.contains(&probe.at);
            self.trusted_bytes -= u64::from(ends) * probe.bytes();
            !ends
        });
    }

    /// Has the probes in `pages` follow their bytes to `to`.
    pub(super) fn follow(&mut self, pages: &Range<u64>, to: u64) {
        for (probe, _) in self.probes.iter_mut().filter(|(probe, _)| pages.contains(&probe.at)) {
            probe.at = probe.at - pages.start + to;
        }
    }

    /// Takes out the oldest revocable loan that passes `test`.
    pub(super) fn remove(&mut self, test: impl Fn(&Revocable) -> bool) -> Option<Revocable> {
        let loan = self.revocable.remove(self.revocable.iter().position(test)?);
        self.revocable_bytes -= loan.unwritten_bytes();
        Some(loan)
    }
}
