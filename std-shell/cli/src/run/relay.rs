//! Decides which of the command's signals the program has yet to get.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use libc::pid_t;

use super::signals::{Signal, state_of};

/// The kernel signals a group in one call, but a service manager goes from process to process. It
/// gets this long to come to the witness, and longer while it is running or waiting for a core.
const LEAST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

struct Arrival {
    signal: Signal,
    time: Instant,
}

impl Arrival {
    fn now(signal: Signal) -> Self {
        Self { signal, time: Instant::now() }
    }

    fn has_sender_finished(&self) -> bool {
        let age = self.time.elapsed();
        age >= LONGEST_WAIT
            || age >= LEAST_WAIT && self.signal.sender().and_then(state_of) != Some(b'R')
    }
}

/// The signals that only the command has got so far, and those that only the witness has.
#[derive(Default)]
pub struct Relay {
    received: VecDeque<Arrival>,
    witnessed: VecDeque<Arrival>,
}

impl Relay {
    pub fn is_idle(&self) -> bool {
        self.received.is_empty() && self.witnessed.is_empty()
    }

    pub fn note_witnessed(&mut self, signal: Signal) {
        match self.received.iter().rposition(|it| it.signal.is_like(&signal)) {
            Some(twin) => drop(self.received.remove(twin)),
            None => self.witnessed.push_back(Arrival::now(signal)),
        }
    }

    pub fn note_received(&mut self, signal: Signal) {
        match self.witnessed.iter().position(|it| it.signal.is_like(&signal)) {
            // The witness may have been quick enough to take them singly.
            Some(_) if signal.merges() => self.witnessed.retain(|it| !it.signal.is_like(&signal)),
            Some(twin) => drop(self.witnessed.remove(twin)),
            None => self.received.push_back(Arrival::now(signal)),
        }
    }

    /// The moment before which every signal's sender has finished.
    pub fn settled_until(&self) -> Instant {
        let now = Instant::now();
        let first_open = |side: &VecDeque<Arrival>| {
            side.iter().find(|it| !it.has_sender_finished()).map_or(now, |it| it.time)
        };
        first_open(&self.received).min(first_open(&self.witnessed))
    }

    /// Sends the program what came before `moment` and has found no twin.
    pub fn pass_on(&mut self, moment: Instant, program: Option<pid_t>) {
        self.witnessed.retain(|it| it.time >= moment);
        let is_done = |it: &mut Arrival| {
            it.time < moment && program.is_none_or(|program| it.signal.send_to(program))
        };
        while self.received.pop_front_if(is_done).is_some() {}
    }
}
