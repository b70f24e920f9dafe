//! One page that a shard has leased.
//!
//! glibc never gives back a gap between live blocks, so a block that fills such a gap costs no more
//! here than there. It does trim the top of its heap. A chunk therefore has a *top* that moves as
//! that one would, and only the idle pages above it are lent on trust.

use core::ops::Range;

use tenure_core::KIB;

use super::Tally;
use crate::os::memory::len;
use crate::os::{PAGE, small_page};
use crate::pool::memory::{Idle, page_at};
use crate::pool::probe::{self, MARK_BYTES, Mark, Probe};

/// What glibc leaves when it trims.
const PAD: u64 = 128 * KIB;
/// No stride is shorter than a page over this.
const SLOTS: usize = 16;

#[derive(Debug)]
pub(crate) struct Chunk {
    pub(crate) idle: Idle,
    top: u64,
    /// At most this much of what is occupied or idle has no memory.
    pub(crate) untouched: u64,
    occupied: u64,
    /// One bit for each of `probes` that is in use. A probe stays with its page, not its block.
    lent: u16,
    probes: [Probe; SLOTS],
}

impl Chunk {
    pub(super) fn new(page: u64, idle: Idle) -> Self {
        let probes = [Probe::new(page, Mark::Zeros, PAGE); SLOTS];
        Self { idle, top: page, untouched: 0, occupied: 0, lent: 0, probes }
    }

    #[inline(always)]
    pub(crate) fn above_top(&self, pages: &Range<u64>) -> Range<u64> {
        pages.start.max(self.top)..pages.end
    }

    /// # Safety
    /// The `pages` must be those of the block at `bytes`, and not yet the program's.
    pub(super) unsafe fn lend(
        &mut self,
        pages: &Range<u64>,
        bytes: &Range<u64>,
        mark: Mark,
        stride: u64,
        tally: &mut Tally,
    ) {
        for page in probe::sampled(pages, stride) {
            if self.idle.bytes_in(&(page..page + small_page())) > 0 {
                let at = probe::place_in(page, bytes.start).min(bytes.end - MARK_BYTES);
                let slot = (at % PAGE / (PAGE / SLOTS as u64)) as usize;
                self.strike_off(tally, |index, _| index == slot);
                // SAFETY: that is inside the block.
                unsafe { mark.plant(at) };
                self.probes[slot] = Probe::new(at, mark, stride);
                self.lent |= 1 << slot;
                tally.trusted += stride;
            }
        }
    }

    #[inline(always)]
    fn strike_off(&mut self, tally: &mut Tally, mut test: impl FnMut(usize, &mut Probe) -> bool) {
        let mut rest = self.lent;
        while rest != 0 {
            let slot = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            if test(slot, &mut self.probes[slot]) {
                self.lent &= !(1 << slot);
                tally.trusted -= self.probes[slot].bytes();
            }
        }
    }

    /// Strikes off the probes whose pages have been written.
    pub(crate) fn audit(&mut self, tally: &mut Tally) {
        self.strike_off(tally, |_, probe| probe.audit());
    }

    #[inline(always)]
    pub(super) fn occupy(&mut self, pages: &Range<u64>, tally: &mut Tally) {
        let idle = self.idle.remove(pages);
        self.top = self.top.max(pages.end);
        self.occupied += len(pages);
        self.untouched += len(pages) - idle;
        tally.occupied += len(pages);
        tally.untouched += len(pages) - idle;
        tally.missed += len(pages) - idle;
        tally.idle -= idle;
    }

    #[inline(always)]
    pub(super) fn vacate(&mut self, pages: &Range<u64>, tally: &mut Tally) {
        self.idle.add(pages);
        self.occupied -= len(pages);
        tally.occupied -= len(pages);
        tally.idle += len(pages);
    }

    /// The chunk is free from `end` on.
    #[inline(always)]
    pub(super) fn lower_top(&mut self, end: u64, has_pad: bool, tally: &mut Tally) {
        let top = end.next_multiple_of(small_page()) + u64::from(has_pad) * PAD;
        if top < self.top {
            self.top = top;
            self.strike_off(tally, |_, probe| probe.at >= top);
        }
    }

    /// Notes how much of it the kernel says is resident.
    pub(crate) fn note_resident(&mut self, bytes: u64, tally: &mut Tally) {
        self.set_untouched((self.occupied + self.idle.bytes()).saturating_sub(bytes), tally);
    }

    fn set_untouched(&mut self, bytes: u64, tally: &mut Tally) {
        tally.untouched = tally.untouched - self.untouched + bytes;
        self.untouched = bytes;
    }

    /// Takes out the first idle run of `range`, whose memory the caller must then give back.
    pub(crate) fn take_idle(
        &mut self,
        range: &Range<u64>,
        only_old: bool,
        tally: &mut Tally,
    ) -> Option<Range<u64>> {
        debug_assert!(range.end <= page_at(range.start).end);
        let run = self.idle.first_run(range, only_old)?;
        tally.idle -= self.idle.remove(&run);
        self.set_untouched(self.untouched.min(self.occupied + self.idle.bytes()), tally);
        self.strike_off(tally, |_, probe| run.contains(&probe.at));
        Some(run)
    }
}
