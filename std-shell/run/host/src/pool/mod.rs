//! The pool with one owner: the core's placement and page policy over the process's memory.

mod density;
mod evidence;
mod memory;
mod resize;
mod retention;

use core::ops::Range;
use core::ptr::NonNull;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;
use tenure_core::{Block, Error, Heap, Shortage};

use memory::PAGE;
pub(crate) use retention::TICK;

use crate::trace::{Row, Tracing};
use crate::{HostStatistics, os};
use density::{Fresh, GIANT, History};
use memory::Memory;
use retention::{Retention, SLACK, UNATTENDED, Verdict};

/// Why the pool did not serve a request. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It would pass the limit, and so must fail.
    Limit,
    /// Anything else. The system's allocator may yet serve it.
    Unable,
}

#[derive(Debug)]
struct Entry {
    block: Block,
    /// The number of the request that gave it this size.
    id: u64,
    is_zeroed: bool,
}

fn bytes_of(block: &Block) -> Range<u64> {
    block.address()..block.address() + block.size()
}

/// What the pool may take beyond the program's needs, under `ulimit -v`.
fn share_of_addresses() -> u64 {
    os::mapping_limit() / 8
}

/// A new block.
#[derive(Debug)]
#[must_use]
pub struct Granted {
    start: NonNull<u8>,
    /// What has still to be cleared. That is left until the pool's lock is released.
    dirty: heapless::Vec<Range<u64>, 8>,
}

impl Granted {
    /// Clears the block if that was asked for, and returns its start.
    ///
    /// # Safety
    /// The block must not have been freed, nor its pool dropped.
    pub unsafe fn finish(self) -> NonNull<u8> {
        // SAFETY: the ranges lie in the block, which nothing else has seen.
        self.dirty.into_iter().for_each(|range| unsafe { clear(range) });
        self.start
    }
}

unsafe fn clear(range: Range<u64>) {
    // SAFETY: the caller owns the range.
    unsafe { os::pointer::<u8>(range.start).write_bytes(0, (range.end - range.start) as usize) };
}

/// Blocks that are known by their address, as `malloc`'s are.
#[derive(Debug)]
pub struct HostPool {
    heap: Heap<Memory>,
    blocks: HashMap<u64, Entry, FxBuildHasher>,
    history: History,
    /// The newest giant block, and what it was given.
    on_trial: Option<(u64, Fresh)>,
    retention: Retention,
    /// Whether small pages that prove dense are worth replacing.
    promotes: bool,
    figures: HostStatistics,
    /// The requests of the processes that this one was forked from.
    first_id: u64,
    pub(crate) tracing: Tracing,
}

impl HostPool {
    /// `None` if the process has no addresses or no memory to spare.
    pub fn new() -> Option<Self> {
        Some(Self {
            heap: Heap::new(Memory::new()?).ok()?,
            blocks: HashMap::default(),
            history: History::NONE,
            on_trial: None,
            retention: Retention::NEW,
            promotes: false,
            figures: HostStatistics::default(),
            first_id: 0,
            tracing: Tracing::OFF,
        })
    }

    /// Every block lies in these addresses. Other mappings may too.
    pub fn addresses(&mut self) -> Range<u64> {
        self.heap.backing().addresses()
    }

    /// Serves a request. `align` must be a power of two.
    ///
    /// # Errors
    /// A [`Refusal`], which says whether the system's allocator may still be asked.
    pub fn allocate(&mut self, size: u64, align: u64, is_zeroed: bool) -> Result<Granted, Refusal> {
        self.admit(size)?;
        let (fresh, cap) = self.prepare(size, is_zeroed);
        let block = self.heap.allocate(size, align, cap).map_err(|error| self.refuse(&error))?;
        let (bytes, memory) = (bytes_of(&block), self.heap.backing());
        if !fresh.takes_idle_pages() {
            // SAFETY: the block is new.
            unsafe { memory.renew(&bytes) };
        }
        let start = NonNull::new(os::pointer(bytes.start)).expect("no pool starts at 0");
        let mut dirty = heapless::Vec::<Range<u64>, 8>::new();
        memory.give_out(bytes, |range| match dirty.last_mut() {
            _ if !is_zeroed => {}
            Some(last) if last.end == range.start => last.end = range.end,
            // SAFETY: the block is new.
            _ => dirty.push(range).unwrap_or_else(|range| unsafe { clear(range) }),
        });
        if size >= GIANT {
            self.on_trial = Some((block.address(), fresh));
        }
        self.enter(block, is_zeroed);
        Ok(Granted { start, dirty })
    }

