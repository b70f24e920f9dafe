//! The steps that PyTorch marks by name, in snapshots and in profiler traces.

use std::collections::BTreeMap;

use crate::timeline::Timeline;

const PROFILER: &str = "ProfilerStep";
const OPTIMIZER: &str = "Optimizer.step";

/// Whether an annotation is the profiler's own step, whose name has its number.
pub(super) fn is_profiler_step(name: &str) -> bool {
    name.starts_with(PROFILER)
}

/// Times are in any one unit.
#[derive(Default)]
pub(super) struct Marks {
    profiler_starts: Vec<i64>,
    profiler_end: Option<i64>,
    /// For each kind of optimiser.
    optimizer_ends: BTreeMap<String, Vec<i64>>,
}

impl Marks {
    pub(super) fn start(&mut self, name: &str, time: i64) {
        if is_profiler_step(name) {
            self.profiler_starts.push(time);
        }
    }

    /// What happens at `time` itself is still inside.
    pub(super) fn end(&mut self, name: &str, time: i64) {
        let after = time.saturating_add(1);
        if is_profiler_step(name) {
            self.profiler_end = self.profiler_end.max(Some(after));
        } else if name.starts_with(OPTIMIZER) {
            self.optimizer_ends.entry(name.to_owned()).or_default().push(after);
        }
    }

    /// The profiler's steps, unless it ran for only a part of the optimiser's. Of several
    /// optimisers, the one that ends each step counts.
    pub(super) fn steps(self) -> Steps {
        let last = |ends: &Vec<i64>| (ends.len(), ends.iter().max().copied());
        let optimizer = self.optimizer_ends.into_values().max_by_key(last).unwrap_or_default();
        let mut profiler = self.profiler_starts;
        profiler.sort_unstable();
        if self.profiler_end > profiler.last().copied() {
            profiler.extend(self.profiler_end);
        }
        let is_outside = |end: &&i64| Some(*end) < profiler.first() || Some(*end) > profiler.last();
        let (mut times, name) =
            if profiler.is_empty() || optimizer.iter().filter(is_outside).count() > 1 {
                (optimizer, OPTIMIZER)
            } else {
                (profiler, PROFILER)
            };
        times.sort_unstable_by(|a, b| b.cmp(a));
        Steps { times, name, has_marked: false }
    }
}

pub(super) struct Steps {
    /// The first moment of each new step, latest first.
    times: Vec<i64>,
    name: &'static str,
    has_marked: bool,
}

impl Steps {
    /// Ends the step that is under way, if it was over by `time`.
    pub(super) fn reach(&mut self, time: i64, timeline: &mut Timeline) {
        while self.times.pop_if(|start| *start <= time).is_some() {
            self.has_marked |= timeline.end_step_if_begun();
        }
    }

    pub(super) fn finish(mut self, timeline: &mut Timeline) {
        self.reach(i64::MAX, timeline);
        if self.has_marked {
            timeline.note(format!("Steps are taken from the annotation `{}`.", self.name));
        }
    }
}
