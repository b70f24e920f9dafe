//! The heaps for blocks of 4 to 128 KiB. Each has a lock of its own, and is used by few threads.
//!
//! A shard packs blocks by best fit into pages that it leases from the pool. It makes no system call
//! and allocates nothing. It works on a *leash*, and a request that would pass that is made again
//! under the pool's lock, where the pool can look at the whole process.

mod chunk;

use core::ops::Range;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;
use tenure_core::Block;
use tenure_core::pool::{Cut, Placer};

use chunk::Chunk;

use super::directory::Directory;
use super::memory::{Idle, page_at, pages_inside};
use super::probe::Mark;
use super::system_heap::MOST_IN_A_HOLE;
use super::{LARGE, MID};
use crate::os::memory::{clear, len};
use crate::os::{PAGE, small_page};

/// A cache line, and the widest vector.
pub(super) const GRAIN: u64 = 64;

/// A shard's figures, in bytes but for the counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    pub(super) live: u64,
    pub(super) blocks: u64,
    pub(super) requests: u64,
    pub(super) requested: u64,
    /// The small pages that blocks touch.
    pub(super) occupied: u64,
    pub(super) idle: u64,
    pub(super) trusted: u64,
    pub(super) untouched: u64,
    /// All that blocks have ever been given with no memory behind it.
    pub(super) missed: u64,
    /// The leased pages that hold no block.
    pub(super) empty: u64,
}

impl Tally {
    pub(super) const ZERO: Self = Self {
        live: 0,
        blocks: 0,
        requests: 0,
        requested: 0,
        occupied: 0,
        idle: 0,
        trusted: 0,
        untouched: 0,
        missed: 0,
        empty: 0,
    };

    pub(super) fn held(&self) -> u64 {
        self.occupied + self.idle
    }

    pub(super) fn plus(self, other: &Self) -> Self {
        Self {
            live: self.live + other.live,
            blocks: self.blocks + other.blocks,
            requests: self.requests + other.requests,
            requested: self.requested + other.requested,
            occupied: self.occupied + other.occupied,
            idle: self.idle + other.idle,
            trusted: self.trusted + other.trusted,
            untouched: self.untouched + other.untouched,
            missed: self.missed + other.missed,
            empty: self.empty + other.empty,
        }
    }
}

/// How far a shard's figures may go before the pool hears of them.
#[derive(Clone, Debug)]
pub(super) struct Leash {
    pub(super) live: Range<u64>,
    pub(super) occupied: u64,
    pub(super) held: u64,
    pub(super) trusted: u64,
    pub(super) stride: u64,
}

impl Leash {
    /// Every request and every free goes to the pool.
    pub(super) const NONE: Self = Self {
        live: Range { start: u64::MAX, end: 0 },
        occupied: 0,
        held: 0,
        trusted: 0,
        stride: PAGE,
    };
}

/// Why a shard did not do what it was asked. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    Leash,
    Records,
    Room,
    /// A small block is served only from a hole between others.
    Hole,
    /// It would have to lend the top of the chunk at this address.
    Trust(u64),
    /// The program may have altered the pages that the block would give up.
    Renewal,
    /// No block starts at the address.
    Block,
}

#[derive(Debug)]
pub(crate) struct Shard {
    pub(super) leash: Leash,
    pub(super) tally: Tally,
    placer: Placer,
    blocks: HashMap<u64, Block, FxBuildHasher>,
    pub(super) chunks: HashMap<u64, Chunk, FxBuildHasher>,
}

/// The small pages that the cut's stretch touches, and no other block does.
#[inline(always)]
fn own_pages(cut: &Cut) -> Range<u64> {
    let (free, unit) = (pages_inside(&cut.gap), small_page());
    let start = free.start.max(cut.stretch.start / unit * unit);
    start..free.end.min(cut.stretch.end.next_multiple_of(unit)).max(start)
}

impl Shard {
    pub(crate) const fn new() -> Self {
        Self {
            leash: Leash::NONE,
            tally: Tally::ZERO,
            placer: Placer::new(GRAIN),
            blocks: HashMap::with_hasher(FxBuildHasher),
            chunks: HashMap::with_hasher(FxBuildHasher),
        }
    }

    #[inline(always)]
    fn may_take(&self, size: u64) -> Result<(), Want> {
        let Self { tally, leash, .. } = self;
        if tally.live >= leash.live.end
            || tally.occupied + size > leash.occupied
            || tally.held() > leash.held
        {
            Err(Want::Leash)
        } else if !self.placer.has_records() || self.blocks.len() == self.blocks.capacity() {
            Err(Want::Records)
        } else {
            Ok(())
        }
    }

    /// Has its next request or free go to the pool.
    pub(super) fn shorten_leash(&mut self) {
        self.leash = Leash::NONE;
    }

    pub(super) fn reserve(&mut self) -> bool {
        self.placer.reserve_records() && self.blocks.try_reserve(2).is_ok()
    }

    /// `align` must be a power of two, and at most a small page.
    #[inline]
    pub(crate) fn allocate(&mut self, size: u64, align: u64, is_zeroed: bool) -> Result<u64, Want> {
        self.may_take(size)?;
        let (block, cut) = self.placer.place(size, align).ok_or(if size < MID as u64 {
            Want::Hole
        } else {
            Want::Room
        })?;
        let address = block.address();
        if size < MID as u64 && len(&cut.gap) > MOST_IN_A_HOLE {
            self.placer.free(block);
            return Err(Want::Hole);
        }
        if let Err(want) = self.occupy(&cut, address, is_zeroed) {
            self.placer.free(block);
            return Err(want);
        }
        self.blocks.insert(address, block);
        self.tally.blocks += 1;
        self.count_request(0, size);
        Ok(address)
    }

