//! What the background thread does: it looks after the pool while the program makes no requests.
//!
//! The thread opens no file, so it cannot read how large the process is. It adds the page faults to
//! the last figure, and asks the next request to take a new one.

use core::time::Duration;

use tenure_core::MIB;

use super::policy::{Holdings, PERIOD, UNATTENDED};
use super::{HostPool, share_of_addresses};

/// How often it looks while there is waste. The process can grow by 20 MiB in that time.
const ALERT: Duration = Duration::from_millis(10);
const DOZING: Duration = Duration::from_millis(250);

/// What the process has gained since the last tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    /// The bytes of as many small pages as it has had faults.
    pub faulted: u64,
    /// Its peak if that has risen, which shows huge pages too. Otherwise 0.
    pub new_peak: u64,
}

/// What the pool asks of the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wish {
    Start,
    Wake,
}

#[derive(Debug)]
pub(super) struct Watch {
    /// The last figure for the resident memory of the process, less what the pool has released since.
    resident: u64,
    faulted_since: u64,
    /// The most that the pool could have given back, since the last tick and in this period.
    most_spare: [u64; 2],
    period_end: Duration,
    is_dozing: bool,
    is_ticking: bool,
}

impl Watch {
    pub(super) const NEW: Self = Self {
        resident: 0,
        faulted_since: 0,
        most_spare: [0; 2],
        period_end: Duration::ZERO,
        is_dozing: false,
        is_ticking: false,
    };

    pub(super) fn is_ticking(&self) -> bool {
        self.is_ticking
    }

    pub(super) fn wants_review(&self) -> bool {
        self.faulted_since >= 2 * MIB
    }

    pub(super) fn note_resident(&mut self, bytes: u64) {
        (self.resident, self.faulted_since) = (bytes, 0);
    }

    pub(super) fn note_released(&mut self, bytes: u64) {
        self.resident = self.resident.saturating_sub(bytes);
    }

    pub(super) fn note_waste(&mut self, pool: &Holdings) {
        self.most_spare = self.most_spare.map(|most| most.max(pool.idle + pool.revocable));
    }

    fn estimate(&self) -> u64 {
        self.resident + self.faulted_since
    }
}

impl HostPool<'_> {
    /// A thread cannot be started from `free`, so one must be there before many blocks are freed.
    fn has_lasting_need(&self) -> bool {
        self.shards.total.held() > UNATTENDED || self.guards_limit()
    }

    /// Whether more would be kept, or kept better, if something called [`Self::tick`].
    pub fn wants_attending(&self) -> bool {
        let is_wanted = self.retention.wants_more() || self.has_lasting_need();
        is_wanted && !self.retention.is_attended() && !self.is_confined
    }

    pub(crate) fn wish(&mut self) -> Option<Wish> {
        if self.watch.is_dozing && self.watch.most_spare[0] > UNATTENDED {
            self.watch.is_dozing = false;
            return Some(Wish::Wake);
        }
        self.wants_attending().then_some(Wish::Start)
    }

    /// Promises that [`Self::tick`] will be called when it asks, until it or [`Self::retire`] ends that.
    pub fn attend(&mut self, now: Duration) {
        self.retention.attend(share_of_addresses());
        self.kernel.forget_huge_pages();
        self.watch = Watch { period_end: now + PERIOD, ..Watch::NEW };
        self.review();
    }

    /// Trims, and keeps little from now on.
    pub fn retire(&mut self) {
        self.trim();
        self.leave_unattended();
    }

    pub(crate) fn leave_unattended(&mut self) {
        self.retention.retire();
        self.watch.is_dozing = false;
    }

    /// Gives back what has been idle for long, and what the rest of the process has come to need.
    /// Returns the time until the next call, or `None` once it has retired.
    pub fn tick(&mut self, now: Duration, growth: Growth) -> Option<Duration> {
        self.retention.is_attended().then_some(())?;
        self.watch.is_ticking = true;
        self.watch.faulted_since += growth.faulted;
        self.watch.faulted_since += growth.new_peak.saturating_sub(self.watch.estimate());
        self.look_at_limit(self.watch.estimate());
        let excess = |pool: &Self| {
            pool.account.excess_while_growing(&pool.holdings(), pool.watch.estimate())
        };
        if excess(self) > 0 {
            self.audit();
            self.cut_waste(excess);
        }
        self.watch.note_waste(&self.holdings());
        if now >= self.watch.period_end {
            self.end_period(now);
        }
        self.watch.is_dozing = core::mem::take(&mut self.watch.most_spare[0]) <= UNATTENDED;
        self.watch.is_ticking = false;
        let pause = if self.watch.is_dozing { DOZING } else { ALERT };
        self.retention.is_attended().then_some(pause)
    }

    fn end_period(&mut self, now: Duration) {
        self.watch.period_end = now + PERIOD;
        self.audit();
        let was_quiet = core::mem::take(&mut self.watch.most_spare[1]) <= UNATTENDED;
        if was_quiet && !self.has_lasting_need() {
            return self.retire();
        }
        self.counting_releases(|pool| {
            pool.release_in_shards(None);
            pool.memory.release_old();
            pool.plain.release_old();
            pool.recall_chunks(u64::MAX, 1);
        });
    }
}
