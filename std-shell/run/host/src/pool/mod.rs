//! The pool with one owner. Its parts:
//!
//! - `table` and `memory` say where blocks and pages are, and `shard` does so for mid-sized blocks;
//! - `policy` decides, from the `loans` that `probe` and `survey` keep true;
//! - `lending`, `resize`, `freeing`, `supervision` and `upkeep` carry its decisions out;
//! - `observers` keep the figures and the trace.

mod directory;
mod freeing;
mod lending;
mod limit;
mod loans;
mod memory;
mod observers;
mod policy;
mod probe;
mod resize;
mod revocation;
mod shard;
mod supervision;
mod survey;
mod table;
mod upkeep;
mod watch;

use core::ops::Range;

use tenure_core::{Block, GIB, MIB};

pub(crate) use directory::Directory;
pub(crate) use lending::Chores;
pub(crate) use shard::{Shard, Want};
pub(crate) use supervision::MOST_SHARDS;
pub use watch::Growth;
pub(crate) use watch::Wish;

use crate::heap::Shared;
use crate::os::inspect::HugePages;
use crate::os::memory::{self as system, len};
use crate::os::{self, PAGE, small_page};
use loans::Loans;
use memory::Memory;
use observers::Observers;
use policy::{Account, Class, Habit, Habits, Holdings, Retention};
use table::{Entry, Table, Traits, footprint, offset_for, pages_of};

/// The least size that the pool serves.
pub const MID: usize = 4096;
/// From this size on a block has pages to itself. It is where glibc starts to map blocks.
pub const LARGE: usize = 128 * 1024;
/// From this size on glibc maps every block.
const GIANT: u64 = 32 * MIB;
/// Each can be a mapping, of which a process has 65,530.
const MOST_APART: u64 = 16_384;

/// Why the pool did not serve a request. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It would pass the limit, and so must fail.
    Limit,
    /// Anything else. The system's allocator may yet serve it.
    Unable,
}

/// Tells the resident memory of the process.
pub type Gauge = fn() -> Option<u64>;

/// Blocks that are known by their address, as `malloc`'s are.
#[derive(Debug)]
pub struct HostPool<'a> {
    shared: &'a Shared,
    table: Table,
    memory: Memory,
    shards: supervision::Reports,
    loans: Loans,
    account: Account,
    habits: Habits,
    retention: Retention,
    kernel: revocation::Kernel,
    upkeep: upkeep::Upkeep,
    watch: watch::Watch,
    limit: Option<u64>,
    system: limit::SystemHeap,
    /// glibc maps the blocks that are larger than any that it has unmapped.
    glibc_threshold: u64,
    /// The pool makes no call but `munmap`, so it serves only what fits the memory that it has.
    is_confined: bool,
    first_filters: Option<u32>,
    pub(crate) observers: Observers,
}

/// What the pool may take beyond the program's needs, under `ulimit -v`.
fn share_of_addresses() -> u64 {
    os::mapping_limit() / 8
}

impl<'a> HostPool<'a> {
    pub(crate) const fn new(shared: &'a Shared, gauge: Gauge) -> Self {
        Self {
            shared,
            table: Table::EMPTY,
            memory: Memory::NEW,
            shards: supervision::Reports::NONE,
            loans: Loans::NONE,
            account: Account::NEW,
            habits: Habits::NONE,
            retention: Retention::NEW,
            kernel: revocation::Kernel::UNKNOWN,
            upkeep: upkeep::Upkeep::new(gauge),
            watch: watch::Watch::NEW,
            limit: None,
            system: limit::SystemHeap::UNCOUNTED,
            glibc_threshold: 0,
            is_confined: false,
            first_filters: None,
            observers: Observers::NEW,
        }
    }

    /// Picks the pool's addresses, the first time.
    fn open(&mut self) -> Result<(), Refusal> {
        if self.memory.start == 0 {
            let addresses = (!self.is_confined && self.table.reserve())
                .then(|| self.shared.directory.open())
                .flatten();
            let [recycled, apart] = addresses.ok_or(Refusal::Unable)?;
            self.first_filters = os::inspect::seccomp_filters();
            self.memory.start = recycled.start;
            self.kernel.scratch_page = recycled.end;
            self.table.placer(false).add_range(recycled);
            self.table.placer(true).add_range(apart);
        }
        Ok(())
    }

    fn holdings(&self) -> Holdings {
        let (large, shards) = (&self.table.sums, &self.shards.total);
        Holdings {
            held: large.occupied + self.memory.idle() + shards.held(),
            idle: self.memory.idle() + shards.idle,
            trusted: self.loans.trusted_bytes + shards.trusted,
            revocable: self.loans.revocable_bytes,
            untouched: large.untouched + shards.untouched,
        }
    }