    /// Makes room in the table. A block that is large for `ulimit -v` is left to the system's
    /// allocator, which can move it without needing its addresses twice.
    fn admit(&mut self, size: u64) -> Result<(), Refusal> {
        if size >= GIANT && self.heap.limit().is_none() && size > share_of_addresses() {
            return Err(Refusal::Unable);
        }
        self.blocks.try_reserve(1).map_err(|_| Refusal::Unable)
    }

    /// Chooses where the pages of a request come from, and the most to hold before idle ones go.
    fn prepare(&mut self, size: u64, is_zeroed: bool) -> (Fresh, u64) {
        if size >= GIANT {
            self.end_trial();
        }
        let fresh = self.history.predict(size, is_zeroed);
        self.heap.backing().fresh = fresh;
        let slack = if size < PAGE { SLACK } else { 0 };
        let most = (self.heap.held() - self.heap.idle() + slack).saturating_add(size);
        (fresh, if fresh == Fresh::Sparse { u64::MAX } else { most })
    }

    fn refuse(&mut self, error: &Error) -> Refusal {
        self.heap.backing().missed = 0;
        self.settle();
        match error {
            Error::OutOfMemory(shortage) if matches!(shortage.cause, Shortage::Limit(_)) => {
                self.figures.refusals += 1;
                self.trace(Row::Refused { size: shortage.requested });
                Refusal::Limit
            }
            _ => Refusal::Unable,
        }
    }

    /// Records a block that was just served. The table must have room.
    fn enter(&mut self, block: Block, is_zeroed: bool) {
        let (id, size) = (self.first_id + self.figures.requests, block.size());
        self.trace(Row::Request { id, size });
        self.blocks.insert(block.address(), Entry { block, id, is_zeroed });
        let memory = self.heap.backing();
        let missed = core::mem::take(&mut memory.missed);
        if memory.fresh.takes_idle_pages() || memory.fresh == Fresh::Unknown {
            self.retention.count_missed(missed);
        }
        self.settle();
        let figures = &mut self.figures;
        figures.requests += 1;
        figures.requested_bytes = figures.requested_bytes.saturating_add(size);
        figures.peak_live_bytes = figures.peak_live_bytes.max(self.heap.live());
        figures.peak_held_bytes = figures.peak_held_bytes.max(self.heap.held());
        figures.peak_live_blocks = figures.peak_live_blocks.max(self.blocks.len() as u64);
    }

    fn settle(&mut self) {
        self.heap.backing().settle();
        let spare = self.spare();
        self.retention.observe(self.heap.idle(), spare);
    }

    /// The bytes that may be resident though no block has them.
    fn spare(&mut self) -> u64 {
        (self.heap.held() - self.heap.live()).saturating_sub(self.heap.backing().holes)
    }

    /// The size of the block that starts at `address`, if there is one.
    pub fn size_of(&self, address: u64) -> Option<u64> {
        self.blocks.get(&address).map(|entry| entry.block.size())
    }

    /// Whether `address` is in memory that the pool has mapped.
    pub fn has_mapped(&mut self, address: u64) -> bool {
        self.heap.backing().is_mapped(address)
    }

    /// Frees the block that starts at `address`, and says whether there was one.
    ///
    /// # Safety
    /// Nothing may use the block afterwards.
    pub unsafe fn free(&mut self, address: u64) -> bool {
        let Some(id) = self.blocks.get(&address).map(|entry| entry.id) else { return false };
        self.trace(Row::Free { id });
        let Some(Entry { block, is_zeroed, .. }) = self.blocks.remove(&address) else {
            return false;
        };
        let bytes = bytes_of(&block);
        // SAFETY: the caller gives the block up, and it is readable once its access is restored.
        let is_sparse = unsafe {
            os::restore_access(&bytes);
            block.size() >= GIANT && self.judge(&bytes, is_zeroed)
        };
        if is_sparse {
            let _ = self.heap.free_and_release(block);
            self.settle();
        } else if let Ok(idle) = self.heap.free(block) {
            self.retain(bytes, idle.clone());
            if self.promotes && self.retention.is_attended() {
                // SAFETY: the pages are idle.
                unsafe { self.heap.backing().promote(&idle) };
            }
        }
        true
    }

