//! Everything in a workspace but the front's cursor, and what happens when the front is not enough.

use alloc::boxed::Box;

use super::front::Front;
use super::ledger::{Entry, Ledger};
use crate::backing::Backing;
use crate::policy::Policy;
use crate::store::Store;
use crate::{Block, Config, Counters, Error, Event, Shortage};

/// With the front on such a boundary, a request's padding does not depend on where the front lies.
const FRONT_ALIGNMENT: u64 = 4096;

pub(super) type Hook = Box<dyn FnMut(Event) + Send>;

/// Where a scope began.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) depth: usize,
    offset: u64,
    spilled: Spilled,
}

/// A spill counts until its scope ends, even if it is dropped sooner, as it would in the front.
#[derive(Clone, Copy, Default)]
struct Spilled {
    bytes: u64,
    count: u64,
    /// The most that the same requests could have lost to alignment in the front.
    padding: u64,
}

pub(super) struct State<B> {
    pub(super) store: Store<B>,
    pub(super) policy: Policy,
    pub(super) hook: Option<Hook>,
    front_block: Option<Block>,
    ledger: Ledger,
    spilled: Spilled,
    this_cycle: u64,
    peak_live: u64,
    refusals: u64,
    held_as_last_told: u64,
}

/// What a scope needs of its workspace, whatever the backing.
pub(super) trait Source {
    /// Serves a request that [`Front::take`] did not. Returns its address and its ticket.
    fn scratch(
        &mut self,
        front: &Front,
        depth: usize,
        size: u64,
        align: u64,
    ) -> Result<(u64, usize), Error>;
    fn settle(&mut self, front: &Front, ticket: usize);
    fn allocate(&mut self, front: &Front, size: u64, align: u64) -> Result<Block, Error>;
    fn free(&mut self, front: &Front, block: Block) -> Result<(), Error>;
    fn open(&self, front: &Front, depth: usize) -> Mark;
    fn close(&mut self, front: &Front, mark: Mark);
    fn counters(&self, front: &Front) -> Counters;
}

impl<B: Backing> State<B> {
    pub(super) fn new(backing: B, config: Config) -> Self {
        Self {
            store: Store::new(backing, config.limit, config.soft_cap),
            policy: Policy::new(config),
            hook: None,
            front_block: None,
            ledger: Ledger::EMPTY,
            spilled: Spilled::default(),
            this_cycle: 0,
            peak_live: 0,
            refusals: 0,
            held_as_last_told: 0,
        }
    }

    #[inline(always)]
    fn live(&self, front: &Front) -> u64 {
        self.store.live() - front.size() + front.offset()
    }

    #[inline(always)]
    fn demand(&self, front: &Front) -> u64 {
        front.offset().saturating_add(self.spilled.bytes).saturating_add(self.spilled.padding)
    }

    /// The front's cursor moves unseen, so this is called before anything lowers the live bytes.
    #[inline(always)]
    fn note_peak(&mut self, front: &Front) {
        self.peak_live = self.peak_live.max(self.live(front));
    }

    /// Events go out only once the state is whole, because the hook may panic.
    #[inline(always)]
    pub(super) fn tell(&mut self, event: Option<Event>) {
        if self.hook.is_some() {
            core::hint::cold_path();
            self.call_hook(event);
        }
    }

    #[cold]
    #[inline(never)]
    fn call_hook(&mut self, event: Option<Event>) {
        let bytes = self.store.backing.held();
        let changed = core::mem::replace(&mut self.held_as_last_told, bytes) != bytes;
        if let Some(hook) = &mut self.hook {
            changed.then_some(Event::Held { bytes }).into_iter().chain(event).for_each(hook);
        }
    }

    /// The unused part of the front is only a cache, so it goes before a request is refused.
    pub(super) fn give_up_front(&mut self, front: &Front) -> bool {
        let Some(mut block) = self.front_block.take() else { return false };
        let offset = front.offset();
        let gained = offset == 0 || self.store.truncate(&mut block, offset);
        match offset {
            0 => self.store.free(block),
            _ => self.front_block = Some(block),
        }
        front.replace(self.front_block.as_ref(), self.hook.is_some());
        front.rewind(offset);
        self.policy.front_refused();
        gained
    }

    #[inline(always)]
    fn pool_block(&mut self, front: &Front, size: u64, align: u64) -> Result<Block, Error> {
        match self.store.allocate_quickly(size, align) {
            Some(block) => Ok(block),
            None => self.pool_block_slowly(front, size, align),
        }
    }

    #[cold]
    #[inline(never)]
    fn pool_block_slowly(&mut self, front: &Front, size: u64, align: u64) -> Result<Block, Error> {
        let mut result = self.store.allocate(size, align);
        if let Err(Error::OutOfMemory(shortage)) = &result
            && size <= (shortage.held - self.live(front)).saturating_add(shortage.largest_free)
            && self.give_up_front(front)
        {
            result = self.store.allocate(size, align);
        }
        result.map_err(|error| self.refuse(front, size, error))
    }

