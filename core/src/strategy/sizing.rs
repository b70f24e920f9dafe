//! How large a bump region or a ring should be, by ND4J's rules.

use super::outlier::Outlier;
use super::route::{Cycle, Size};
use crate::Config;
use crate::policy::{Learning, Spill, Strategy};

#[derive(Debug)]
pub(crate) struct Sizing {
    pub(super) need: Outlier,
    /// A region that shrank may grow back to this, whatever the settings.
    former: Size,
}

impl Sizing {
    pub(super) fn new(config: &Config) -> Self {
        Self { need: Outlier::new(config, 2), former: Size::default() }
    }

    /// A smaller size if an outlier has just been forgotten, or the former one if it has come back.
    pub(super) fn review(&mut self, config: &Config, cycle: &Cycle) -> Option<Size> {
        if self.need.see(cycle.need) {
            return self.shrink(config, cycle.size);
        }
        let is_back = config.region().spill != Spill::Grow
            && cycle.size.region < self.former.region.min(self.need.largest);
        is_back.then_some(self.former)
    }

    pub(super) fn shrink(&mut self, config: &Config, size: Size) -> Option<Size> {
        let (learned, initial) = (self.learn(config), Size::initial(config));
        let smaller = if learned.region > initial.region { learned } else { initial };
        if smaller.region >= size.region {
            return None;
        }
        if size.region > self.former.region {
            self.former = size;
        }
        Some(smaller)
    }

    /// Whether a region that is missing or too small should be sized now.
    pub(super) fn is_due(&self, config: &Config, cycle: &Cycle) -> bool {
        let region = cycle.size.region;
        self.need.largest > region
            && match config.region().learning {
                _ if region > 0 => {
                    config.region().spill == Spill::Grow && region < config.region().max_size
                }
                Learning::FirstCycle => true,
                Learning::AfterCycles(count) => cycle.number >= count,
                Learning::Manual | Learning::Never => false,
            }
    }

    /// The cap applies before the headroom and again after the floor, so it beats both.
    pub(super) fn learn(&self, config: &Config) -> Size {
        let mut share = self.need.largest.min(config.region().max_size);
        if let Strategy::Ring(_) = config.strategy {
            share = (share as f64 * 1.3) as u64;
            share = share.saturating_add(config.alignment - share % config.alignment);
        }
        Size {
            region: config
                .region_for(share)
                .max(config.region().min_size)
                .min(config.region().max_size),
            share,
        }
    }
}
