//! From what an allocator logged, by address, to a trace.

use std::collections::{BTreeMap, HashSet};

use tenure_text::labels::EARLIER;

use crate::details::{Details, FailedRequest, Format, NO_ADDRESS, Region};
use crate::names::{Interner, Label, Origin, tail};
use crate::{Cause, MAX_ROWS, Op, Request, Trace, steps};

/// It is small under test, so that tests reach it.
const MOST_ENTRIES: usize = if cfg!(test) { 1000 } else { MAX_ROWS as usize };

struct Block {
    address: u64,
    bytes: u64,
    origin: Origin,
}

/// A log as it is read. It may begin mid-run, have lost entries, and mark no steps.
pub(crate) struct Timeline {
    blocks: Vec<Block>,
    /// The blocks that were alive before the first entry.
    earlier: Vec<usize>,
    ops: Vec<Op>,
    events: usize,
    has_request_in_step: bool,
    live: BTreeMap<u64, usize>,
    freed: HashSet<u64>,
    pub(crate) names: Interner,
    details: Details,
    lost_frees: u64,
    stray_frees: u64,
}

impl Timeline {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            blocks: Vec::new(),
            earlier: Vec::new(),
            ops: Vec::new(),
            events: 0,
            has_request_in_step: false,
            live: BTreeMap::new(),
            freed: HashSet::new(),
            names: Interner::default(),
            details: Details { format, ..Details::default() },
            lost_frees: 0,
            stray_frees: 0,
        }
    }

    pub(crate) fn name(&mut self, allocator: &str) {
        self.details.allocator = tail(allocator).to_owned();
    }

    pub(crate) fn note(&mut self, text: String) {
        self.details.notes.push(text);
    }

    fn push(&mut self, op: Op) {
        self.events += 1;
        self.ops.push(op);
    }

    fn add(&mut self, address: u64, bytes: u64, origin: Origin) -> usize {
        self.blocks.push(Block { address, bytes, origin });
        self.blocks.len() - 1
    }

    pub(crate) fn allocate(&mut self, address: u64, bytes: u64, origin: Origin) {
        let index = self.add(address, bytes, origin);
        if let Some(lost) = self.live.insert(address, index) {
            self.lost_frees += 1;
            self.push(Op::Free(lost));
        }
        self.push(Op::Allocate(index));
        self.has_request_in_step = true;
    }

    /// Adds a block that was alive from the start, unless the log has seen its address.
    pub(crate) fn was_alive(&mut self, address: u64, bytes: u64, origin: Origin) {
        if !self.live.contains_key(&address) && !self.freed.contains(&address) {
            let index = self.add(address, bytes, origin);
            self.earlier.push(index);
            self.live.insert(address, index);
        }
    }

    /// Adds what is missing of `bytes` that were alive at the start, as one block.
    pub(crate) fn began_with(&mut self, bytes: u64) {
        let known = self.earlier.iter().map(|&index| self.blocks[index].bytes);
        let rest = known.fold(bytes, u64::saturating_sub);
        if rest > 0 {
            let label = self.names.label(EARLIER);
            self.was_alive(NO_ADDRESS, rest, label.into());
        }
    }

    pub(crate) fn free(&mut self, address: u64, bytes: u64) {
        self.was_alive(address, bytes, Origin::default());
        match self.live.remove(&address) {
            Some(index) => self.push(Op::Free(index)),
            None => self.stray_frees += 1,
        }
        self.freed.insert(address);
    }

    /// Frees the blocks from `address` up that make up `bytes`.
    pub(crate) fn rewind(&mut self, address: u64, mut bytes: u64) {
        // The lowest may be from before the log, and then those above it end the count.
        let is_known = self.live.contains_key(&address);
        while bytes > 0
            && let Some((&start, &index)) = self.live.range(address..).next()
            && let Some(left) = bytes.checked_sub(self.blocks[index].bytes)
        {
            self.free(start, 0);
            bytes = left;
        }
        if bytes > 0 && !is_known {
            self.free(address, bytes);
        }
    }

    pub(crate) fn refused(&mut self, bytes: u64, label: Label, device_free: Option<u64>) {
        let held = self.details.held.last().map(|&(_, held)| held);
        let capacity = device_free.zip(held).map(|(free, held)| free.saturating_add(held));
        let label = self.names.names.text(label).to_owned();
        self.details.failures.push(FailedRequest { event: self.events, bytes, label, capacity });
    }

    pub(crate) fn end_step(&mut self) {
        self.ops.push(Op::EndStep);
        self.has_request_in_step = false;
    }

    /// For marks that may lie outside the log: it ends no step that has no request.
    pub(crate) fn end_step_if_begun(&mut self) -> bool {
        let has_begun = self.has_request_in_step;
        if has_begun {
            self.end_step();
        }
        has_begun
    }

    /// What was held between two events stays on record if it was more.
    pub(crate) fn held(&mut self, bytes: u64) {
        let held = &mut self.details.held;
        held.pop_if(|last| last.0 == self.events && last.1 <= bytes);
        set_from(held, self.events, bytes);
    }

    pub(crate) fn time(&mut self, micros: u64) {
        self.details.times.pop_if(|last| last.0 == self.events);
        set_from(&mut self.details.times, self.events, micros);
    }

    fn now(&self) -> Option<u64> {
        self.details.times.last().map(|&(_, micros)| micros)
    }

    /// Returns the number for [`Self::leave`].
    pub(crate) fn enter(&mut self, name: Label) -> usize {
        let (events, micros) = (self.events..self.events, self.now().map(|now| now..now));
        self.details.regions.push(Region { name, events, micros });
        self.details.regions.len() - 1
    }

    pub(crate) fn leave(&mut self, region: usize) {
        let (now, region) = (self.now(), &mut self.details.regions[region]);
        region.events.end = self.events;
        region.micros.iter_mut().zip(now).for_each(|(micros, now)| micros.end = now);
    }

    /// For a log whose addresses were made up to pair its frees.
    #[cfg(feature = "step-stats")]
    pub(crate) fn forget_addresses(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.address = NO_ADDRESS);
    }

    /// A reader asks after each entry, so that a log is refused before it fills the memory.
    pub(crate) fn check_length(&self) -> Result<(), Cause> {
        let entries = self.ops.len()
            + self.earlier.len()
            + self.details.regions.len()
            + self.details.failures.len();
        if entries > MOST_ENTRIES { Err(Cause::TooManyEvents) } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Trace, Cause> {
        self.check_length()?;
        self.note_oddities();
        let Self { blocks, earlier, mut ops, mut details, names, .. } = self;
        details.names = names.finish(&mut details.notes);
        if !ops.contains(&Op::EndStep) && !ops.is_empty() {
            let note;
            (ops, note) = steps::mark(&ops, |index| (blocks[index].bytes, blocks[index].origin));
            details.notes.push(note);
        }
        details.postpone(earlier.len());
        if !earlier.is_empty() {
            ops.splice(..0, earlier.iter().map(|&index| Op::Allocate(index)).chain([Op::EndStep]));
        }

        // Requests are numbered in their order, in which the earlier blocks now come first.
        let mut numbers = vec![0; blocks.len()];
        let (mut trace, mut live) = (Trace::default(), 0u64);
        for op in &mut ops {
            match op {
                Op::Allocate(block) => {
                    let (index, Block { address, bytes, origin }) =
                        (trace.requests.len(), &blocks[*block]);
                    live = live.checked_add(*bytes).ok_or(Cause::TooManyBytes)?;
                    trace.peak_live_bytes = trace.peak_live_bytes.max(live);
                    trace.requests.push(Request {
                        id: index as u64,
                        bytes: *bytes,
                        outlives_step: true,
                    });
                    details.addresses.push(*address);
                    details.origins.push(*origin);
                    numbers[*block] = index;
                    *block = index;
                }
                Op::Free(block) => {
                    live -= blocks[*block].bytes;
                    *block = numbers[*block];
                }
                Op::EndStep => {}
            }
        }
        trace.set_ops(ops);
        Ok(Trace { details, ..trace })
    }

    fn note_oddities(&mut self) {
        let oddities = [
            (self.earlier.len() as u64, "Blocks alive before the log began, put in a first step"),
            (self.lost_frees, "Blocks with no free, ended where their address was used again"),
            (self.stray_frees, "Frees of blocks that were already freed, left out"),
            (self.details.failures.len() as u64, "Requests that failed, left out"),
        ];
        for (count, what) in oddities.into_iter().filter(|&(count, _)| count > 0) {
            self.note(format!("{what}: {count}."));
        }
    }
}

fn set_from(series: &mut Vec<(usize, u64)>, event: usize, value: u64) {
    if series.last().is_none_or(|&(_, last)| last != value) {
        series.push((event, value));
    }
}
