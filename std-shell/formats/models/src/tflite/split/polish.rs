//! Improves a recipe by small changes, each judged by placing the whole graph. Stretches were chosen
//! one by one, and where one leaves its output decides how well the next can be placed.

use std::ops::Range;

use super::bands::Bands;
use super::candidates::Rewrite;
use super::cost::Cost;
use super::place::place;
use crate::tflite::graph::Graph;
use crate::tflite::runtime::Runtime;

/// The stretches that are rewritten, from the last to the first.
pub(super) type Rewrites = Vec<(Range<usize>, Rewrite)>;

pub(super) struct Polisher<'g, 'a> {
    pub(super) graph: &'g Graph<'a>,
    pub(super) runtime: Runtime,
    pub(super) before: Cost,
    pub(super) most: Cost,
    /// For one placing.
    pub(super) work: u64,
}

impl<'a> Polisher<'_, 'a> {
    /// The rewritten graph and what that adds, if it is allowed.
    pub(super) fn applied(&self, rewrites: &Rewrites) -> Option<(Graph<'a>, Cost)> {
        let graph = Rewrite::all(self.graph, rewrites, self.runtime)?;
        let added = Cost::of(&graph, self.runtime).beyond(self.before);
        added.is_within(self.most).then_some((graph, added))
    }

    /// The bytes of its head and added records, if they are fewer than `to_beat`. Each placing
    /// counts against `tries`.
    fn bytes(&self, rewrites: &Rewrites, to_beat: u64, tries: &mut u32) -> Option<u64> {
        let (graph, added) = self.applied(rewrites)?;
        let bands = Bands::of(&graph, self.runtime);
        if bands.loads().into_iter().max()? + added.bytes >= to_beat {
            return None;
        }
        *tries = tries.checked_sub(1)?;
        Some(place(&bands, self.work).height + added.bytes).filter(|&bytes| bytes < to_beat)
    }

    pub(super) fn polished(
        &self,
        mut rewrites: Rewrites,
        mut tries: u32,
        watch: &mut dyn FnMut(),
    ) -> Rewrites {
        let mut least = self.bytes(&rewrites, u64::MAX, &mut tries).unwrap_or(0);
        loop {
            let before = least;
            for index in (0..rewrites.len()).rev() {
                for rewrite in rewrites[index].1.neighbours() {
                    if tries == 0 {
                        return rewrites;
                    }
                    let mut changed = rewrites.clone();
                    changed[index].1 = rewrite;
                    if let Some(bytes) = self.bytes(&changed, least, &mut tries) {
                        (least, rewrites) = (bytes, changed);
                    }
                    watch();
                }
            }
            if least == before {
                return rewrites;
            }
        }
    }
}
