//! The bound on memory.
//!
//! glibc needs at least the resident memory of the process less the pool's *waste*: idle pages, and
//! pages that were lent to live blocks and have not been seen written. The most that this has been
//! is the *need*. The peak stays within a *slack* of the need as long as one of two things is true.
//!
//! 1. The process would stay within it even if the program touched every page that it has.
//! 2. The waste is no more than the slack.
//!
//! A program that fills its blocks lives under the first. To get from there to the second, the pool
//! must be able to give up all but a slack of the waste at any time. So no more than that is lent on
//! trust, and the rest in a way that can be revoked.

use tenure_core::MIB;

/// What the pool has, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holdings {
    /// The pages of live blocks, and the idle ones.
    pub(crate) held: u64,
    pub(crate) idle: u64,
    /// Lent, not seen written, and not to be had back.
    pub(crate) trusted: u64,
    /// Lent and not seen written, but the kernel knows which pages were.
    pub(crate) revocable: u64,
    /// Given out with no memory behind them, and not seen resident since.
    pub(crate) untouched: u64,
}

impl Holdings {
    pub(crate) fn waste(&self) -> u64 {
        self.idle + self.trusted + self.revocable
    }
}

#[derive(Debug)]
pub(crate) struct Account {
    need: u64,
    /// The resident memory that is not the pool's.
    outside: u64,
    /// How large the process has been while it had no idle page to use.
    crest: u64,
}

impl Account {
    pub(crate) const NEW: Self = Self { need: 0, outside: 0, crest: 0 };

    /// Less than the promised eighth plus 32 MiB, since what is written is only sampled.
    pub(crate) fn slack(&self) -> u64 {
        self.need / 9 + 24 * MIB
    }

    /// The rest of the slack is for a few idle pages, without which every request makes a call.
    pub(crate) fn most_trusted(&self) -> u64 {
        self.slack() - 6 * MIB
    }

    /// The bytes that one probe stands for. Some hundreds make up the slack.
    pub(crate) fn stride(&self) -> u64 {
        1 << (self.slack() / 128).ilog2()
    }

    /// Learns from the resident memory of the process, if the kernel tells it, and returns that.
    pub(crate) fn observe(&mut self, resident: Option<u64>, pool: &Holdings) -> u64 {
        let resident =
            resident.unwrap_or((self.outside + pool.held).saturating_sub(pool.untouched));
        self.need = self.need.max(resident.saturating_sub(pool.waste()));
        self.outside = (resident + pool.untouched).saturating_sub(pool.held);
        resident
    }

    /// How far past the bound the process could get by touching `held` bytes of the pool.
    pub(crate) fn overshoot(&self, held: u64) -> u64 {
        (self.outside + held).saturating_sub(self.need + self.slack())
    }

    /// The waste that has to go, if the rest of the process is about to gain `coming` bytes.
    pub(crate) fn excess(&self, pool: &Holdings, coming: u64) -> u64 {
        self.overshoot(pool.held + coming).min(pool.waste().saturating_sub(self.slack()))
    }

    /// As [`Self::excess`], for a process that has grown to `resident` bytes and may go on. The
    /// other half of the slack is for what it gains before the next look.
    pub(crate) fn excess_while_growing(&self, pool: &Holdings, resident: u64) -> u64 {
        let half = self.slack() / 2;
        resident.saturating_sub(self.need + half).min(pool.waste().saturating_sub(half))
    }

    /// Notes that the pool had to take new memory, and now holds `held` bytes that get written.
    pub(crate) fn note_growth(&mut self, held: u64) {
        self.crest = self.crest.max(self.outside + held);
    }

    /// The bound is the worst case. Idle pages should not add to the peak at all.
    pub(crate) fn over_crest(&self, resident: u64) -> u64 {
        resident.saturating_sub(self.crest.max(self.need) + 2 * MIB)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waste_is_kept_below_the_old_peak_and_cut_to_the_slack_above_it() {
        let mut account = Account::NEW;
        account.observe(Some(900 * MIB), &Holdings { held: 800 * MIB, ..Holdings::default() });
        assert_eq!((account.outside, account.slack()), (100 * MIB, 124 * MIB));

        let idle = Holdings { held: 800 * MIB, idle: 800 * MIB, ..Holdings::default() };
        account.observe(Some(900 * MIB), &idle);
        let excess = [0, 124, 300, 5000].map(|coming| account.excess(&idle, coming * MIB) / MIB);
        assert_eq!(excess, [0, 0, 176, 676]);
    }

    #[test]
    fn pages_that_are_only_lent_prove_no_need() {
        let mut account = Account::NEW;
        let lent = Holdings { held: 90 * MIB, revocable: 90 * MIB, ..Holdings::default() };
        account.observe(Some(99 * MIB), &lent);
        assert_eq!(account.slack(), 25 * MIB);
    }
}
