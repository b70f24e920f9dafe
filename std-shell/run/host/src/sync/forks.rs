//! Keeps the pool whole across `fork`.
//!
//! No thread takes a lock before the handlers are registered. The thread that forks takes every
//! lock in their usual order, and lets them go in the parent and in the child. If it has one
//! already, it is in a signal handler, and takes none.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::lock::{Latch, Patience};
use super::{AtomicU32, AtomicUsize, constructor, this_thread};

const UNWATCHED: u32 = 0;
const REGISTERING: u32 = 1;
const WATCHED: u32 = 2;

pub(crate) struct Forks {
    state: AtomicU32,
    /// The thread that has taken every lock, or 0.
    forker: AtomicUsize,
    /// The forks that this thread's signal handlers have begun meanwhile.
    nested: AtomicU32,
}

impl Forks {
    constructor! {
        pub(crate) fn new() -> Self {
            let state = AtomicU32::new(UNWATCHED);
            Self { state, forker: AtomicUsize::new(0), nested: AtomicU32::new(0) }
        }
    }

    /// Has the handlers registered once, and says whether they are. A thread that comes meanwhile
    /// does not wait, since the one that registers them may be waiting for a `fork`.
    #[inline]
    pub(crate) fn watch(&self, register: impl FnOnce()) -> bool {
        match self.state.load(Acquire) {
            WATCHED => true,
            _ if self.state.compare_exchange(UNWATCHED, REGISTERING, Relaxed, Relaxed).is_ok() => {
                register();
                self.state.store(WATCHED, Release);
                true
            }
            _ => false,
        }
    }

    /// Takes the locks. `quieten` runs once the first is held.
    pub(crate) fn before<'a>(
        &self,
        latches: impl Iterator<Item = &'a Latch> + Clone,
        quieten: impl FnOnce(),
    ) {
        let thread = this_thread();
        if self.forker.load(Relaxed) == thread {
            self.nested.fetch_add(1, Relaxed);
        } else if !latches.clone().any(|latch| latch.is_held_by(thread)) {
            let mut quieten = Some(quieten);
            for latch in latches {
                latch.hold(Patience::Endless);
                if let Some(quieten) = quieten.take() {
                    quieten();
                }
            }
            self.forker.store(thread, Relaxed);
        }
    }

    /// Lets the locks go, and says whether [`Self::before`] had taken them.
    pub(crate) fn after<'a>(&self, latches: impl Iterator<Item = &'a Latch>) -> bool {
        let thread = this_thread();
        if self.forker.load(Relaxed) != thread {
            return false;
        }
        if self.nested.load(Relaxed) > 0 {
            self.nested.fetch_sub(1, Relaxed);
            return false;
        }
        self.forker.store(0, Relaxed);
        latches.filter(|latch| latch.is_held_by(thread)).for_each(Latch::let_go);
        true
    }
}
