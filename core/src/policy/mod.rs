//! How a workspace sizes its front: a state machine that knows no backing.

mod config;

pub use config::{Config, Learning, Spill};

#[cfg(feature = "alloc")]
#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) config: Config,
    pub(crate) cycles: u64,
    pub(crate) last_cycle: u64,
    pub(crate) max_cycle: u64,
    /// The least need for which no front could be had. Trying again would cost calls every cycle.
    unmet_need: u64,
}

#[cfg(feature = "alloc")]
impl Policy {
    pub(crate) fn new(config: Config) -> Self {
        Self { config, cycles: 0, last_cycle: 0, max_cycle: 0, unmet_need: u64::MAX }
    }

    /// Ends a cycle that needed `total` bytes. Returns the sizes to try for a new front, best first.
    #[inline]
    pub(crate) fn end_cycle(&mut self, total: u64, front: u64) -> Option<[u64; 2]> {
        self.cycles += 1;
        self.last_cycle = total;
        self.max_cycle = self.max_cycle.max(total);
        let need = self.max_cycle;
        let is_due = need > front
            && need < self.unmet_need
            && self.config.learning != Learning::Never
            && (front == 0 || self.config.spill == Spill::Grow);
        is_due.then(|| [need.saturating_add((need as f64 * self.config.headroom) as u64), need])
    }

    pub(crate) fn front_refused(&mut self) {
        self.unmet_need = self.max_cycle;
    }

    pub(crate) fn limit_changed(&mut self) {
        self.unmet_need = u64::MAX;
    }
}
