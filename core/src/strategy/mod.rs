//! The four ways to serve a cycle, behind the same few operations. Limits, outliers, trimming and
//! refusals are the workspace's business, and are the same for all of them.

mod bump;
mod choice;
mod demand;
mod outlier;
mod plan;
mod pool;
mod ring;
mod route;
mod sizing;

pub(crate) use choice::ActiveStrategy;
pub(crate) use demand::{Demand, Tallies};
pub(crate) use outlier::Outlier;
pub(crate) use route::{Request, Route, Size};