    /// Serves a large request, but for the chores. `align` must be a power of two.
    pub(crate) fn allocate(
        &mut self,
        size: u64,
        align: u64,
        is_zeroed: bool,
        chores: &mut Chores,
    ) -> Result<u64, Refusal> {
        let offset = offset_for(align);
        let bytes = footprint(offset, size).ok_or(Refusal::Unable)?;
        self.admit(size, bytes)?;
        let class = Class::of(size, is_zeroed);
        let is_apart = !self.is_confined && self.goes_apart(class, bytes, is_zeroed);
        if is_apart && self.habits.of(class) == Habit::Unknown {
            // So the peak is low whether the block is filled or not.
            self.counting_releases(|pool| pool.memory.release_vacant(bytes));
        }
        let terms = self.terms(class, if is_apart { 0 } else { bytes }, is_zeroed);
        let (block, _) = self
            .table
            .placer(is_apart)
            .place(bytes, align.max(small_page()))
            .ok_or(Refusal::Unable)?;
        let block = self.mapped(block, is_apart)?;
        let (pages, address) = (pages_of(&block), block.address() + offset);
        let untouched = if is_apart { bytes } else { self.furnish(&pages, address, terms, chores) };
        let is_mapped_by_glibc = size >= GIANT || size > self.glibc_threshold;
        let traits = Traits { size, class, is_apart, is_mapped_by_glibc, untouched };
        self.enter(address, Entry { block, traits }, &pages);
        self.raise_trim_threshold(size);
        Ok(address)
    }

    /// Checks a request for which the pool needs `growth` more bytes, and makes room in the table.
    fn admit(&mut self, size: u64, growth: u64) -> Result<(), Refusal> {
        self.check_limit(size, growth)?;
        // The system's allocator can move a block without needing its addresses twice.
        let is_too_large = size >= GIANT && !self.is_confined && size > share_of_addresses();
        if is_too_large && self.limit.is_none() || !self.table.reserve() {
            return Err(Refusal::Unable);
        }
        self.expect_request(size);
        self.open()
    }

    /// Lending to a block that stays empty is wasted work, and costs the blocks that follow their pages.
    fn goes_apart(&self, class: Class, bytes: u64, is_zeroed: bool) -> bool {
        self.table.sums.apart_blocks < MOST_APART
            && match self.habits.of(class) {
                Habit::Filled => false,
                Habit::Sparse => true,
                Habit::Unknown if is_zeroed && bytes > self.account.most_trusted() => true,
                // The pool has a record for each of its pages, touched or not.
                Habit::Unknown => self.table.sums.untouched.saturating_add(bytes) > 8 * GIB,
            }
    }

    fn map(&mut self, pages: &Range<u64>, is_apart: bool) -> bool {
        if self.is_confined {
            return self.memory.idle_in(pages) == len(pages);
        }
        self.memory.calls += u64::from(is_apart);
        if is_apart { system::map(pages) } else { self.memory.map(pages) }
    }

    /// Maps a block that was just placed, or takes it back.
    fn mapped(&mut self, block: Block, is_apart: bool) -> Result<Block, Refusal> {
        if self.map(&pages_of(&block), is_apart) {
            return Ok(block);
        }
        self.table.placer(is_apart).free(block);
        Err(Refusal::Unable)
    }

    /// Records a block that was just served or resized, and has gained the pages of `new`.
    fn enter(&mut self, address: u64, entry: Entry, new: &Range<u64>) {
        let Traits { size, is_apart, .. } = entry.traits;
        if size >= GIANT && !self.is_confined && self.huge_pages() == HugePages::Always {
            // These are the pages that would be huge under glibc, wherever it put the block.
            let pages = pages_of(&entry.block);
            let inner = new.start.max(pages.start + PAGE)..new.end.min(pages.end - PAGE);
            if !is_apart {
                self.memory.advise_huge(&inner);
            } else if !inner.is_empty() {
                system::advise_huge(&inner, true);
            }
        }
        self.table.insert(address, entry);
        if is_apart {
            self.note_growth(len(new));
        }
        self.observers.count_requests(1, size);
        self.observers.trace_request(address, size);
        self.after_request();
    }

    /// The size of the large block that starts at `address`, if there is one.
    pub(crate) fn size_of(&self, address: u64) -> Option<u64> {
        self.table.get(address).map(|entry| entry.traits.size)
    }

    /// Whether `address` cannot be in another allocator's block.
    pub(crate) fn is_not_foreign(&self, address: u64) -> bool {
        let page = address / small_page() * small_page();
        self.memory.is_mapped(address) || !self.is_confined && !system::is_mapped(&(page..page + 1))
    }

    /// The program asks for huge pages in a block of its own. Left to the kernel, that would split
    /// the pages at the block's ends, and would outlast the block.
    pub(crate) fn advise_huge(&mut self, range: &Range<u64>) {
        if !self.is_confined {
            self.memory.advise_huge(range);
        }
    }

    /// Whether the program has installed a seccomp filter since the pool opened.
    pub(crate) fn has_gained_a_filter(&self) -> bool {
        self.memory.start != 0 && os::inspect::seccomp_filters() > self.first_filters
    }

    /// Makes no call from now on that glibc's allocator would not.
    pub(crate) fn confine(&mut self) {
        self.is_confined = true;
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.is_confined
    }

    pub(crate) fn enter_child(&mut self) {
        // The child has yet to touch the parent's files, so it needs less.
        self.account = Account::NEW;
        self.observe_child();
    }
}
