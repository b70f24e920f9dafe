//! The four ways to serve a cycle, each with its own settings.

use core::time::Duration;

/// How a workspace serves a cycle.
///
/// ```
/// use tenure_core::policy::{BumpConfig, Config, Learning, Spill, Strategy};
///
/// // A fixed mebibyte, and an error beyond it.
/// let fixed = BumpConfig::new().initial_size(1 << 20).headroom(0.0);
/// let fixed = fixed.learning(Learning::Never).spill(Spill::Fail);
/// assert!(Config::new().strategy(Strategy::Bump(fixed)).check().is_ok());
/// ```
///
/// A region that was given up for lack of memory is taken again after 1, 2, 4, ... cycles. One that
/// shrank after a spike stays at least its initial size, and grows back if the larger cycles
/// return.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Strategy {
    /// Reuses each buffer when it is dropped, and so holds close to what is alive at once.
    #[default]
    Pool,
    /// Advances a pointer through one region, which holds the sum of a cycle's requests.
    Bump(BumpConfig),
    /// Starts over only at the end of its region, so that handles outlive their cycle.
    Ring(RingConfig),
    /// Learns when each block is requested and freed, plans their places and serves later cycles by
    /// table. It comes closest to what is alive at once.
    Plan(PlanConfig),
}

/// When a bump region or a ring is sized, if it has no initial size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Learning {
    /// After the first cycle that allocates.
    #[default]
    FirstCycle,
    /// Once this many cycles have ended and one of them has allocated.
    AfterCycles(u64),
    /// When `Workspace::initialize` is called.
    Manual,
    /// Never. The region keeps its initial size, and without one the pool serves everything.
    Never,
}

/// What happens to a request that does not fit in a bump region or a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spill {
    /// The pool serves it.
    #[default]
    Pool,
    /// The pool serves it, and the region grows between cycles. Dropped buffers count towards a
    /// cycle's size only up to 8 MiB, so the region follows what is alive.
    Grow,
    /// It is refused. A parent scope's requests then stay in a bump region while a child is open,
    /// and so do the child's bytes below them, until the cycle ends.
    Fail,
}

/// What a bump region and a ring share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RegionConfig {
    pub(crate) learning: Learning,
    pub(crate) spill: Spill,
    pub(crate) initial_size: u64,
    pub(crate) min_size: u64,
    pub(crate) max_size: u64,
}

impl RegionConfig {
    pub(super) const DEFAULT: Self = Self {
        learning: Learning::FirstCycle,
        spill: Spill::Pool,
        initial_size: 0,
        min_size: 0,
        max_size: u64::MAX,
    };
}

macro_rules! region_settings {
    () => {
        /// When the region is sized. Default: [`Learning::FirstCycle`].
        pub const fn learning(mut self, learning: Learning) -> Self {
            self.region.learning = learning;
            self
        }

        /// What happens when the region is full. Default: [`Spill::Pool`].
        pub const fn spill(mut self, spill: Spill) -> Self {
            self.region.spill = spill;
            self
        }

        /// Takes the region at once, as if a cycle had needed this much. Default: 0, which leaves
        /// it to learning.
        pub const fn initial_size(mut self, bytes: u64) -> Self {
            self.region.initial_size = bytes;
            self
        }

        /// The smallest region that is learned. Default: 0.
        pub const fn min_size(mut self, bytes: u64) -> Self {
            self.region.min_size = bytes;
            self
        }

        /// The largest region. It beats the smallest, and does not count spills. Default, or 0:
        /// none.
        pub const fn max_size(mut self, bytes: u64) -> Self {
            self.region.max_size = if bytes == 0 { u64::MAX } else { bytes };
            self
        }
    };
}

/// The settings of [`Strategy::Bump`].
///
/// The learned size is that of the largest cycle so far, lowered to the largest size, plus
/// headroom, raised to the smallest and lowered to the largest again. If that much cannot be had,
/// the region goes without headroom. Only [`Spill::Grow`] enlarges a region that is there.
///
/// While a child scope is open, its parent's requests spill, so that the child's bytes can all come
/// back.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct BumpConfig {
    pub(crate) region: RegionConfig,
    pub(super) headroom: f64,
}

impl BumpConfig {
    /// The defaults, which are ND4J's.
    pub const fn new() -> Self {
        Self { region: RegionConfig::DEFAULT, headroom: 0.3 }
    }

    /// The fraction added to the region's size each time that it is chosen. Default: 0.3.
    pub const fn headroom(mut self, fraction: f64) -> Self {
        self.headroom = fraction;
        self
    }

    region_settings!();
}

impl Default for BumpConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings of [`Strategy::Ring`].
///
/// A learned ring has `N` *shares*: one for the open cycle, and one for each that it keeps. A share
/// is 1.3 times the largest cycle. Every cycle takes one, so its handles go stale `N` cycles later.
/// A ring with an initial size is `N` times that size, has no shares, and does not grow.
///
/// - If a cycle needs more than its share, the pool serves the excess, and those handles last
///   between `2N` and `3N` cycles.
/// - If that happens with [`Spill::Grow`], the workspace builds a larger ring. The old one may still
///   be in use, so the pool serves all requests until its handles have expired.
/// - The ring never overwrites its open cycle or a guarded handle. A request that would, or that is
///   larger than the ring, spills for as long as an excess does, or is refused with [`Spill::Fail`].
/// - If the ring shrinks or is given up, the handles in it stay where they are for that long too.
/// - Handles from before the ring was sized last until it first wraps.
/// - A child scope takes nothing back.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RingConfig {
    pub(crate) region: RegionConfig,
    pub(super) earlier_cycles: u32,
}

impl RingConfig {
    /// A ring with room for the open cycle and this many before it.
    pub const fn keeping(earlier_cycles: u32) -> Self {
        Self { region: RegionConfig::DEFAULT, earlier_cycles }
    }

    region_settings!();
}

/// The settings of [`Strategy::Plan`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct PlanConfig {
    pub(crate) patience: Duration,
}

impl PlanConfig {
    /// The defaults.
    pub const fn new() -> Self {
        Self { patience: Duration::from_millis(1) }
    }

    /// How long a cycle waits for the search for a plan, which runs on a thread of its own. From
    /// 100 ms up, a cycle may also fault memory in again to make room for a plan in RAM. With
    /// [`Duration::MAX`], every run follows its plans from the same cycles on. Default: 1 ms.
    pub const fn patience(mut self, wait: Duration) -> Self {
        self.patience = wait;
        self
    }
}

impl Default for PlanConfig {
    fn default() -> Self {
        Self::new()
    }
}
