//! How much idle memory is worth keeping, within the bound.
//!
//! At first nearly nothing is, so a block that is used once goes straight back. Memory that was
//! given back and then needed again raises the allowance. Past [`UNATTENDED`], that takes a
//! background thread, which gives back what stays idle or what the rest of the process could use.

use core::time::Duration;

use tenure_core::MIB;

/// The most that is kept with no thread to give it back.
pub(crate) const UNATTENDED: u64 = 8 * MIB;
/// Memory that stays idle for a whole period goes back, so none stays for more than two.
pub(crate) const PERIOD: Duration = Duration::from_millis(4500);

#[derive(Debug)]
pub(crate) struct Retention {
    allowance: u64,
    /// The bytes that were given back and have not been missed yet.
    given_back: u64,
    /// While there is a thread: the most that the limits of the process leave room for.
    ceiling: Option<u64>,
}

impl Retention {
    pub(crate) const NEW: Self = Self { allowance: 2 * MIB, given_back: 0, ceiling: None };

    pub(crate) fn allowance(&self) -> u64 {
        self.allowance.min(self.ceiling.unwrap_or(UNATTENDED))
    }

    pub(crate) fn is_attended(&self) -> bool {
        self.ceiling.is_some()
    }

    pub(crate) fn wants_more(&self) -> bool {
        self.allowance > UNATTENDED
    }

    pub(crate) fn attend(&mut self, ceiling: u64) {
        self.ceiling = Some(ceiling);
    }

    pub(crate) fn retire(&mut self) {
        *self = Self { given_back: self.given_back, ..Self::NEW };
    }

    pub(crate) fn count_given_back(&mut self, bytes: u64) {
        self.given_back = self.given_back.saturating_add(bytes);
    }

    pub(crate) fn count_missed(&mut self, bytes: u64) {
        let regretted = bytes.min(self.given_back);
        self.given_back -= regretted;
        // Twice, so that work whose sizes vary is not caught out by each new peak.
        self.allowance = self.allowance.saturating_add(2 * regretted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_that_was_missed_is_kept() {
        let mut retention = Retention::NEW;
        retention.count_missed(500 * MIB);
        retention.count_given_back(500 * MIB);
        assert_eq!((retention.allowance(), retention.wants_more()), (2 * MIB, false));
        retention.count_missed(100 * MIB);
        assert_eq!((retention.allowance(), retention.wants_more()), (UNATTENDED, true));
        retention.attend(u64::MAX);
        assert_eq!(retention.allowance(), 202 * MIB);
    }
}
