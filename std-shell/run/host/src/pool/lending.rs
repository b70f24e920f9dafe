//! Puts memory behind a large block, on the terms that the account allows.

use core::ops::Range;

use super::HostPool;
use super::homes::Home;
use super::loans::Revocable;
use super::memory::{Size, parts};
use super::policy::{Class, Habit};
use super::probe::{self, Mark, Probe};
use super::revocation::Way;
use crate::os::inspect::HugePages;
use crate::os::memory::{self as system, len};
use crate::os::{PAGE, small_page};

/// How much a request may be lent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    class: Class,
    is_zeroed: bool,
    trusted: u64,
    revocable: u64,
    /// Whether new huge pages, which are lent on trust too, are likely to be filled.
    risks_huge: bool,
}

#[derive(Clone, Debug)]
struct Chore {
    pages: Range<u64>,
    clears: bool,
    watches: bool,
}

/// What has still to be done to a new block. It takes as long as filling the block does, so it is
/// left until the pool's lock is released.
#[derive(Debug, Default)]
pub(crate) struct Chores {
    list: heapless::Vec<Chore, 12>,
    loan: Option<Revocable>,
}

impl Chores {
    /// # Safety
    /// The pages must be those of a block that is not yet the program's.
    unsafe fn add(&mut self, chore: Chore) {
        match self.list.last_mut() {
            Some(last)
                if (last.pages.end, last.clears, last.watches)
                    == (chore.pages.start, chore.clears, chore.watches) =>
            {
                last.pages.end = chore.pages.end;
            }
            _ if !chore.clears && !chore.watches => {}
            // SAFETY: passed on to the caller.
            _ => self.list.push(chore).unwrap_or_else(|chore| unsafe { perform(&[chore], None) }),
        }
    }

    /// Does them. If they make a loan revocable, the pool must be told with the result.
    ///
    /// # Safety
    /// The block must be live, and not yet the program's.
    #[inline]
    pub(crate) unsafe fn finish(&self) -> Option<u64> {
        // SAFETY: passed on to the caller.
        unsafe { perform(&self.list, self.loan.as_ref()) };
        self.loan.as_ref().map(|loan| loan.pages.start)
    }
}

/// The marks go in after the zeros, and must not count as the program's writes.
unsafe fn perform(chores: &[Chore], loan: Option<&Revocable>) {
    // SAFETY: the caller owns the pages, and those that are watched hold nothing but zeros or scraps.
    unsafe {
        chores.iter().filter(|it| it.clears).for_each(|it| system::clear(&it.pages));
        if let Some(loan) = loan {
            (0..Revocable::MARKS).for_each(|mark| loan.mark.plant(loan.place(mark)));
        }
        chores.iter().filter(|it| it.watches).for_each(|it| system::watch_writes(&it.pages));
    }
}