    #[inline(always)]
    fn count_request(&mut self, old_size: u64, size: u64) {
        self.tally.live = self.tally.live - old_size + size;
        self.tally.requests += 1;
        self.tally.requested += size;
    }

    #[inline(always)]
    fn occupy(&mut self, cut: &Cut, block: u64, is_zeroed: bool) -> Result<(), Want> {
        let (pages, page) = (own_pages(cut), page_at(block).start);
        let chunk = self.chunks.get_mut(&page).expect("a leased page");
        let loan = chunk.above_top(&pages);
        let lent = if loan.is_empty() { 0 } else { chunk.idle.bytes_in(&loan) };
        if lent > 0 && self.tally.trusted + lent > self.leash.trusted {
            return Err(Want::Trust(page));
        }
        // SAFETY: the stretch is in a leased page, and is not yet the program's.
        unsafe {
            if is_zeroed {
                clear_used(&cut.stretch, &pages, &chunk.idle);
            }
            if lent > 0 {
                let mark = if is_zeroed { Mark::Zeros } else { Mark::Canary };
                let bytes = block..cut.stretch.end;
                chunk.lend(&loan, &bytes, mark, self.leash.stride, &mut self.tally);
            }
        }
        chunk.occupy(&pages, &mut self.tally);
        self.tally.empty -= u64::from(len(&cut.gap) == PAGE);
        Ok(())
    }

    #[inline(always)]
    fn vacate(&mut self, cut: &Cut) {
        let page = page_at(cut.stretch.start);
        let chunk = self.chunks.get_mut(&page.start).expect("a leased page");
        chunk.vacate(&own_pages(cut), &mut self.tally);
        if cut.gap.end == page.end {
            let is_empty = cut.gap.start == page.start;
            // glibc keeps a little room at the top of its heap, of which it has only one.
            let has_pad = !is_empty || self.tally.empty == 0;
            chunk.lower_top(cut.gap.start, has_pad, &mut self.tally);
            self.tally.empty += u64::from(is_empty);
        }
    }

    #[inline]
    pub(crate) fn free(&mut self, address: u64, directory: &Directory) -> Result<(), Want> {
        let is_leashed = self.tally.live < self.leash.live.start;
        if is_leashed || directory.may_be_altered(&(address..address + LARGE as u64)) {
            return Err(Want::Leash);
        }
        self.free_checked(address)
    }

    /// As [`Self::free`], once the pool has looked at the block's pages.
    #[inline]
    pub(super) fn free_checked(&mut self, address: u64) -> Result<(), Want> {
        let block = self.blocks.remove(&address).ok_or(Want::Block)?;
        self.tally.live -= block.size();
        self.tally.blocks -= 1;
        let cut = self.placer.free(block);
        self.vacate(&cut);
        Ok(())
    }

    /// Changes the size of a block where it is.
    pub(crate) fn resize(&mut self, at: u64, size: u64, directory: &Directory) -> Result<(), Want> {
        let old = self.bytes_of(at).ok_or(Want::Block)?;
        if size < len(&old) && directory.may_be_altered(&old) {
            return Err(Want::Renewal);
        }
        self.may_take(size.saturating_sub(len(&old)))?;
        let block = self.blocks.get_mut(&at).ok_or(Want::Block)?;
        if size <= len(&old) {
            let cut = self.placer.shrink(block, size);
            if !cut.stretch.is_empty() {
                self.vacate(&cut);
            }
        } else {
            let cut = self.placer.grow(block, size).ok_or(Want::Room)?;
            if !cut.stretch.is_empty()
                && let Err(want) = self.occupy(&cut, at, false)
            {
                self.placer.shrink(self.blocks.get_mut(&at).ok_or(Want::Block)?, len(&old));
                return Err(want);
            }
        }
        self.count_request(len(&old), size);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn bytes_of(&self, address: u64) -> Option<Range<u64>> {
        self.blocks.get(&address).map(|block| address..address + block.size())
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.blocks.iter().map(|(&address, block)| (address, block.size()))
    }

    /// Takes on a page, and says whether there were records for it.
    pub(super) fn add_chunk(&mut self, page: u64, idle: Idle) -> bool {
        let has_room = self.chunks.try_reserve(1).is_ok() && self.placer.add_range(page_at(page));
        if has_room {
            self.chunks.insert(page, Chunk::new(page, idle));
            self.tally.idle += idle.bytes();
            self.tally.empty += 1;
        }
        has_room
    }

    /// Gives up a page that holds no block.
    pub(super) fn remove_chunk(&mut self) -> Option<(u64, Chunk)> {
        let page = self.placer.remove_empty_range(PAGE)?.start;
        let mut chunk = self.chunks.remove(&page)?;
        chunk.lower_top(page, false, &mut self.tally);
        self.tally.idle -= chunk.idle.bytes();
        self.tally.untouched -= chunk.untouched;
        self.tally.empty -= 1;
        Some((page, chunk))
    }
}

/// Clears all of `bytes` but those of its own `pages` that have no memory.
///
/// # Safety
/// The bytes must be the caller's.
unsafe fn clear_used(bytes: &Range<u64>, pages: &Range<u64>, idle: &Idle) {
    let clear_part = |start: u64, end: u64| {
        // SAFETY: this is a part of `bytes`.
        unsafe { clear(&(start.max(bytes.start)..end.min(bytes.end))) };
    };
    clear_part(bytes.start, pages.start);
    clear_part(pages.end, bytes.end);
    let mut rest = pages.clone();
    while let Some(run) = idle.first_run(&rest, false) {
        clear_part(run.start, run.end);
        rest.start = run.end;
    }
}
