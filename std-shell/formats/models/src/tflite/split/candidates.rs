//! The ways to run each stretch of a graph's operators, each tried on its own.

use std::ops::Range;

use super::bands::{Bands, is_placed};
use super::channels;
use super::cost::Cost;
use super::layer::has_finite_filter;
use super::place::place;
use super::rows::{self, Shared, Strips};
use crate::tflite::graph::{Graph, Subgraph};
use crate::tflite::runtime::{Build, Kernels, Runtime, kernels};

const GROUPS: [u64; 7] = [1, 2, 3, 4, 6, 8, 12];
const STRIPS: [u64; 13] = [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 28];
const SKEWS: [u64; 3] = [0, 3, 6];
const SHARED: [Shared; 3] = [Shared::Recomputed, Shared::Kept, Shared::KeptIfNarrow];
/// For placing one stretch.
const PLACING_WORK: u64 = 300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rewrite {
    groups: u64,
    strips: Option<Strips>,
}

impl Rewrite {
    /// `graph` with each of these stretches rewritten, which must run from the last to the first.
    pub(super) fn all<'a>(
        graph: &Graph<'a>,
        rewrites: &[(Range<usize>, Self)],
        runtime: Runtime,
    ) -> Option<Graph<'a>> {
        let mut graph = graph.clone();
        for (mut operators, Self { groups, strips }) in rewrites.iter().cloned() {
            if groups > 1 {
                operators = channels::split(&mut graph, operators, groups)?;
            }
            if let Some(strips) = strips {
                rows::split(&mut graph, operators, strips)?;
            }
        }
        graph.drop_unused_tensors();
        // A strip of one row may get another kernel than the whole did.
        let is_faulty = runtime.kernels != Some(Kernels::Reference)
            && graph.calls().any(|call| kernels::reads_past_input(call, Build::Helium));
        (!is_faulty).then_some(graph)
    }

    /// Those that differ from it a little.
    pub(super) fn neighbours(self) -> Vec<Self> {
        let around = |value: u64, step: u64| [value.saturating_sub(step), value + step];
        let mut found = around(self.groups, 1).map(|groups| Self { groups, ..self }).to_vec();
        if let Some(old) = self.strips.filter(|it| it.count > 1) {
            let mut strips = vec![Strips { is_upward: !old.is_upward, ..old }];
            strips.extend(around(old.count, 1).map(|count| Strips { count, ..old }));
            strips.extend(
                [1, 3]
                    .into_iter()
                    .flat_map(|step| around(old.skew, step))
                    .map(|skew| Strips { skew, ..old }),
            );
            strips.extend(SHARED.map(|shared| Strips { shared, is_upward: false, ..old }));
            let strips = strips.into_iter().filter(|it| it.skew < 10);
            found.extend(strips.map(|it| Self { strips: Some(it), ..self }));
        }
        found.retain(|it| it.groups > 0 && *it != self);
        found
    }
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) operators: Range<usize>,
    /// `None` leaves them as they are.
    pub(super) rewrite: Option<Rewrite>,
    /// The bytes of tensors meanwhile. Until it `is_placed`, that is only a lower limit.
    pub(super) height: u64,
    pub(super) is_placed: bool,
    /// What the rewrite adds.
    pub(super) cost: Cost,
}

pub(super) struct Stretches<'g, 'a> {
    graph: &'g Graph<'a>,
    runtime: Runtime,
    /// For each tensor in the arena, the gaps between operators across which it is needed. Gap 0 is
    /// before the first.
    spans: Vec<(usize, Range<usize>)>,
    /// The bytes that cross each gap.
    crossing: Vec<u64>,
    /// The bytes in use during each operator, if nothing is rewritten.
    loads: Vec<u64>,
    is_finite: Vec<bool>,
    /// The operators and tensors that have been handled so far.
    pub(super) work: u64,
}

impl<'g, 'a> Stretches<'g, 'a> {
    pub(super) fn of(graph: &'g Graph<'a>, runtime: Runtime) -> Self {
        let mut births = vec![0; graph.tensors.len()];
        for (gap, operator) in (1..).zip(&graph.operators) {
            operator.outputs.iter().for_each(|&output| births[output] = gap);
        }
        let (mut spans, mut crossing) = (Vec::new(), vec![0; graph.operators.len() + 1]);
        for (tensor, readers) in graph.readers().iter().enumerate() {
            if let Some(last) = readers.last().filter(|_| is_placed(&graph.tensors[tensor])) {
                let span = births[tensor]..last + 1;
                crossing[span.clone()]
                    .iter_mut()
                    .for_each(|it| *it += graph.tensors[tensor].bytes());
                spans.push((tensor, span));
            }
        }
        let loads = Bands::of(graph, runtime).loads()[1..=graph.operators.len()].to_vec();
        let is_finite = graph.calls().map(has_finite_filter).collect();
        Self { graph, runtime, spans, crossing, loads, is_finite, work: 0 }
    }

    pub(super) fn unchanged(&self) -> Vec<Candidate> {
        let candidate = |(index, &height)| {
            let (operators, cost) = (index..index + 1, Cost::default());
            Candidate { operators, rewrite: None, height, is_placed: true, cost }
        };
        self.loads.iter().enumerate().map(candidate).collect()
    }

