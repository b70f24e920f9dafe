//! The circular front, and the terms of what did not fit in it.
//!
//! A *position* counts bytes from the first lap on, so it never repeats. Giving out bytes up to
//! position `p` overwrites what lies before `p - size`.

use super::machine::Tally;
use super::sizing::Size;

/// A block outside the ring is kept while this many later steps go by.
const STEPS_KEPT: u64 = 2;

/// How long a block outside the ring keeps its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    /// Made before the ring was: until the ring has wrapped.
    FirstLap,
    /// It found no room in this step.
    Spilled(u64),
    /// It took its cycle past one block in this step.
    Pinned(u64),
}

/// A place in the ring that has not been taken yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) offset: u64,
    pub(crate) position: u128,
    /// Whatever starts before this position is lost when the place is taken.
    pub(crate) overwrites_before: u128,
    lap_start: u128,
    end: u64,
}

#[derive(Debug, Default)]
pub(super) struct Ring {
    lap_start: u128,
    pub(super) offset: u64,
    /// Where the open cycle's first block lies. Buffers may still point anywhere after it.
    cycle_start: Option<u128>,
    has_wrapped: bool,
    first_lap_is_over: bool,
    pub(super) step: u64,
    /// The step in which a cycle outgrew its block, if the ring is waiting to be replaced.
    trimmed_in: Option<u64>,
    first_lap: Tally,
    /// Spilled and pinned blocks, by their step modulo the length.
    recent: [(Tally, Tally); STEPS_KEPT as usize + 1],
}

impl Ring {
    /// `base` is the ring's address, since alignment is of real addresses.
    pub(super) fn find(&self, ring: u64, base: u64, size: u64, align: u64) -> Option<Place> {
        let place = |lap_start: u128, from: u64| {
            let offset = (base + from).next_multiple_of(align) - base;
            let (position, end) = (lap_start + u128::from(offset), offset + size);
            let overwrites_before = (lap_start + u128::from(end)).saturating_sub(ring.into());
            (end <= ring).then_some(Place { offset, position, overwrites_before, lap_start, end })
        };
        place(self.lap_start, self.offset)
            .or_else(|| place(self.lap_start + u128::from(ring), 0))
            .filter(|place| self.cycle_start.is_none_or(|start| start >= place.overwrites_before))
    }

    pub(super) fn take(&mut self, place: Place) {
        self.has_wrapped |= place.lap_start != self.lap_start;
        (self.lap_start, self.offset) = (place.lap_start, place.end);
        self.cycle_start.get_or_insert(place.position);
    }

    /// The bytes that may hold data.
    pub(super) fn used(&self, ring: u64) -> u64 {
        if self.lap_start > 0 { ring } else { self.offset }
    }

    pub(super) fn is_trimmed(&self) -> bool {
        self.trimmed_in.is_some()
    }

    pub(super) fn trim(&mut self) {
        self.trimmed_in.get_or_insert(self.step);
    }

    pub(super) fn tally(&mut self, term: Term) -> &mut Tally {
        let (spilled, pinned) = &mut self.recent[(self.step % (STEPS_KEPT + 1)) as usize];
        match term {
            Term::FirstLap => &mut self.first_lap,
            Term::Spilled(_) => spilled,
            Term::Pinned(_) => pinned,
        }
    }

    pub(super) fn spilled_and_pinned(&self) -> (Tally, Tally) {
        self.recent.iter().fold((self.first_lap, Tally::default()), |sum, step| {
            (sum.0.plus(step.0), sum.1.plus(step.1))
        })
    }

    pub(super) fn is_over(&self, term: Term) -> bool {
        match term {
            Term::FirstLap => self.first_lap_is_over,
            Term::Spilled(step) | Term::Pinned(step) => self.step > step + STEPS_KEPT,
        }
    }

    /// Ends a cycle, and says whether a trimmed ring has waited long enough to be replaced.
    pub(super) fn end_cycle(&mut self, size: Size, total: u64, step: u64) -> bool {
        self.cycle_start = None;
        // Every cycle takes a whole block, so its data lasts the same number of cycles.
        if self.offset != 0 && !self.is_trimmed() {
            self.offset =
                self.offset.saturating_add(size.block.saturating_sub(total)).min(size.front);
        }
        if core::mem::replace(&mut self.step, step) != step {
            self.recent[(step % (STEPS_KEPT + 1)) as usize] = Default::default();
        }
        self.first_lap_is_over = core::mem::take(&mut self.has_wrapped);
        if self.first_lap_is_over {
            self.first_lap = Tally::default();
        }
        self.trimmed_in.take_if(|trimmed_in| step > *trimmed_in + STEPS_KEPT).is_some()
    }

    /// Takes effect at the end of the next cycle, as a wrap does.
    pub(super) fn end_first_lap(&mut self) {
        self.has_wrapped = true;
    }

    /// The ring is a new block, with nothing in it.
    pub(super) fn restart(&mut self) {
        (self.lap_start, self.offset) = (0, 0);
    }
}
