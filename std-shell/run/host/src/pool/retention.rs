//! Decides how much idle memory the pool keeps. It touches no memory and reads no clock.
//!
//! At first nearly nothing is kept, so a block that is used once goes straight back. Memory that
//! was given back and then needed again raises the allowance. Past [`UNATTENDED`], that takes a
//! background thread, which gives back what stays idle or what the rest of the process could use.

use core::time::Duration;

use tenure_core::MIB;

use super::PAGE;

/// The most that is kept with no thread to give it back.
pub(super) const UNATTENDED: u64 = 8 * MIB;
/// The idle memory that a small block leaves where it is. Otherwise two that take turns would move
/// one page to and fro.
pub(super) const SLACK: u64 = PAGE;
/// How often the thread looks. The rest of the process can grow by a gigabyte in a second.
pub(crate) const TICK: Duration = Duration::from_millis(20);
/// Memory that stays idle for a whole period of this many ticks goes back.
const PERIOD: u32 = 250;

#[derive(Debug)]
pub(super) struct Retention {
    allowance: u64,
    /// The bytes that were given back and have not been missed yet.
    given_back: u64,
    /// The most that the limits of the process leave room for.
    pub(super) ceiling: u64,
    watch: Option<Watch>,
}

/// What the background thread knows.
#[derive(Debug, Default)]
struct Watch {
    ticks: u32,
    least_idle_in_tick: u64,
    least_idle_in_period: u64,
    most_spare_in_period: u64,
    /// How much the process has grown while memory was idle, and has not yet been given.
    growth: u64,
}

/// What the background thread does next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    GiveBack(u64),
    /// The program has stopped cycling through large blocks.
    Retire,
}

impl Retention {
    pub(super) const NEW: Self =
        Self { allowance: PAGE, given_back: 0, ceiling: u64::MAX, watch: None };

    pub(super) fn allowance(&self) -> u64 {
        self.allowance.min(if self.is_attended() { self.ceiling } else { UNATTENDED })
    }

    pub(super) fn is_attended(&self) -> bool {
        self.watch.is_some()
    }

    pub(super) fn wants_attending(&self) -> bool {
        self.allowance > UNATTENDED && !self.is_attended()
    }

    pub(super) fn attend(&mut self) {
        self.watch = Some(Watch::default());
    }

    pub(super) fn retire(&mut self) {
        *self = Self { given_back: self.given_back, ..Self::NEW };
    }

    pub(super) fn count_given_back(&mut self, bytes: u64) {
        self.given_back = self.given_back.saturating_add(bytes);
    }

    pub(super) fn count_missed(&mut self, bytes: u64) {
        let regretted = bytes.min(self.given_back);
        self.given_back -= regretted;
        // Twice, so that work whose sizes vary is not caught out by each new peak.
        self.allowance = self.allowance.saturating_add(2 * regretted);
    }

    /// Notes the state after a request or a free. `spare` counts the gaps between blocks too.
    pub(super) fn observe(&mut self, idle: u64, spare: u64) {
        if let Some(watch) = &mut self.watch {
            watch.least_idle_in_tick = watch.least_idle_in_tick.min(idle);
            watch.most_spare_in_period = watch.most_spare_in_period.max(spare);
        }
    }

    /// `growth` is how much more memory the process has touched since the last tick. It never takes
    /// the last [`SLACK`] idle bytes: the pool would replace those, and that would look like growth.
    pub(super) fn tick(&mut self, idle: u64, growth: u64) -> Verdict {
        let Some(watch) = &mut self.watch else { return Verdict::Retire };
        let unused = watch.least_idle_in_tick.min(idle);
        watch.growth = (watch.growth + growth).min(unused.saturating_sub(SLACK));
        watch.least_idle_in_period = watch.least_idle_in_period.min(unused);
        let mut excess = watch.growth / PAGE * PAGE;
        watch.growth -= excess;
        watch.ticks += 1;
        if watch.ticks == PERIOD {
            if core::mem::take(&mut watch.most_spare_in_period) <= UNATTENDED {
                return Verdict::Retire;
            }
            excess = excess.max(watch.least_idle_in_period);
            (watch.ticks, watch.least_idle_in_period) = (0, idle - excess);
        }
        watch.least_idle_in_tick = idle - excess;
        Verdict::GiveBack(excess)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attended() -> Retention {
        let mut retention = Retention::NEW;
        retention.attend();
        retention
    }

    #[test]
    fn only_memory_that_was_missed_is_kept() {
        let mut retention = Retention::NEW;
        retention.count_missed(500 * MIB);
        retention.count_given_back(500 * MIB);
        assert_eq!((retention.allowance(), retention.wants_attending()), (PAGE, false));
        retention.count_missed(100 * MIB);
        assert_eq!((retention.allowance(), retention.wants_attending()), (UNATTENDED, true));
        retention.attend();
        assert_eq!(retention.allowance(), 202 * MIB);
    }

    #[test]
    fn a_busy_program_keeps_what_it_cycles_through_and_loses_the_rest() {
        let (mut retention, mut idle) = (attended(), 500 * MIB);
        for now in 1..=4 * PERIOD {
            retention.observe(idle - 100 * MIB, idle - 100 * MIB);
            retention.observe(idle, idle);
            let Verdict::GiveBack(excess) = retention.tick(idle, 0) else { panic!() };
            idle -= excess;
            assert_eq!(idle, if now < 2 * PERIOD { 500 * MIB } else { 100 * MIB });
        }
    }

    #[test]
    fn a_sleeping_program_loses_everything_within_two_periods() {
        let mut retention = attended();
        retention.observe(500 * MIB, 500 * MIB);
        let end = (1..).find(|_| retention.tick(500 * MIB, 0) == Verdict::Retire);
        assert_eq!(end, Some(2 * PERIOD));
    }

    #[test]
    fn idle_memory_makes_way_for_the_rest_of_the_process() {
        let mut retention = attended();
        assert_eq!(retention.tick(100 * MIB, 50 * MIB), Verdict::GiveBack(0));
        assert_eq!(retention.tick(100 * MIB, 31 * MIB), Verdict::GiveBack(30 * MIB));
        assert_eq!(retention.tick(70 * MIB, MIB), Verdict::GiveBack(2 * MIB));
        assert_eq!(retention.tick(68 * MIB, 99 * MIB), Verdict::GiveBack(66 * MIB));
    }
}