    #[cold]
    fn refuse(&mut self, front: &Front, size: u64, mut error: Error) -> Error {
        if let Error::OutOfMemory(shortage) = &mut error {
            shortage.live = self.live(front);
        }
        self.refusals += 1;
        self.tell(Some(Event::Refused { size }));
        error
    }

    #[inline]
    pub(super) fn end_cycle(&mut self, front: &Front) {
        self.close(front, Mark::default());
        let total = core::mem::take(&mut self.this_cycle);
        if let Some(sizes) = self.policy.end_cycle(total, front.size()) {
            self.resize_front(front, sizes);
        }
        self.tell(Some(Event::CycleEnded));
    }

    /// The front is only for speed. If it cannot be had, the pool goes on serving.
    #[cold]
    fn resize_front(&mut self, front: &Front, sizes: [u64; 2]) {
        let old_size = front.size();
        if let Some(old) = self.front_block.take() {
            front.replace(None, true);
            self.store.free(old);
        }
        // If the new front lies elsewhere, the old one's pages must not stay held for nothing.
        let mut take = |size| self.store.allocate_from_idle(size, FRONT_ALIGNMENT).ok();
        self.front_block = sizes.into_iter().find_map(&mut take).or_else(|| {
            self.policy.front_refused();
            (old_size > 0).then(|| take(old_size))?
        });
        front.replace(self.front_block.as_ref(), self.hook.is_some());
    }

    #[inline(never)]
    fn settle_from(&mut self, front: &Front, depth: usize) {
        while let Some(ticket) = self.ledger.newest_from(depth) {
            self.settle(front, ticket);
        }
    }
}

impl<B: Backing> Source for State<B> {
    fn scratch(
        &mut self,
        front: &Front,
        depth: usize,
        size: u64,
        align: u64,
    ) -> Result<(u64, usize), Error> {
        if self.ledger.prepare().is_err() {
            let error = self.store.shortage(Shortage::Records, size);
            return Err(self.refuse(front, size, error));
        }
        let (address, entry) = match front.take_watched(size, align) {
            Some(address) => (address, Entry::Watched { address, size }),
            None => {
                let unit = self.policy.config.alignment;
                let block = self.pool_block(front, size, align.max(unit))?;
                let Spilled { bytes, count, padding } = &mut self.spilled;
                *bytes = bytes.saturating_add(front.round(size));
                *padding = padding.saturating_add(align.saturating_sub(unit));
                *count += 1;
                (block.address(), Entry::Spill(block))
            }
        };
        let ticket = self.ledger.add(entry, depth);
        self.tell(Some(Event::Allocated { address, size }));
        Ok((address, ticket))
    }

    fn settle(&mut self, front: &Front, ticket: usize) {
        self.note_peak(front);
        let (address, size) = match self.ledger.remove(ticket) {
            Entry::Watched { address, size } => (address, size),
            Entry::Spill(block) => {
                let place = (block.address(), block.size());
                self.store.free(block);
                place
            }
        };
        self.tell(Some(Event::Freed { address, size }));
    }

    #[inline(always)]
    fn allocate(&mut self, front: &Front, size: u64, align: u64) -> Result<Block, Error> {
        let block = self.pool_block(front, size, align)?;
        self.tell(Some(Event::Allocated { address: block.address(), size }));
        Ok(block)
    }

    #[inline(always)]
    fn free(&mut self, front: &Front, block: Block) -> Result<(), Error> {
        self.store.check_owner(&block)?;
        self.note_peak(front);
        let (address, size) = (block.address(), block.size());
        self.store.free(block);
        self.tell(Some(Event::Freed { address, size }));
        Ok(())
    }

    fn open(&self, front: &Front, depth: usize) -> Mark {
        Mark { depth, offset: front.offset(), spilled: self.spilled }
    }

    #[inline]
    fn close(&mut self, front: &Front, mark: Mark) {
        self.note_peak(front);
        self.this_cycle = self.this_cycle.max(self.demand(front));
        front.rewind(mark.offset);
        self.spilled = mark.spilled;
        if self.ledger.newest_from(mark.depth).is_some() {
            self.settle_from(front, mark.depth);
        }
    }

    fn counters(&self, front: &Front) -> Counters {
        let mut counters = Counters {
            live_bytes: self.live(front),
            peak_live_bytes: self.peak_live.max(self.live(front)),
            refusals: self.refusals,
            cycles: self.policy.cycles,
            front_bytes: front.size(),
            front_offset: front.offset(),
            spilled_bytes: self.spilled.bytes,
            spills: self.spilled.count,
            this_cycle_bytes: self.this_cycle.max(self.demand(front)),
            last_cycle_bytes: self.policy.last_cycle,
            max_cycle_bytes: self.policy.max_cycle,
            ..Counters::default()
        };
        self.store.backing.report(&mut counters);
        counters
    }
}
