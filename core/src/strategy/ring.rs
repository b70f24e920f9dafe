//! A region that starts over only at its end, so that handles outlive their cycle, as in ND4J.

use alloc::collections::{TryReserveError, VecDeque};

use super::demand::Tally;
use super::route::{Cycle, Place, Request, Route, Size, Term};
use super::sizing::Sizing;
use crate::policy::{DebugMode, Spill};
use crate::{Config, Counters};

/// A handle outside the ring is kept while this many later steps go by.
const STEPS_KEPT: u64 = 2;

#[derive(Debug)]
pub(crate) struct Ring {
    pub(super) sizing: Sizing,
    turn: Turn,
    outside: Outside,
    /// The slots of the handles in the ring with their positions, oldest first.
    handles: VecDeque<(u128, u32)>,
    step: u64,
    /// The step in which a cycle outgrew its share, if the ring is waiting to be replaced.
    pub(super) outgrown_in: Option<u64>,
}

/// How far the ring has come round.
#[derive(Debug, Default)]
struct Turn {
    origin: u128,
    offset: u64,
    /// Where the open cycle's first block lies. Buffers may still point anywhere after it.
    cycle_start: Option<u128>,
    overwritten_before: u128,
}

/// What the pool serves in the ring's place.
#[derive(Debug, Default)]
struct Outside {
    /// Slots whose terms end in order: by steps, and at the first wrap.
    handles: [VecDeque<(Term, u32)>; 2],
    early: Tally,
    /// Spilled and excess requests, by their step modulo the length.
    recent: [[Tally; 2]; STEPS_KEPT as usize + 1],
    /// Whether the early handles end with this cycle, and whether they have.
    has_wrapped: bool,
    early_are_over: bool,
    was_ever_missing: bool,
}

impl Ring {
    pub(super) fn new(config: &Config) -> Self {
        let (turn, outside, handles) = Default::default();
        Self { sizing: Sizing::new(config), turn, outside, handles, step: 0, outgrown_in: None }
    }

    pub(super) fn route(
        &self,
        config: &Config,
        request: &Request,
        is_lent: impl Fn(u32) -> bool,
    ) -> Route {
        let is_unguarded = |place: &Place| {
            let mut doomed = self.handles.iter().take_while(|it| it.0 < place.overwrites_before);
            doomed.all(|&(_, slot)| !is_lent(slot))
        };
        let term = if config.debug != DebugMode::Off {
            Term::Spilled(self.step)
        } else if request.region.is_empty() {
            // A ring that cannot be had will never wrap.
            if self.outside.was_ever_missing { Term::Spilled(self.step) } else { Term::Early }
        } else if request.share > 0 && (self.outgrown_in.is_some() || request.total > request.share)
        {
            Term::Excess(self.step)
        } else if let Some(place) = self.find(request).filter(is_unguarded) {
            return Route::Ring(place);
        } else {
            Term::Spilled(self.step)
        };
        Route::Overflow(term).unless_forbidden(config)
    }

    fn find(&self, Request { rounded, align, region, .. }: &Request) -> Option<Place> {
        let (Turn { origin, offset, cycle_start, .. }, size) =
            (&self.turn, region.end - region.start);
        let place = |origin: u128, from: u64| {
            let address = (region.start + from).next_multiple_of(*align);
            let (offset, end) = (address - region.start, address - region.start + rounded);
            let position = origin + u128::from(offset);
            let overwrites_before = (origin + u128::from(end)).saturating_sub(size.into());
            (end <= size).then_some(Place { address, position, overwrites_before, origin, end })
        };
        place(*origin, *offset)
            .or_else(|| place(origin + u128::from(size), 0))
            .filter(|place| cycle_start.is_none_or(|start| start >= place.overwrites_before))
    }

    pub(super) fn served(&mut self, config: &Config, route: Route, rounded: u64) {
        let [spilled, excess] = &mut self.outside.recent[(self.step % (STEPS_KEPT + 1)) as usize];
        match route {
            Route::Ring(place) => {
                self.outside.has_wrapped |= place.origin != self.turn.origin;
                (self.turn.origin, self.turn.offset) = (place.origin, place.end);
                self.turn.overwritten_before = place.overwrites_before;
                self.turn.cycle_start.get_or_insert(place.position);
            }
            Route::Overflow(Term::Early) => self.outside.early.add(rounded),
            Route::Overflow(Term::Spilled(_)) => spilled.add(rounded),
            Route::Overflow(Term::Excess(step)) => {
                excess.add(rounded);
                if config.region().spill == Spill::Grow {
                    self.outgrown_in.get_or_insert(step);
                }
            }
            _ => {}
        }
    }