    /// Gives back what may not be kept, now that `freed` is free and the pages of `idle` are idle.
    fn retain(&mut self, mut freed: Range<u64>, idle: Range<u64>) {
        self.give_back_idle(self.retention.allowance());
        if !self.retention.is_attended() && self.spare() > 2 * UNATTENDED {
            if idle.contains(&freed.start) {
                freed.start = idle.end.min(freed.end);
            }
            // SAFETY: no block has these bytes.
            let punched = unsafe { self.heap.backing().punch(freed) };
            self.retention.count_given_back(punched);
        }
        self.settle();
    }

    fn give_back_idle(&mut self, kept: u64) {
        let held = self.heap.held();
        // The backing's `release` cannot fail.
        let _ = self.heap.keep_idle(kept);
        self.heap.backing().settle();
        self.retention.count_given_back(held - self.heap.held());
    }

    /// Gives back all the memory that no block has.
    pub fn trim(&mut self) {
        self.give_back_idle(0);
        self.heap.for_each_gap(|memory, gap| {
            // SAFETY: no block has these bytes.
            self.retention.count_given_back(unsafe { memory.punch(gap) });
        });
    }

    /// Whether more would be kept if something called [`Self::tick`].
    pub fn wants_attending(&self) -> bool {
        self.retention.wants_attending()
    }

    /// Promises that [`Self::tick`] will be called often, until it or [`Self::retire`] ends that.
    pub fn attend(&mut self) {
        self.retention.attend();
        self.retention.ceiling = share_of_addresses();
        self.promotes = os::has_huge_pages();
    }

    /// Trims, and keeps little from now on.
    pub fn retire(&mut self) {
        self.trim();
        self.retention.retire();
    }

    /// Gives back what has been idle for long, and as much as the rest of the process has grown.
    /// Returns `false` once it has retired.
    pub fn tick(&mut self, growth: u64) -> bool {
        let idle = self.heap.idle();
        match self.retention.tick(idle, growth) {
            Verdict::GiveBack(bytes) => self.give_back_idle(idle - bytes),
            Verdict::Retire => self.retire(),
        }
        self.retention.is_attended()
    }

    /// Changes the most that may be held, unless live blocks occupy more.
    ///
    /// # Errors
    /// `LimitTooLow` if they do.
    pub fn set_limit(&mut self, limit: Option<u64>) -> Result<(), Error> {
        let result = self.heap.set_limit(limit);
        self.settle();
        result
    }

    /// The figures as they stand.
    pub fn statistics(&mut self) -> HostStatistics {
        HostStatistics {
            live_bytes: self.heap.live(),
            held_bytes: self.heap.held(),
            live_blocks: self.blocks.len() as u64,
            backing_calls: self.heap.backing().calls,
            page_moves: self.heap.backing().moves,
            limit_bytes: self.heap.limit(),
            ..self.figures
        }
    }

    /// Lowers each peak to the figure as it stands.
    pub fn reset_peak(&mut self) {
        self.figures.peak_live_bytes = self.heap.live();
        self.figures.peak_held_bytes = self.heap.held();
        self.figures.peak_live_blocks = self.blocks.len() as u64;
    }

    /// Marks the end of a step, in the figures and the trace.
    pub fn end_step(&mut self) {
        self.figures.steps += 1;
        self.trace(Row::EndStep);
    }

    /// A forked child counts and traces for itself.
    pub(crate) fn enter_child(&mut self) {
        self.first_id += core::mem::take(&mut self.figures).requests;
        self.reset_peak();
        self.tracing.enter_child();
    }

    /// A trace begins with the blocks that are alive, so that their frees make sense.
    pub(crate) fn open_trace(&mut self) {
        if self.tracing.open_if_due() {
            for Entry { block, id, .. } in self.blocks.values() {
                self.tracing.add(Row::Earlier { id: *id, size: block.size() });
            }
        }
    }

    fn trace(&mut self, row: Row) {
        self.open_trace();
        self.tracing.add(row);
    }
}