impl HostPool<'_> {
    /// What may still be lent on trust.
    pub(super) fn trust_left(&self) -> u64 {
        (self.account.most_trusted())
            .saturating_sub(self.loans.trusted_bytes + self.shards.credit())
    }

    /// Unless a class is known to fill its blocks, it leaves half of the trust to the others.
    fn trust_for(&self, class: Class) -> (u64, bool) {
        let (most, [all, stale]) = (self.account.most_trusted(), self.loans.trusted_to(class));
        let is_reliable = stale < most / 8;
        let share = match self.habits.of(class) {
            Habit::Filled if is_reliable => most,
            _ => (most / 2).saturating_sub(all),
        };
        (share.min(self.trust_left()), is_reliable)
    }

    /// The terms for `bytes` more of a block. The pool may look at its blocks to find them,
    /// so its table must be whole.
    pub(super) fn terms(&mut self, class: Class, home: Home, bytes: u64, is_zeroed: bool) -> Terms {
        let mut terms = Terms { class, is_zeroed, trusted: 0, revocable: 0, risks_huge: false };
        self.before_request(bytes);
        if home != Home::Recycled {
            return terms;
        }
        let (mut trusted, mut is_reliable) = self.trust_for(class);
        if trusted < bytes && self.audit_if_worthwhile() {
            (trusted, is_reliable) = self.trust_for(class);
        }
        if !self.loans.reserve(trusted.min(bytes) / self.account.stride() + 2) {
            return terms;
        }
        terms.trusted = trusted;
        terms.risks_huge = is_reliable && self.risks_huge_pages();
        let is_divisible = bytes >= Revocable::MARKS * small_page();
        if trusted < bytes && is_divisible && self.holdings().idle > 0 && !self.loans.is_full() {
            terms.revocable = self.revocable_room(bytes, trusted);
        }
        terms
    }

    pub(super) fn risks_huge_pages(&mut self) -> bool {
        self.habits.fills_memory()
            && !self.memory.is_crowded()
            && self.huge_pages() != HugePages::Never
    }

    /// There is no point in a loan that would have to be revoked at once.
    fn revocable_room(&mut self, bytes: u64, trusted: u64) -> u64 {
        let fits = |pool: &Self| {
            let holdings = pool.holdings();
            pool.account.overshoot(holdings.held - holdings.idle + bytes) == 0
        };
        if !fits(self) && self.holdings().idle > self.account.slack() {
            self.survey_if_due();
            self.review();
        }
        let lent = self.holdings().waste() - self.holdings().idle + trusted;
        if fits(self) { u64::MAX } else { self.account.slack().saturating_sub(lent) }
    }

    /// Gives the block at `block` these mapped pages, and returns how much of them has no memory.
    pub(super) fn furnish(
        &mut self,
        pages: &Range<u64>,
        block: u64,
        mut terms: Terms,
        chores: &mut Chores,
    ) -> u64 {
        let lendable = terms.trusted.saturating_add(terms.revocable).min(len(pages));
        self.fetch_pages(&(pages.start..pages.start + lendable), pages);
        let (mut untouched, mut missed) = (0, 0);
        let mut revocable = pages.end..pages.start;
        for part in parts(pages) {
            let before = self.memory.page(part.start).idle.bytes_in(&part);
            let is_new = self.is_worth_enlarging(&part, &terms) && self.memory.enlarge(part.start);
            let mut rest = part.clone();
            while let Some(run) = self.memory.page(part.start).idle.first_run(&rest, false) {
                rest.start = run.end;
                let mut chore =
                    Chore { pages: run.clone(), clears: terms.is_zeroed, watches: false };
                if len(&run) <= terms.trusted && revocable.is_empty() {
                    terms.trusted -= len(&run);
                    self.lend_on_trust(&run, block, &terms, is_new);
                } else if len(&run) <= terms.revocable
                    && let Some(way) = self.way_to_revoke(run.start)
                {
                    terms.revocable -= len(&run);
                    revocable = revocable.start.min(run.start)..run.end;
                    chore.clears |= way == Way::Zeros;
                    chore.watches = way == Way::Writes;
                } else {
                    self.memory.discard(&run);
                    continue;
                }
                chore.clears &= !is_new;
                // SAFETY: these pages are the block's.
                unsafe { chores.add(chore) };
            }
            let idle = self.memory.occupy(&part);
            untouched += len(&part) - idle;
            missed += len(&part) - idle.min(before);
        }
        if !revocable.is_empty() {
            chores.loan = Some(self.lend_revocably(revocable, pages, block, &terms));
        }
        self.retention.count_missed(missed);
        self.note_growth(missed);
        untouched
    }

    /// Brings idle pages from elsewhere to `range`, which is a part of `kept`.
    pub(super) fn fetch_pages(&mut self, range: &Range<u64>, kept: &Range<u64>) {
        let lacking = self.memory.lacking(range);
        if lacking > 0 {
            let spare =
                self.memory.idle_in_vacant_pages().saturating_sub(self.memory.idle_in(kept));
            self.recall_chunks(lacking.saturating_sub(spare), 1);
            self.memory.gather(range, kept);
        }
    }

    /// A page that is resident anyway loses nothing by being huge. Any other takes trust.
    fn is_worth_enlarging(&mut self, part: &Range<u64>, terms: &Terms) -> bool {
        let page = self.memory.page(part.start);
        if !terms.risks_huge || !page.is_vacant() || page.size == Size::Huge || page.stays_small {
            return false;
        }
        let is_trusted = len(part) <= terms.trusted;
        if page.is_spare() {
            return is_trusted || len(part) <= terms.revocable && self.can_take_zeros();
        }
        // The rest of the page would be a large share of a small pool.
        is_trusted && (len(part) == PAGE || self.holdings().held >= 16 * PAGE)
    }

    fn lend_on_trust(&mut self, pages: &Range<u64>, block: u64, terms: &Terms, is_new: bool) {
        let mark = if terms.is_zeroed { Mark::Zeros } else { Mark::Canary };
        let stride = self.account.stride();
        for at in probe::sampled(pages, stride).map(|page| probe::place_in(page, block)) {
            // A new page is zeros already, and would only be made resident.
            if !(is_new && terms.is_zeroed) {
                // SAFETY: the page is the block's, and that is not yet the program's.
                unsafe { mark.plant(at) };
            }
            self.loans.trust(Probe::new(at, mark, stride), terms.class);
        }
    }

    /// `lent` is widened within `pages` until it has room for the marks.
    fn lend_revocably(
        &mut self,
        lent: Range<u64>,
        pages: &Range<u64>,
        block: u64,
        terms: &Terms,
    ) -> Revocable {
        let least = Revocable::MARKS * small_page();
        let start = lent.start.min(pages.end - least);
        let lent = start..lent.end.max(start + least);
        // A canary shows a block that is filled with zeros, but keeps its page from a split.
        let takes_canaries = pages.end - block >= 32 * least || !self.can_take_zeros();
        let mark = if takes_canaries && !terms.is_zeroed { Mark::Canary } else { Mark::Zeros };
        let loan = Revocable::new(block, lent, terms.class, mark);
        self.loans.lend(loan.clone());
        loan
    }

    /// Hears that the chores have made the loan that starts at `start` revocable.
    pub(crate) fn complete_loan(&mut self, start: u64) {
        self.loans.mark_ready(start);
        self.settle();
    }
}