    /// Makes sure that one more handle can be kept, and all of them moved out, with no more heap.
    pub(super) fn prepare(&mut self) -> Result<(), TryReserveError> {
        let [by_step, early] = &mut self.outside.handles;
        by_step.try_reserve(self.handles.len() + 1).and(early.try_reserve(1))?;
        self.handles.try_reserve(1)
    }

    /// Says whether the ring will end this handle.
    pub(super) fn keep(&mut self, route: Route, slot: u32) -> bool {
        match route {
            Route::Ring(place) => self.handles.push_back((place.position, slot)),
            Route::Overflow(term) => {
                self.outside.handles[usize::from(term == Term::Early)].push_back((term, slot));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn next_expired(&mut self, is_open: bool) -> Option<u32> {
        let is_overwritten =
            |(position, _): &mut (u128, u32)| *position < self.turn.overwritten_before;
        if let Some((_, slot)) = self.handles.pop_front_if(is_overwritten) {
            return Some(slot);
        }
        let is_over = |(term, _): &mut (Term, u32)| match *term {
            Term::Early => self.outside.early_are_over,
            Term::Spilled(step) | Term::Excess(step) => self.step > step + STEPS_KEPT,
        };
        // Within a cycle, a guard may hold one.
        let queues = if is_open { &mut [] } else { &mut self.outside.handles[..] };
        queues.iter_mut().find_map(|queue| Some(queue.pop_front_if(is_over)?.1))
    }

    /// The bytes that may hold data.
    pub(super) fn used(&self, size: u64) -> u64 {
        if self.turn.origin > 0 { size } else { self.turn.offset }
    }

    pub(super) fn end_cycle(&mut self, config: &Config, cycle: &Cycle) -> Option<Size> {
        let (Size { region, share }, step) = (cycle.size, config.step_after(cycle.number));
        let Self { turn, outside, .. } = self;
        turn.cycle_start = None;
        // Every cycle takes a whole share, so its data lasts the same number of cycles.
        if turn.offset != 0 && self.outgrown_in.is_none() {
            turn.offset = turn.offset.saturating_add(share.saturating_sub(cycle.total)).min(region);
        }
        if core::mem::replace(&mut self.step, step) != step {
            outside.recent[(step % (STEPS_KEPT + 1)) as usize] = Default::default();
        }
        outside.early_are_over = core::mem::take(&mut outside.has_wrapped);
        if outside.early_are_over {
            outside.early = Tally::default();
        }
        let has_waited = self.outgrown_in.take_if(|since| step > *since + STEPS_KEPT).is_some();
        if has_waited {
            turn.overwritten_before = u128::MAX;
        }
        let wish = self.sizing.review(config, cycle);
        if wish.is_none() && (has_waited || region == 0 && self.sizing.is_due(config, cycle)) {
            return Some(self.sizing.learn(config));
        }
        wish
    }

    /// The handles that are in it stay where they are, for as long as spills do.
    pub(super) fn leave_region(&mut self, is_missing: bool) {
        let term = Term::Spilled(self.step);
        self.outside.handles[0].extend(self.handles.drain(..).map(|(_, slot)| (term, slot)));
        self.turn = Turn::default();
        self.outside.was_ever_missing |= is_missing;
        self.outside.has_wrapped |= is_missing;
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        counters.front_offset = self.turn.offset;
        let Outside { early, recent, .. } = &self.outside;
        (counters.spilled_bytes, counters.spills) = (early.bytes, early.count);
        for [spilled, excess] in recent {
            counters.spilled_bytes = counters.spilled_bytes.saturating_add(spilled.bytes);
            counters.pinned_bytes = counters.pinned_bytes.saturating_add(excess.bytes);
            counters.spills += spilled.count;
            counters.pinned_blocks += excess.count;
        }
    }
}
