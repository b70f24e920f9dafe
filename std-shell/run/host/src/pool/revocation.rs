//! Takes lent pages back from a live block, with no race against the program's writes.
//!
//! Only the kernel can do that, in two ways. Each makes the block's first fill about twice as slow.

use super::HostPool;
use super::loans::Revocable;
use super::memory::{Size, page_at, parts};
use super::survey::is_filled;
use super::table::pages_of;
use crate::os::inspect::{self, HugePages, PageMap};
use crate::os::memory::{self as system, len};
use crate::os::{self, PAGE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// A huge page is cleared and stays huge. Splitting it releases the parts that are still zero.
    Zeros,
    /// Small pages have their dirty bits cleared, and those that stay clean can be dropped.
    Writes,
}

/// What the kernel can do, once it has been asked.
#[derive(Debug)]
pub(super) struct Kernel {
    huge_pages: Option<HugePages>,
    takes_zeros: Option<bool>,
    watches_writes: Option<bool>,
    /// Addresses that the pool has no other use for.
    pub(super) scratch_page: u64,
}

impl Kernel {
    pub(super) const UNKNOWN: Self =
        Self { huge_pages: None, takes_zeros: None, watches_writes: None, scratch_page: 0 };

    /// The program or its administrator may have changed the setting.
    pub(super) fn forget_huge_pages(&mut self) {
        self.huge_pages = None;
    }
}

fn try_taking_zeros(address: u64) -> Option<bool> {
    let (page, map) = (page_at(address), PageMap::open()?);
    system::map(&page).then_some(())?;
    system::advise_huge(&page, true);
    // SAFETY: the page is mapped, and nothing else knows of it.
    unsafe { os::pointer::<u8>(address).write_volatile(1) };
    let before = map.own_bytes(&page);
    system::take_zeros(address);
    let after = map.own_bytes(&page);
    // SAFETY: as above.
    unsafe { system::unmap_unheard(&page) };
    Some(before? == PAGE && after? < PAGE / 2)
}

impl HostPool<'_> {
    pub(super) fn huge_pages(&mut self) -> HugePages {
        *self.kernel.huge_pages.get_or_insert_with(inspect::huge_pages)
    }

    pub(super) fn can_take_zeros(&mut self) -> bool {
        let page = self.kernel.scratch_page;
        self.huge_pages() != HugePages::Never
            && *self.kernel.takes_zeros.get_or_insert_with(|| try_taking_zeros(page) == Some(true))
    }

    /// Before Linux 5.18, such a page could lose what a device had just written to it.
    fn can_watch_writes(&mut self) -> bool {
        let is_safe = || inspect::kernel_version() >= Some([5, 18]);
        *self.kernel.watches_writes.get_or_insert_with(is_safe)
    }

    /// Chooses how the page at `address` is lent, and gets it ready for that.
    pub(super) fn way_to_revoke(&mut self, address: u64) -> Option<Way> {
        let is_huge = self.memory.page(address).size == Size::Huge;
        if is_huge && self.can_take_zeros() {
            return Some(Way::Zeros);
        }
        if !self.can_watch_writes() || is_huge && self.memory.is_crowded() {
            return None;
        }
        let for_good = !self.can_take_zeros();
        self.memory.keep_small(address, for_good);
        Some(Way::Writes)
    }

    /// Revokes the oldest loan that passes `test`, and says whether there was one.
    pub(super) fn revoke(&mut self, test: impl Fn(&Revocable) -> bool) -> bool {
        let Some(mut loan) = self.loans.remove(|loan| loan.is_ready && test(loan)) else {
            return false;
        };
        loan.look();
        let (unwritten, was_mostly_unwritten) =
            (loan.unwritten_bytes(), loan.is_mostly_unwritten());
        if unwritten == 0 {
            return true;
        }
        let mut is_all_huge = true;
        for part in parts(&loan.pages) {
            system::take_zeros(part.start);
            if self.memory.page(part.start).size != Size::Huge {
                is_all_huge = false;
                system::take_unwritten(&part);
            }
            self.memory.keep_small(part.start, false);
            self.memory.calls += 1;
        }
        let taken = self.untouched_in(&loan.pages).unwrap_or(unwritten);
        let size = self.table.get(loan.block).map_or(0, |entry| entry.traits.size);
        self.judge(loan.class, size, taken, len(&loan.pages));
        if is_filled(taken, &loan.pages) && was_mostly_unwritten && is_all_huge {
            loan.look();
            // A kernel that is short of huge pages gives small ones, and does not say so.
            self.kernel.takes_zeros = Some(!loan.is_mostly_unwritten());
        }
        if let Some(entry) = self.table.get(loan.block) {
            debug_assert!(pages_of(&entry.block).contains(&loan.pages.start));
            self.table.set_untouched(loan.block, entry.traits.untouched + taken);
        }
        self.watch.note_released(taken);
        true
    }
}
