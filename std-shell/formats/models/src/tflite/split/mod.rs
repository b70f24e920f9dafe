//! Rewrites a graph with stock operators, so that its widest tensors never exist whole.

mod bands;
mod candidates;
mod channels;
mod cost;
mod editor;
mod layer;
mod place;
mod polish;
mod rows;
mod search;

use super::file::{metadata, write};
use super::graph::Storage;
use super::{ArenaSize, Model, Runtime};
use crate::ModelError;
use bands::Bands;
use candidates::Stretches;
use cost::Cost;
use place::place;
use polish::{Polisher, Rewrites};
use search::Search;

const MOST_OPERATORS: usize = 2000;
/// For placing the whole graph once.
const PLACING_WORK: u64 = 2_400_000;
const POLISHING_TRIES: u32 = 20;
/// Beside the extra work, copying may add about this many percent to the time.
const COPYING: f64 = 2.0;

/// What [`Model::split`] may spend, and when it has done enough.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SplitOptions {
    /// The most arithmetic to add, in percent of the model's. The default is 10, and with 0 nothing
    /// is computed twice.
    pub extra_work: f64,
    /// Asks for the quickest rewrite that fits an arena of this size, and not for the smallest.
    pub arena: Option<u64>,
    /// Searches for about a tenth as long, which is enough to tell what there is to gain.
    pub is_quick: bool,
}

impl Default for SplitOptions {
    fn default() -> Self {
        Self { extra_work: 10.0, arena: None, is_quick: false }
    }
}

/// A model whose layers run a piece at a time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// The `.tflite` file, with its plan.
    pub file: Vec<u8>,
    /// The arena that it needs.
    pub arena: ArenaSize,
    /// The arithmetic that was added, in percent of the model's.
    pub extra_work: f64,
}

impl Model<'_> {
    /// The model rewritten by channels and by rows, with the same output bits and a plan for
    /// `runtime`. The search counts work and not time, so it gives the same file on every machine.
    /// It calls `watch` often, for showing progress.
    ///
    /// Returns `None` if no rewrite needs fewer than `to_beat` bytes, which should be the arena of
    /// the model once it is [planned](Self::embed), or if there is an
    /// [obstacle](Self::obstacle_to_splitting).
    ///
    /// # Errors
    /// [`ModelError::CannotEmbed`] or [`ModelError::Damaged`], if the file cannot be rewritten.
    pub fn split(
        &self,
        runtime: Runtime,
        options: SplitOptions,
        to_beat: u64,
        mut watch: impl FnMut(),
    ) -> Result<Option<Split>, ModelError> {
        if options.arena >= Some(to_beat) || self.obstacle_to_splitting(runtime).is_some() {
            return Ok(None);
        }
        let mut split = self.searched(runtime, options, &mut watch)?;
        // What fits by the estimate may not once it is placed whole. A search from the start then
        // gives just what it would with no arena, so the size that that reports always fits.
        if split.is_none() && options.arena.is_some() {
            split = self.searched(runtime, SplitOptions { arena: None, ..options }, &mut watch)?;
        }
        Ok(split.filter(|it| it.arena.bytes < to_beat))
    }

    /// A quick rewrite that fits the arena, or with no arena the smallest.
    fn searched(
        &self,
        runtime: Runtime,
        options: SplitOptions,
        mut watch: impl FnMut(),
    ) -> Result<Option<Split>, ModelError> {
        let before = Cost::of(&self.graph, runtime);
        let share = |whole: u64, percent: f64| (whole as f64 * percent / 100.0) as u64;
        let most = Cost {
            work: share(before.work, options.extra_work),
            time: share(before.time, options.extra_work + COPYING).max(100_000),
            ..before
        };
        let (work, count) = if options.is_quick { (60_000, 1) } else { (800_000, 6) };
        let mut search = Search::new(Stretches::of(&self.graph, runtime), most, work, &mut watch);
        let ArenaSize { records, kernel_data, variables, .. } = self.arena(runtime)?;
        let room = |most| {
            ArenaSize::without_margin(most).saturating_sub(records + kernel_data + variables)
        };
        let polisher = Polisher {
            graph: &self.graph,
            runtime,
            before,
            most,
            work: PLACING_WORK.min(4 * work),
        };
        let mut found = Vec::new();
        for rewrites in search.recipes(options.arena.map_or(0, room), count, work / 2, &mut watch) {
            match self.rewritten(&polisher, &rewrites)? {
                Some(split) if options.arena >= Some(split.arena.bytes) => return Ok(Some(split)),
                split => found.extend(split.map(|it| (it, rewrites))),
            }
            watch();
        }
        if options.arena.is_some() {
            return Ok(None);
        }
        found.sort_by_key(|it| it.0.arena.bytes);
        for index in 0..found.len().min(count / 2) {
            let rewrites = polisher.polished(found[index].1.clone(), POLISHING_TRIES, &mut watch);
            found.extend(self.rewritten(&polisher, &rewrites)?.map(|it| (it, rewrites)));
        }
        Ok(found.into_iter().map(|it| it.0).min_by_key(|it| it.arena.bytes))
    }

    /// Why it cannot be [split](Self::split), whatever there might be to gain.
    pub fn obstacle_to_splitting(&self, runtime: Runtime) -> Option<String> {
        let graph = &self.graph;
        let mut is_written: Vec<_> =
            graph.tensors.iter().map(|it| it.storage != Storage::Arena).collect();
        let outputs = graph.operators.iter().flat_map(|it| &it.outputs);
        let mut written = graph.subgraphs[0].inputs.iter().chain(outputs);
        let obstacle =
            self.refusal().or_else(|| self.obstacle(runtime, self.metadata.plan.as_ref(), 0));
        let reason = if let Some(obstacle) = obstacle {
            return Some(obstacle);
        } else if graph.subgraphs.len() > 1 {
            "it has several subgraphs"
        } else if graph.operators.len() > MOST_OPERATORS || graph.tensors.len() > 5 * MOST_OPERATORS
        {
            "it has over 2,000 operators or 10,000 tensors"
        } else if graph.tensors.iter().any(|it| it.bytes() >= 1 << 30) {
            "it has a tensor of 1 GiB or more"
        } else if written.any(|&tensor| std::mem::replace(&mut is_written[tensor], true)) {
            "it writes a tensor twice"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }

    fn rewritten(
        &self,
        polisher: &Polisher,
        rewrites: &Rewrites,
    ) -> Result<Option<Split>, ModelError> {
        let Polisher { runtime, before, work, .. } = *polisher;
        let Some((graph, added)) = polisher.applied(rewrites) else { return Ok(None) };
        let bands = Bands::of(&graph, runtime);
        // A longer search takes another course, and so may end higher.
        let placement =
            std::cmp::min_by_key(place(&bands, work), place(&bands, 5 * work), |it| it.height);
        if placement.height > i32::MAX as u64 {
            return Ok(None);
        }
        let file =
            write::file(self, &graph, &metadata::entries(&placement.offsets, runtime.kernels))?;
        let written = Model::read(&file)?;
        debug_assert_eq!(written.doubt(), None);
        let arena = written.arena(runtime)?;
        let extra_work = 100.0 * added.work as f64 / before.work.max(1) as f64;
        Ok(Some(Split { file, arena, extra_work }))
    }
}
