//! How large a bump region each cycle would have needed.

use super::route::{Cycle, Route, Size};
use crate::policy::Spill;
use crate::{Config, Counters, MIB};

/// A region that grows is sized for dropped buffers too only up to this, or it would run away.
const MOST_FOR_DROPPED: u64 = 8 * MIB;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) bytes: u64,
    pub(super) count: u64,
}

impl Tally {
    pub(super) fn add(&mut self, bytes: u64) {
        (self.bytes, self.count) = (self.bytes.saturating_add(bytes), self.count + 1);
    }
}

/// What the open scopes have asked for outside a bump region. Leaving a scope restores it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tallies {
    spilled: Tally,
    uncounted: u64,
    /// The room that the requests would need in a region, with the most padding possible.
    outside: u64,
    /// How much of that, and of the region, has been dropped.
    dropped: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Demand {
    pub(crate) open: Tallies,
    pub(crate) cycles: u64,
    this_cycle: u64,
    /// The same without what was dropped.
    most_alive: u64,
    last_cycle: u64,
    pub(crate) max_cycle: u64,
}

impl Demand {
    pub(crate) fn total_with(&self, demand: u64) -> u64 {
        self.open.outside.saturating_add(demand)
    }

    /// Returns what was counted.
    pub(crate) fn add(&mut self, route: Route, rounded: u64, demand: u64) -> u64 {
        match route {
            Route::Uncounted => {
                self.open.uncounted = self.open.uncounted.saturating_add(rounded);
                return 0;
            }
            Route::Spilled => self.open.spilled.add(rounded),
            _ => {}
        }
        self.open.outside = self.total_with(demand);
        demand
    }

    pub(crate) fn subtract(&mut self, demand: u64) {
        self.open.dropped = self.open.dropped.saturating_add(demand);
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, offset: u64) {
        let total = self.total_with(offset);
        self.this_cycle = self.this_cycle.max(total);
        self.most_alive = self.most_alive.max(total.saturating_sub(self.open.dropped));
    }

    #[inline(always)]
    pub(crate) fn end_routine_cycle(&mut self, total: u64) {
        (self.cycles, self.last_cycle) = (self.cycles + 1, total);
    }

    pub(crate) fn end_cycle(&mut self, config: &Config, size: Size) -> Cycle {
        let total = core::mem::take(&mut self.this_cycle);
        let most = core::mem::take(&mut self.most_alive).max(MOST_FOR_DROPPED);
        self.end_routine_cycle(total);
        self.max_cycle = self.max_cycle.max(total);
        let need = if config.region().spill == Spill::Grow { total.min(most) } else { total };
        Cycle { number: self.cycles, total, need, size }
    }

    pub(crate) fn report(&self, offset: u64, counters: &mut Counters) {
        counters.cycles = self.cycles;
        counters.spilled_bytes = self.open.spilled.bytes;
        counters.spills = self.open.spilled.count;
        counters.uncounted_bytes = self.open.uncounted;
        counters.this_cycle_bytes = self.this_cycle.max(self.total_with(offset));
        counters.last_cycle_bytes = self.last_cycle;
        counters.max_cycle_bytes = self.max_cycle;
    }
}
