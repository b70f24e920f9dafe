//! Keeps the account true, and gives back what it does not allow.

use tenure_core::MIB;

use super::loans::Revocable;
use super::policy::{Pace, UNATTENDED};
use super::{Gauge, HostPool};

#[derive(Debug)]
pub(super) struct Upkeep {
    gauge: Gauge,
    /// The bytes of new memory since the last review.
    unreviewed: u64,
    /// The bytes that were asked for since the last audit.
    unaudited: u64,
    has_grown: bool,
    pub(super) surveys: Pace,
}

impl Upkeep {
    pub(super) const fn new(gauge: Gauge) -> Self {
        Self { gauge, unreviewed: 0, unaudited: 0, has_grown: false, surveys: Pace::NEW }
    }

    pub(super) fn count_requested(&mut self, bytes: u64) {
        self.unaudited = self.unaudited.saturating_add(bytes);
    }
}

impl HostPool<'_> {
    /// Notes that blocks were given `bytes` for which the pool had no idle pages.
    pub(super) fn note_growth(&mut self, bytes: u64) {
        self.upkeep.unreviewed += bytes;
        self.neighbour.untrimmed += bytes;
        self.upkeep.has_grown |= bytes > 0;
    }

    pub(super) fn note_given_back(&mut self, bytes: u64) {
        self.retention.count_given_back(bytes);
        self.watch.note_released(bytes);
    }

    pub(super) fn before_request(&mut self, bytes: u64) {
        self.upkeep.count_requested(bytes);
        if self.is_confined {
            return;
        }
        if self.upkeep.unreviewed >= self.account.slack() / 2 || self.watch.wants_review() {
            if !self.habits.fills_memory() {
                self.survey_if_due();
            }
            self.review();
        }
    }

    /// The first free after growth is the likeliest moment for a peak, with the most written.
    pub(super) fn before_free(&mut self) {
        if !self.is_confined && (self.upkeep.unreviewed >= 4 * MIB || self.watch.wants_review()) {
            self.review();
        }
    }

    pub(super) fn after_request(&mut self) {
        if core::mem::take(&mut self.upkeep.has_grown) && !self.is_confined {
            self.trim_system_heap();
            let unused = self.table.sums.apart_bytes + self.memory.idle_in_vacant_pages();
            self.account.note_growth(self.holdings().held - unused);
        }
        self.settle();
        self.note_peaks();
    }

    pub(super) fn audit(&mut self) {
        self.upkeep.unaudited = 0;
        self.loans.audit(&mut self.habits);
        self.audit_shards();
    }

    /// Says whether there was enough that is new for an audit.
    pub(super) fn audit_if_worthwhile(&mut self) -> bool {
        let is_worthwhile = self.loans.has_news || self.upkeep.unaudited >= MIB;
        if is_worthwhile {
            self.audit();
        }
        is_worthwhile
    }

    /// Brings the account up to date, and has idle pages make way for the rest of the process.
    pub(super) fn review(&mut self) {
        self.audit();
        let resident = self.account.observe((self.upkeep.gauge)(), &self.holdings());
        self.upkeep.unreviewed = 0;
        self.watch.note_resident(resident);
        self.look_at_limit(resident);
        let excess = self.account.over_crest(resident);
        if excess > 0 {
            self.counting_releases(|pool| pool.release_whole_pages(excess, 1));
        }
    }

    /// Ends every change. It gives back what is not worth keeping, or would break a bound.
    pub(super) fn settle(&mut self) {
        if self.is_confined {
            return;
        }
        let vacant = self.memory.idle_in_vacant_pages() + self.plain.idle_in_vacant_pages();
        let unwanted = vacant.saturating_sub(self.retention.allowance());
        if unwanted > 0 {
            self.counting_releases(|pool| pool.release_vacant(unwanted));
        }
        if !self.retention.is_attended() && self.holdings().idle > UNATTENDED {
            self.counting_releases(Self::release_unattended);
        }
        let over_limit = self.holdings().idle.saturating_sub(self.room_under_limit());
        self.release_idle(over_limit);
        self.make_way(0);
        self.offer_holes();
        self.watch.note_waste(&self.holdings());
    }

    fn release_unattended(&mut self) {
        self.release_gaps((self.memory.idle() + self.plain.idle()).saturating_sub(UNATTENDED));
        if self.shards.total.idle > UNATTENDED {
            let vacant = self.memory.idle_in_vacant_pages();
            self.recall_chunks(u64::MAX, 0);
            self.memory.release_vacant(self.memory.idle_in_vacant_pages().saturating_sub(vacant));
            self.release_in_shards(Some(self.shards.total.idle.saturating_sub(UNATTENDED / 2)));
        }
    }

    /// Holds the bound, if the rest of the process is about to gain `coming` bytes.
    pub(crate) fn make_way(&mut self, coming: u64) {
        let excess = |pool: &Self| pool.account.excess(&pool.holdings(), coming);
        if self.is_confined || excess(self) == 0 {
            return;
        }
        // The account errs on the safe side, so a closer look often finds that nothing has to go.
        self.survey_if_due();
        self.review();
        self.cut_waste(excess);
    }

    /// Gives up waste, that which is cheapest to lose first, until `excess` is 0 or none is left.
    pub(super) fn cut_waste(&mut self, excess: impl Fn(&Self) -> u64) {
        while excess(self) > 0 && self.revoke(Revocable::is_stale) {}
        if excess(self) > 0 {
            self.release_idle(excess(self) + MIB);
        }
        while excess(self) > 0 && self.revoke(|_| true) {}
    }

    fn release_whole_pages(&mut self, bytes: u64, kept_by_shards: u64) {
        let lacking = bytes.saturating_sub(self.memory.idle_in_vacant_pages());
        self.recall_chunks(lacking, kept_by_shards);
        self.release_vacant(bytes);
    }

    /// Plain pages go first here and below, since no other block can have them.
    fn release_vacant(&mut self, bytes: u64) {
        let rest = bytes.saturating_sub(self.plain.idle_in_vacant_pages());
        self.plain.release_vacant(bytes);
        self.memory.release_vacant(rest);
    }

    fn release_gaps(&mut self, bytes: u64) {
        let rest = bytes.saturating_sub(self.plain.idle() - self.plain.idle_in_vacant_pages());
        self.plain.release_gaps(bytes);
        self.memory.release_gaps(rest);
    }

    /// Gives back at least `bytes` of idle memory if there is that much: whole pages, and then gaps.
    fn release_idle(&mut self, bytes: u64) {
        if bytes == 0 {
            return;
        }
        let target = self.holdings().idle.saturating_sub(bytes);
        let left = |pool: &Self| pool.holdings().idle.saturating_sub(target);
        self.counting_releases(|pool| {
            pool.release_whole_pages(bytes, 0);
            pool.release_gaps(left(pool));
            if left(pool) > 0 {
                pool.release_in_shards(Some(left(pool)));
            }
        });
    }

    pub(super) fn counting_releases(&mut self, work: impl FnOnce(&mut Self)) {
        let idle = self.holdings().idle;
        work(self);
        self.note_given_back(idle.saturating_sub(self.holdings().idle));
    }

    /// Gives back all the memory that no block has, and all that is lent and can be revoked.
    pub fn trim(&mut self) {
        if self.is_confined {
            return;
        }
        self.each_shard(|_, _| ());
        while self.revoke(|_| true) {}
        self.counting_releases(|pool| pool.release_whole_pages(u64::MAX, 0));
        self.release_idle(u64::MAX);
    }
}
