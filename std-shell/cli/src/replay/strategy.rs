//! The ways of placing blocks that the command offers.

use clap::ValueEnum;
use tenure::Config;
use tenure::policy::{self, BumpConfig, PlanConfig, Spill};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Strategy {
    /// Each step bumps through a scope. Blocks that outlive their step go to the pool.
    Bump,
    /// Every block goes to the pool.
    Pool,
    /// The pool serves the first steps. From them a plan is learned, which serves the rest by table.
    Planned,
    /// The allocator that a program would use without Tenure.
    #[value(skip)]
    System,
}

impl Strategy {
    pub fn about(self) -> String {
        let value = self.to_possible_value();
        value.and_then(|value| Some(format!("{}.", value.get_help()?))).unwrap_or_default()
    }

    /// The first step of a recording only builds the model, so a bump region has to be able to grow.
    pub fn config(self, limit: Option<u64>) -> Config {
        let config = match self {
            Self::Planned => Config::new().strategy(policy::Strategy::Plan(
                PlanConfig::new().patience(std::time::Duration::MAX),
            )),
            _ => {
                Config::new().strategy(policy::Strategy::Bump(BumpConfig::new().spill(Spill::Grow)))
            }
        };
        limit.into_iter().fold(config, Config::limit)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bump => "bump",
            Self::Pool => "pool",
            Self::Planned => "planned",
            Self::System => "system",
        }
    }
}
