//! Finds the step that repeats in a log that marks none.

mod period;
mod rounds;

use crate::Op;
use crate::names::Origin;

/// Returns the events with the ends of steps among them, and a sentence on what was found.
/// `about` gives a block's size and what made it.
pub(super) fn mark(events: &[Op], about: impl Fn(usize) -> (u64, Origin)) -> (Vec<Op>, String) {
    rounds::mark(events, &about, rounds::Count::Lines)
        .or_else(|| rounds::mark(events, &about, rounds::Count::Stacks))
        .or_else(|| period::mark(events, |block| about(block).0))
        .or_else(|| rounds::mark(events, &about, rounds::Count::Requests))
        .unwrap_or_else(|| {
            (events.to_vec(), "No repeating step was found, so the log is one step.".into())
        })
}
