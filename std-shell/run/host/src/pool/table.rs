//! Where the large blocks are. Each has whole small pages to itself, as one that glibc maps has.

use core::ops::Range;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;
use tenure_core::Block;
use tenure_core::pool::Placer;

use super::homes::Home;
use super::policy::Class;
use super::shard::GRAIN;
use crate::os::memory::{len, unmap};
use crate::os::{PAGE, small_page};

/// What the pool knows of a block, besides where it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traits {
    pub(super) size: u64,
    pub(super) class: Class,
    pub(super) home: Home,
    /// glibc would unmap it, so the program may free it in any state.
    pub(super) is_mapped_by_glibc: bool,
    /// At most this much of it has no memory.
    pub(super) untouched: u64,
    /// Whether its untouched pages tell how it is used. A plain block inherits others' pages.
    pub(super) shows_writes: bool,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) block: Block,
    pub(super) traits: Traits,
}

pub(super) fn pages_of(block: &Block) -> Range<u64> {
    block.address()..block.address() + block.size()
}

/// The bytes of the pages that a block needs.
pub(super) fn footprint(offset: u64, size: u64) -> Option<u64> {
    size.max(1).checked_add(offset)?.checked_next_multiple_of(small_page())
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sums {
    pub(super) live: u64,
    pub(super) occupied: u64,
    pub(super) untouched: u64,
    pub(super) apart_bytes: u64,
    pub(super) apart_blocks: u64,
}

impl Sums {
    fn change(&mut self, entry: &Entry, by: fn(u64, u64) -> u64) {
        let is_apart = u64::from(entry.traits.home == Home::Apart);
        self.live = by(self.live, entry.traits.size);
        self.occupied = by(self.occupied, entry.block.size());
        self.untouched = by(self.untouched, entry.traits.untouched);
        self.apart_bytes = by(self.apart_bytes, is_apart * entry.block.size());
        self.apart_blocks = by(self.apart_blocks, is_apart);
    }
}

#[derive(Debug)]
pub(super) struct Table {
    /// One for each home.
    placers: [Placer; 3],
    entries: HashMap<u64, Entry, FxBuildHasher>,
    /// The pages that shards have.
    leases: HashMap<u64, Block, FxBuildHasher>,
    colour: u16,
    pub(super) sums: Sums,
}

impl Table {
    pub(super) const EMPTY: Self = Self {
        placers: [const { Placer::new(4096) }; 3],
        entries: HashMap::with_hasher(FxBuildHasher),
        leases: HashMap::with_hasher(FxBuildHasher),
        colour: 0,
        sums: Sums { live: 0, occupied: 0, untouched: 0, apart_bytes: 0, apart_blocks: 0 },
    };

    pub(super) fn placer(&mut self, home: Home) -> &mut Placer {
        &mut self.placers[home as usize]
    }

    /// Where a new block starts in its first page, and the bytes of its pages. The start varies, since
    /// arrays that start alike compete for the same sets of the cache. It is 0 only if it has to be:
    /// programs that advise a pointer from `malloc` are used to having that refused.
    pub(super) fn lay_out(&mut self, size: u64, align: u64) -> Option<(u64, u64)> {
        let step = align.max(GRAIN) % small_page();
        let bytes = footprint(step, size)?;
        let choices = (bytes - size).min(small_page() - 1).checked_div(step).unwrap_or(1);
        // In steps of the golden ratio, so that blocks made one after another start far apart.
        self.colour = self.colour.wrapping_add(0x9e37);
        Some((step * (1 + ((u64::from(self.colour) * choices) >> 16)), bytes))
    }

    /// Makes room for one more block.
    pub(super) fn reserve(&mut self) -> bool {
        self.entries.try_reserve(1).is_ok() && self.placers.iter_mut().all(Placer::reserve_records)
    }

    pub(super) fn count(&self) -> u64 {
        self.entries.len() as u64
    }

    pub(super) fn get(&self, address: u64) -> Option<&Entry> {
        self.entries.get(&address)
    }

    pub(super) fn insert(&mut self, address: u64, entry: Entry) {
        self.sums.change(&entry, u64::wrapping_add);
        self.entries.insert(address, entry);
    }

    pub(super) fn remove(&mut self, address: u64) -> Option<Entry> {
        self.entries.remove(&address).inspect(|entry| self.sums.change(entry, u64::wrapping_sub))
    }

    /// The address and size of each block.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.entries.iter().map(|(&address, entry)| (address, entry.traits.size))
    }

    pub(super) fn set_untouched(&mut self, address: u64, bytes: u64) {
        if let Some(entry) = self.entries.get_mut(&address) {
            let bytes = bytes.min(entry.block.size());
            self.sums.untouched = self.sums.untouched - entry.traits.untouched + bytes;
            entry.traits.untouched = bytes;
        }
    }

    /// Has `look` say afresh how much is untouched in each block that has some.
    pub(super) fn survey(&mut self, mut look: impl FnMut(&Range<u64>, &Traits) -> Option<u64>) {
        for Entry { block, traits } in self.entries.values_mut() {
            if traits.untouched > 0
                && let Some(bytes) = look(&pages_of(block), traits)
            {
                self.sums.untouched = self.sums.untouched - traits.untouched + bytes;
                traits.untouched = bytes;
            }
        }
    }

    /// Takes a whole page for a shard: the preferred one, if that is free.
    pub(super) fn lease(&mut self, preferred: Option<u64>) -> Option<u64> {
        self.leases.try_reserve(1).ok()?;
        let placer = self.placer(Home::Recycled);
        let block = (preferred.and_then(|page| placer.place_at(page, PAGE)))
            .or_else(|| placer.place(PAGE, PAGE).map(|(block, _)| block))?;
        debug_assert_eq!(len(&pages_of(&block)), PAGE);
        let page = block.address();
        self.leases.insert(page, block);
        Some(page)
    }

    pub(super) fn end_lease(&mut self, page: u64) {
        if let Some(block) = self.leases.remove(&page) {
            self.placer(Home::Recycled).free(block);
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        for entry in self.entries.values().filter(|entry| entry.traits.home == Home::Apart) {
            // SAFETY: the mapping is the block's alone, and blocks do not outlive their pool.
            unsafe { unmap(&pages_of(&entry.block)) };
        }
    }
}
