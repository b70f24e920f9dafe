//! What a workspace and its strategy tell each other.

use core::ops::Range;

use crate::Config;
use crate::policy::{DebugMode, Spill};

/// The size of a bump region or a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub(crate) region: u64,
    /// One cycle's share, before headroom. 0 unless the size was learned.
    pub(crate) share: u64,
}

impl Size {
    pub(crate) fn initial(config: &Config) -> Self {
        let region = match config.debug {
            DebugMode::Bypass => 0,
            _ if config.is_initial_size_exact => config.region().initial_size,
            _ => config.region_for(config.region().initial_size).min(config.region().max_size),
        };
        Self { region, share: 0 }
    }

    pub(crate) fn without_headroom(self) -> Self {
        if self.share == 0 { self } else { Self { region: self.region.min(self.share), ..self } }
    }
}

/// A request of a scope that the cursor did not serve.
pub(crate) struct Request {
    pub(crate) rounded: u64,
    pub(crate) align: u64,
    /// The cycle's demand, this request included.
    pub(crate) total: u64,
    pub(crate) region: Range<u64>,
    pub(crate) share: u64,
}

/// Where a request goes. Choosing changes nothing; only a request that was served is counted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Route {
    /// Until its scope ends.
    Scoped,
    /// The same, because a bump region had no room.
    Spilled,
    /// The same, and unseen by learning.
    Uncounted,
    Ring(Place),
    /// To the pool, in place of a ring.
    Overflow(Term),
    Refused,
}

impl Route {
    pub(super) fn unless_forbidden(self, config: &Config) -> Self {
        if config.region().spill == Spill::Fail && config.debug == DebugMode::Off {
            Self::Refused
        } else {
            self
        }
    }
}

/// A place in a ring that has not been taken yet. A *position* counts bytes from the first time
/// round on, so it never repeats.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) address: u64,
    pub(super) position: u128,
    /// Whatever starts before this position is lost when the place is taken.
    pub(super) overwrites_before: u128,
    /// The position of the ring's first byte, this time round.
    pub(super) origin: u128,
    pub(super) end: u64,
}

/// How long a handle outside the ring keeps its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    /// Made before the ring was: until the ring has wrapped.
    Early,
    /// It found no room in this step.
    Spilled(u64),
    /// It took its cycle past its share in this step. ND4J calls that pinned.
    Excess(u64),
}

/// A cycle that has just ended.
pub(crate) struct Cycle {
    pub(super) number: u64,
    /// The bump region that would have held it.
    pub(super) total: u64,
    /// What a region should be sized for.
    pub(super) need: u64,
    pub(super) size: Size,
}
