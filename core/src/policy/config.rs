//! A workspace's settings.

use crate::Error;

/// When a workspace chooses the size of its front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Learning {
    /// After the first cycle that allocates.
    #[default]
    FirstCycle,
    /// Never. The front keeps its initial size, and without one the pool serves everything.
    Never,
}

/// What happens to a request that does not fit in the front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spill {
    /// The pool serves it.
    #[default]
    Pool,
    /// The pool serves it, and the front grows when the cycle ends.
    Grow,
}

/// The settings of a workspace. The default needs no tuning.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) learning: Learning,
    pub(crate) spill: Spill,
    pub(crate) headroom: f64,
    pub(crate) alignment: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) soft_cap: Option<bool>,
}

impl Config {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            learning: Learning::FirstCycle,
            spill: Spill::Pool,
            headroom: 0.3,
            alignment: 16,
            limit: None,
            soft_cap: None,
        }
    }

    /// When the front is sized. Default: [`Learning::FirstCycle`].
    pub const fn learning(mut self, learning: Learning) -> Self {
        self.learning = learning;
        self
    }

    /// What happens when the front is full. Default: [`Spill::Pool`].
    pub const fn spill(mut self, spill: Spill) -> Self {
        self.spill = spill;
        self
    }

    /// The fraction added to the front's size each time that it is chosen. Default: 0.3.
    pub const fn headroom(mut self, fraction: f64) -> Self {
        self.headroom = fraction;
        self
    }

    /// The unit that a scope's requests are rounded and aligned to: a power of two up to 4096.
    /// A request may ask for more. Default: 16.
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
    /// 16 MiB is held. Default: on for a device, off for RAM.
    pub const fn soft_cap(mut self, on: bool) -> Self {
        self.soft_cap = Some(on);
        self
    }

    /// Refuses settings that are out of range or contradict each other.
    pub fn check(&self) -> Result<(), Error> {
        let fault = if !(self.headroom >= 0.0 && self.headroom.is_finite()) {
            "the headroom must be a finite fraction, zero or more"
        } else if !self.alignment.is_power_of_two() || self.alignment > 4096 {
            "the alignment must be a power of two up to 4096"
        } else if self.spill == Spill::Grow && self.learning == Learning::Never {
            "Spill::Grow needs learning, which Learning::Never turns off"
        } else {
            return Ok(());
        };
        Err(Error::BadConfig(fault))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