    /// Whether rewriting these could lead to a head below `height`. A stretch is not worth starting
    /// or ending where the tensors are wider than just inside it, or far from any great load.
    /// It may be the longer, the more there is to gain.
    pub(super) fn is_promising(&self, operators: &Range<usize>, height: u64) -> bool {
        let (Range { start, end }, crossing) = (operators.clone(), &self.crossing);
        let is_narrow = |gap: usize, inner: usize| {
            crossing[gap] < height
                && (gap == 0 || operators.len() == 1 || crossing[gap] <= crossing[inner])
        };
        let is_hot = |near| self.load(near) > height / 3;
        is_narrow(start, start + 1)
            && is_narrow(end, end - 1)
            && is_hot(start..end.min(start + 4))
            && is_hot(end.saturating_sub(4).max(start)..end)
            && self.load(start..end) > self.floor()
            && operators.len() as u64
                <= 4 + (2 * self.load(start..end)).div_ceil(height.max(1)).saturating_pow(2)
            && !self.is_finite[start..end].contains(&false)
    }

    pub(super) fn load(&self, operators: Range<usize>) -> u64 {
        self.loads[operators].iter().copied().max().unwrap_or(0)
    }

    /// The inputs, or the outputs, exist whole.
    fn floor(&self) -> u64 {
        self.crossing[0].max(self.crossing[self.loads.len()])
    }

    /// A graph of only these operators, with all that is alive meanwhile.
    fn excerpt(&mut self, operators: &Range<usize>) -> Graph<'a> {
        let across =
            |gap| self.spans.iter().filter(move |it| it.1.contains(&gap)).map(|it| it.0).collect();
        let (inputs, outputs) = (across(operators.start), across(operators.end));
        let tensors = self.graph.tensors.clone();
        self.work += tensors.len() as u64 / 8;
        let main =
            Subgraph { tensors: 0..tensors.len(), operators: 0..operators.len(), inputs, outputs };
        let operators = self.graph.operators[operators.clone()].to_vec();
        let mut excerpt = Graph { tensors, operators, subgraphs: vec![main], ..Graph::default() };
        excerpt.drop_unused_tensors();
        excerpt
    }

    fn rewritten(&mut self, excerpt: &Graph<'a>, rewrite: Rewrite) -> Option<Graph<'a>> {
        let graph = Rewrite::all(excerpt, &[(0..excerpt.operators.len(), rewrite)], self.runtime);
        self.work += graph.as_ref().unwrap_or(excerpt).operators.len() as u64;
        graph
    }

    /// Adds those that cost no more than `most`. More pieces are tried for as long as they save more
    /// than their records take.
    pub(super) fn explore(
        &mut self,
        operators: Range<usize>,
        most: Cost,
        found: &mut Vec<Candidate>,
    ) {
        let excerpt = self.excerpt(&operators);
        let (before, floor) = (Cost::of(&excerpt, self.runtime), self.floor());
        let unchanged = self.load(operators.clone());
        let mut attempt = |groups, strips| {
            let rewrite = Rewrite { groups, strips };
            let graph = self.rewritten(&excerpt, rewrite)?;
            let cost = Cost::of(&graph, self.runtime).beyond(before);
            if !cost.is_within(most) {
                return Some((u64::MAX, cost));
            }
            let height = Bands::of(&graph, self.runtime).loads().into_iter().max()?;
            let (operators, rewrite) = (operators.clone(), Some(rewrite));
            if height < unchanged {
                found.push(Candidate { operators, rewrite, height, is_placed: false, cost });
            }
            Some((height.max(floor) + cost.bytes, cost))
        };
        let mut best_of_groups = u64::MAX;
        for groups in GROUPS {
            // One strip only folds each `PAD` into its convolution.
            let one = Strips { count: 1, shared: Shared::Kept, skew: 0, is_upward: false };
            let whole = attempt(groups, Some(one)).or_else(|| attempt(groups, None));
            let Some((whole, _)) = whole else { break };
            let mut best = whole;
            for shared in SHARED {
                let (mut least, mut misses, mut repeats_work) = (whole, 0, false);
                for count in STRIPS {
                    let mut total = u64::MAX;
                    for skew in SKEWS {
                        let Some((new, cost)) =
                            attempt(groups, Some(Strips { count, shared, skew, is_upward: false }))
                        else {
                            break;
                        };
                        repeats_work |= cost.work > 0;
                        if new >= total {
                            break;
                        }
                        total = new;
                    }
                    (least, misses) = if total < least { (total, 0) } else { (least, misses + 1) };
                    if misses == 2 {
                        break;
                    }
                }
                best = best.min(least);
                if shared == Shared::Recomputed && !repeats_work {
                    break;
                }
            }
            if best >= best_of_groups {
                break;
            }
            best_of_groups = best;
        }
    }

    /// Replaces its lower limit with a height that has been reached.
    pub(super) fn place(&mut self, candidate: &mut Candidate) {
        let excerpt = self.excerpt(&candidate.operators);
        let graph = candidate.rewrite.and_then(|rewrite| self.rewritten(&excerpt, rewrite));
        let bands = Bands::of(&graph.unwrap_or(excerpt), self.runtime);
        (candidate.height, candidate.is_placed) = (place(&bands, PLACING_WORK).height, true);
        self.work += PLACING_WORK / 200;
    }
}
