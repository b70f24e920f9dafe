//! Keeps a chore whose cost grows with the program to a small share of its time.

use core::time::Duration;

#[derive(Debug)]
pub(crate) struct Pace {
    not_before: Duration,
}

impl Pace {
    pub(crate) const NEW: Self = Self { not_before: Duration::ZERO };

    pub(crate) fn is_due(&self, now: Duration) -> bool {
        now >= self.not_before
    }

    pub(crate) fn note_run(&mut self, start: Duration, end: Duration) {
        self.not_before = end + 30 * end.saturating_sub(start);
    }
}
