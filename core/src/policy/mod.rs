//! A workspace's settings.

mod strategy;

use strategy::RegionConfig;
pub use strategy::{BumpConfig, Learning, PlanConfig, RingConfig, Spill, Strategy};

use crate::Error;
use crate::name::Name;

/// Ways to make a workspace easier to examine, at a cost in speed. Neither learns a size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DebugMode {
    /// The normal way.
    #[default]
    Off,
    /// Every request is a pool block of its own. Under AddressSanitizer, dead bytes follow each.
    Spill,
    /// Every request of a host scope goes to the global allocator, where any memory checker sees
    /// it, and outside any limit. On a device this is the same as `Spill`.
    Bypass,
}

/// The settings of a workspace. The default needs no tuning.
///
/// ```
/// use tenure_core::policy::{Config, PlanConfig, Strategy};
///
/// let config = Config::new().limit(64 << 20).strategy(Strategy::Plan(PlanConfig::new()));
/// assert!(config.check().is_ok());
/// assert!(config.alignment(48).check().is_err());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) name: Name,
    pub(crate) strategy: Strategy,
    pub(crate) shrink_after: Option<u64>,
    pub(crate) alignment: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) soft_cap: Option<bool>,
    pub(crate) debug: DebugMode,
    /// The backing's wish: no headroom and no cap, because the region's bytes are the user's data.
    pub(crate) is_initial_size_exact: bool,
}

impl Config {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            name: Name::new("workspace"),
            strategy: Strategy::Pool,
            shrink_after: None,
            alignment: 16,
            limit: None,
            soft_cap: None,
            debug: DebugMode::Off,
            is_initial_size_exact: false,
        }
    }

    /// What errors call the workspace. The first 31 bytes are kept.
    pub const fn name(mut self, name: &str) -> Self {
        self.name = Name::new(name);
        self
    }

    /// How cycles are served. Default: [`Strategy::Pool`].
    pub const fn strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = strategy;
        self
    }

    /// Forgets an outlier once this many cycles in a row have needed much less. Idle memory goes back
    /// if they needed at most four fifths, and a bump region or ring shrinks if they needed at most
    /// half. Default: 32. With `u64::MAX`, only `trim` gives memory back.
    pub const fn shrink_after(mut self, cycles: u64) -> Self {
        self.shrink_after = Some(cycles);
        self
    }

    /// The unit that a scope's requests are rounded and aligned to: a power of two up to 4096.
    /// A request may ask for more. Default: 16, and at least 256 on a device.
    pub const fn alignment(mut self, bytes: u64) -> Self {
        self.alignment = bytes;
        self
    }

    /// The most physical memory to hold, in use or idle. Bookkeeping is not counted. Default: none.
    pub const fn limit(mut self, bytes: u64) -> Self {
        self.limit = Some(bytes);
        self
    }

    /// Whether idle pages are used in place of new memory once 1.02 times the live peak plus
    /// 16 MiB is held. Default: on for a device. In RAM and files the cap is by default 1.125
    /// times the peak plus 6 MiB.
    pub const fn soft_cap(mut self, on: bool) -> Self {
        self.soft_cap = Some(on);
        self
    }

    /// Default: [`DebugMode::Off`], or in RAM what the environment's `TENURE_DEBUG` says.
    pub const fn debug(mut self, mode: DebugMode) -> Self {
        self.debug = mode;
        self
    }

    /// Refuses settings that are out of range or contradict each other.
    ///
    /// # Errors
    /// [`Error::BadConfig`], which names the setting.
    pub fn check(&self) -> Result<(), Error> {
        let RegionConfig { learning, spill, initial_size, .. } = *self.region();
        let never_learns = learning == Learning::Never;
        let faults = [
            (
                matches!(self.strategy, Strategy::Bump(bump) if !(0.0..f64::INFINITY).contains(&bump.headroom)),
                "the headroom must be a finite fraction, zero or more",
            ),
            (
                !self.alignment.is_power_of_two() || self.alignment > 4096,
                "the alignment must be a power of two up to 4096",
            ),
            (
                learning == Learning::AfterCycles(0),
                "Learning::AfterCycles needs at least one cycle; use Learning::Manual to choose the moment",
            ),
            (
                spill == Spill::Grow && never_learns,
                "Spill::Grow needs learning, which Learning::Never turns off",
            ),
            (
                spill == Spill::Fail && initial_size == 0,
                "Spill::Fail needs an initial size, or it would refuse everything and never learn",
            ),
            (
                matches!(self.strategy, Strategy::Ring(_)) && never_learns && initial_size == 0,
                "a ring needs an initial size or learning",
            ),
            (self.shrink_after == Some(0), "shrinking needs at least one calm cycle"),
        ];
        faults
            .into_iter()
            .find(|(is_wrong, _)| *is_wrong)
            .map_or(Ok(()), |(_, fault)| Err(Error::BadConfig(fault)))
    }

    /// The pool and a plan behave as a region with the defaults would: they spill, and never fail.
    pub(crate) fn region(&self) -> &RegionConfig {
        match &self.strategy {
            Strategy::Bump(BumpConfig { region, .. })
            | Strategy::Ring(RingConfig { region, .. }) => region,
            Strategy::Pool | Strategy::Plan(_) => &RegionConfig::DEFAULT,
        }
    }
}

#[cfg(feature = "alloc")]
impl Config {
    /// The region for cycles of this size.
    pub(crate) fn region_for(&self, cycle: u64) -> u64 {
        match self.strategy {
            Strategy::Bump(bump) => cycle.saturating_add((cycle as f64 * bump.headroom) as u64),
            _ => cycle.saturating_mul(self.shares()),
        }
    }

    fn shares(&self) -> u64 {
        if let Strategy::Ring(ring) = self.strategy {
            u64::from(ring.earlier_cycles) + 1
        } else {
            1
        }
    }

    /// A step is as many cycles as a ring has shares.
    pub(crate) fn step_after(&self, cycles: u64) -> u64 {
        cycles.saturating_sub(1) / self.shares()
    }

    /// Whether the region is more than a way to be fast, and so is never given up.
    pub(crate) fn needs_region(&self) -> bool {
        let region = self.region();
        region.spill == Spill::Fail || self.is_initial_size_exact && region.initial_size > 0
    }

    /// A region that has no size and will never learn one takes what its backing already holds.
    pub(crate) fn adopt_existing_size(&mut self, bytes: u64) {
        if let Strategy::Bump(BumpConfig { region, .. }) | Strategy::Ring(RingConfig { region, .. }) =
            &mut self.strategy
            && region.initial_size == 0
            && region.learning == Learning::Never
        {
            region.initial_size = bytes;
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
