//! The figures and the trace. They hear of each request, and have no say in it.

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::shard::Tally;
use super::{HostPool, LARGE};
use crate::HostStatistics;
use crate::trace::{Row, Tracing};

#[derive(Debug)]
pub(crate) struct Observers {
    /// The peaks, and the counts that leave out the shards.
    figures: HostStatistics,
    /// What the shards had counted when this process was forked.
    inherited: Tally,
    pub(crate) tracing: Tracing,
    /// The trace's number for each live block.
    ids: HashMap<u64, u64, FxBuildHasher>,
    next_id: u64,
    /// The bytes that this process has asked for while its trace was due.
    untraced: u64,
}

impl Observers {
    pub(super) const NEW: Self = Self {
        figures: HostStatistics::ZERO,
        inherited: Tally::ZERO,
        tracing: Tracing::OFF,
        ids: HashMap::with_hasher(FxBuildHasher),
        next_id: 0,
        untraced: 0,
    };

    pub(super) fn count_requests(&mut self, count: u64, bytes: u64) {
        self.figures.requests += count;
        self.figures.requested_bytes = self.figures.requested_bytes.saturating_add(bytes);
    }

    pub(super) fn trace_request(&mut self, address: u64, size: u64) {
        self.trace_block(address, |id| Row::Request { id, size });
    }

    fn trace_block(&mut self, address: u64, row: impl FnOnce(u64) -> Row) {
        if self.tracing.is_open() && self.ids.try_reserve(1).is_ok() {
            self.ids.insert(address, self.next_id);
            self.tracing.add(row(self.next_id));
            self.next_id += 1;
        }
    }

    pub(super) fn trace_free(&mut self, address: u64) {
        if let Some(id) = self.ids.remove(&address) {
            self.tracing.add(Row::Free { id });
        }
    }
}

impl HostPool<'_> {
    /// Comes before a request. A process that asks for next to nothing, such as a shell, gets no trace.
    pub(super) fn expect_request(&mut self, size: u64) {
        if self.observers.tracing.is_on() {
            match self.observers.untraced.saturating_add(size) {
                untraced if untraced < LARGE as u64 => self.observers.untraced = untraced,
                _ => self.open_trace(),
            }
        }
    }

    /// A trace begins with the blocks that are alive, so that their frees make sense.
    pub(crate) fn open_trace(&mut self) {
        if !self.observers.tracing.open_if_due() {
            return;
        }
        self.observers.ids.clear();
        self.shared.last_pages.forget_all();
        self.each_shard(|_, shard| shard.shorten_leash());
        // What a new process took while it waited is too little to be worth a row without a label.
        if self.table.count() == 0 && self.shards.total.live <= self.observers.untraced {
            return;
        }
        let earlier = |observers: &mut Observers, (address, size)| {
            observers.trace_block(address, |id| Row::Earlier { id, size });
        };
        self.table.blocks().for_each(|block| earlier(&mut self.observers, block));
        self.each_shard(|pool, shard| {
            shard.blocks().for_each(|block| earlier(&mut pool.observers, block));
        });
    }

    pub(super) fn note_refusal(&mut self, size: u64) {
        self.observers.figures.refusals += 1;
        self.open_trace();
        self.observers.tracing.add(Row::Refused { size });
    }

    pub(super) fn note_peaks(&mut self) {
        let (now, peaks) = (self.figures(), &mut self.observers.figures);
        peaks.peak_live_bytes = peaks.peak_live_bytes.max(now.live_bytes);
        peaks.peak_held_bytes = peaks.peak_held_bytes.max(now.held_bytes);
        peaks.peak_live_blocks = peaks.peak_live_blocks.max(now.live_blocks);
    }

    /// The figures, with the shards' as the pool last heard them.
    pub(crate) fn figures(&self) -> HostStatistics {
        let (Observers { figures, inherited, .. }, shards) = (&self.observers, &self.shards.total);
        HostStatistics {
            live_bytes: self.table.sums.live + shards.live + self.system_bytes(),
            held_bytes: self.holdings().held + self.system_bytes(),
            live_blocks: self.table.count() + shards.blocks,
            requests: figures.requests + shards.requests - inherited.requests,
            requested_bytes: (figures.requested_bytes)
                .saturating_add(shards.requested - inherited.requested),
            backing_calls: self.memory.calls + self.plain.calls,
            page_moves: self.memory.moves + self.plain.moves,
            limit_bytes: self.limit,
            ..*figures
        }
    }

    /// The figures as they stand.
    pub fn statistics(&mut self) -> HostStatistics {
        self.each_shard(|_, _| ());
        self.note_peaks();
        self.figures()
    }

    /// The live and held bytes, without those of the system's allocator.
    pub(crate) fn live_and_held(&mut self) -> [u64; 2] {
        let figures = self.statistics();
        [figures.live_bytes, figures.held_bytes].map(|bytes| bytes - self.system_bytes())
    }

    /// Lowers each peak to the figure as it stands.
    pub(crate) fn reset_peak(&mut self) {
        let peaks = &mut self.observers.figures;
        (peaks.peak_live_bytes, peaks.peak_held_bytes, peaks.peak_live_blocks) = (0, 0, 0);
        self.statistics();
    }

    /// Marks the end of a step, in the figures and the trace.
    pub(crate) fn end_step(&mut self) {
        self.observers.figures.steps += 1;
        self.open_trace();
        self.observers.tracing.add(Row::EndStep);
    }

    /// A forked child counts and traces for itself.
    pub(super) fn observe_child(&mut self) {
        self.observers.figures = HostStatistics::ZERO;
        self.observers.untraced = 0;
        self.observers.tracing.enter_child();
        self.each_shard(|_, _| ());
        self.observers.inherited = self.shards.total;
        self.note_peaks();
    }
}
