//! Takes a large block's pages over, with nothing left of what the program did to them.

use core::ops::Range;

use tenure_core::MIB;

use super::memory::{page_at, parts};
use super::survey::{TRIFLE, is_filled};
use super::table::{Entry, Traits, pages_of};
use super::{GIANT, HostPool};
use crate::os::PAGE;
use crate::os::memory::{self as system, len};

impl HostPool<'_> {
    /// Frees the large block that starts at `address`, and says whether there was one.
    ///
    /// # Safety
    /// Nothing may use the block afterwards.
    pub(crate) unsafe fn free(&mut self, address: u64) -> bool {
        if self.table.get(address).is_none() {
            return false;
        }
        self.before_free();
        let Some(Entry { block, traits }) = self.table.remove(address) else { return false };
        self.observers.trace_free(address);
        let pages = pages_of(&block);
        self.end_loans(address, &pages);
        let is_altered = || self.shared.directory.is_altered(&pages);
        if self.is_confined && (traits.is_apart || traits.is_mapped_by_glibc || is_altered()) {
            // The pool could not map these addresses again, so they stay taken.
            // SAFETY: passed on to the caller.
            unsafe { system::unmap_unheard(&pages) };
            return true;
        }
        // SAFETY: passed on to the caller.
        unsafe { self.take_over(&pages, &traits) };
        self.table.placer(traits.is_apart).free(block);
        if traits.size < GIANT {
            self.glibc_threshold = self.glibc_threshold.max(traits.size);
        }
        self.settle();
        true
    }

    fn end_loans(&mut self, block: u64, pages: &Range<u64>) {
        self.loans.end_trust(pages);
        while let Some(mut loan) = self.loans.remove(|loan| loan.block == block) {
            // For less, looking costs more than a wrong guess.
            if len(&loan.pages) >= MIB {
                loan.look();
                if loan.is_mostly_unwritten() {
                    self.habits.note_sparse(loan.class);
                } else {
                    self.habits.note_filled(loan.class, len(&loan.pages));
                }
            }
        }
    }

    /// Makes pages that a block gives up idle, or gives them back.
    ///
    /// # Safety
    /// Nothing may use them afterwards.
    pub(super) unsafe fn take_over(&mut self, pages: &Range<u64>, traits: &Traits) {
        let is_sparse = self.is_sparse(pages, traits);
        if traits.is_apart {
            self.memory.calls += 1;
            // SAFETY: passed on to the caller.
            unsafe { system::unmap(pages) };
            self.note_given_back(if is_sparse { 0 } else { len(pages) });
            return;
        }
        self.memory.vacate(pages);
        let idle = self.memory.idle();
        // SAFETY: passed on to the caller.
        unsafe { self.undo_alterations(pages, traits) };
        // A scratch buffer that is hardly used is as cheap to keep as to make.
        let is_cheap = idle <= self.account.most_trusted() / 2 + PAGE;
        if is_sparse && !is_cheap {
            self.memory.release(pages);
            if len(pages) > self.account.most_trusted() / 2 {
                self.habits.note_sparse(traits.class);
            }
        } else {
            self.note_given_back(idle - self.memory.idle());
        }
    }

    fn is_sparse(&mut self, pages: &Range<u64>, traits: &Traits) -> bool {
        if traits.untouched < TRIFLE && !traits.is_apart {
            return false;
        }
        let Some(untouched) = self.untouched_in(pages) else { return false };
        let is_whole = len(pages) >= traits.size;
        if is_filled(untouched, pages) && is_whole {
            self.habits.note_filled(traits.class, traits.untouched);
        } else if traits.is_apart && is_whole {
            self.habits.note_sparse(traits.class);
        }
        !is_filled(untouched, pages)
    }

    /// The library hears of most changes, but not of those made with a bare system call, and a Rust
    /// program's allocator hears of none. So it distrusts every block that glibc would unmap.
    ///
    /// # Safety
    /// Nothing may need the bytes.
    unsafe fn undo_alterations(&mut self, pages: &Range<u64>, traits: &Traits) {
        let whole = pages.start.next_multiple_of(PAGE)..pages.end / PAGE * PAGE;
        let is_altered = self.shared.directory.is_altered(pages);
        // SAFETY: passed on to the caller.
        unsafe {
            if is_altered || traits.is_mapped_by_glibc && len(pages) < GIANT {
                self.renew(pages);
            } else if traits.is_mapped_by_glibc {
                // Every giant block comes here, so its pages have to be kept.
                system::remove_guards(pages);
                for end in parts(pages).filter(|part| len(part) < PAGE) {
                    if !system::is_one_mapping(&page_at(end.start)) {
                        self.renew(&end);
                    }
                }
                if !system::restore(&whole) {
                    self.renew(&whole);
                }
            }
        }
    }

    /// # Safety
    /// Nothing may need the bytes.
    pub(super) unsafe fn renew(&mut self, pages: &Range<u64>) {
        // SAFETY: passed on to the caller.
        unsafe { self.memory.renew(pages) };
        self.shared.directory.note_renewed(pages);
        self.memory.release(pages);
    }
}
