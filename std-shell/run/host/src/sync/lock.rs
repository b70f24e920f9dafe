//! A lock that can be held across `fork`, and that refuses where another would hang.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;
use core::time::Duration;

use super::{AtomicBool, AtomicU32, AtomicUsize, SPINS, Slot, constructor};
use super::{is_gone, sleep_while, spin_loop, this_thread, wake_one};

/// How long a thread waits for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// For as long as its holder exists.
    Endless,
    /// For half a second. It is for a thread that the holder may be waiting for, as one in a signal
    /// handler is if it was interrupted inside `malloc`.
    Limited,
}

/// The lock without its value.
pub(crate) struct Latch {
    /// The thread that has the lock, or 0. One word is both the lock and its holder's name, so a
    /// signal handler finds no moment at which it would wait for its own thread.
    holder: AtomicUsize,
    /// 1 if a thread may be asleep on this word.
    is_awaited: AtomicU32,
    /// Whether the holder is using the value. Only the holder looks.
    is_lent: AtomicBool,
}

impl Latch {
    #[inline(always)]
    pub(crate) fn is_held_by(&self, thread: usize) -> bool {
        self.holder.load(Relaxed) == thread
    }

    pub(crate) fn is_held_here(&self) -> bool {
        self.is_held_by(this_thread())
    }

    #[inline(always)]
    pub(crate) fn try_hold(&self, thread: usize) -> bool {
        self.holder.compare_exchange(0, thread, SeqCst, SeqCst).is_ok()
    }

    /// Takes the lock until [`Self::let_go`]. It fails if this thread has it already.
    pub(crate) fn hold(&self, patience: Patience) -> bool {
        let thread = this_thread();
        self.try_hold(thread) || !self.is_held_by(thread) && self.wait(thread, patience)
    }

    #[cold]
    fn wait(&self, thread: usize, patience: Patience) -> bool {
        for _ in 0..SPINS {
            if self.is_held_by(0) && self.try_hold(thread) {
                return true;
            }
            spin_loop();
        }
        // A thread that wakes sets the word again, for any that still sleep.
        let mut is_late = false;
        loop {
            self.is_awaited.swap(1, SeqCst);
            super::order_store_before_load();
            match self.holder.compare_exchange(0, thread, SeqCst, SeqCst) {
                Ok(_) => return true,
                Err(holder) if is_late || is_gone(holder) => return false,
                Err(_) => {}
            }
            is_late = sleep_while(&self.is_awaited, 1, Duration::from_millis(500))
                && patience == Patience::Limited;
        }
    }

    /// The calling thread must have taken the lock, and not be using the value.
    #[inline(always)]
    pub(crate) fn let_go(&self) {
        self.holder.swap(0, SeqCst);
        super::order_store_before_load();
        if self.is_awaited.load(SeqCst) == 1 && self.is_awaited.swap(0, SeqCst) == 1 {
            wake_one(&self.is_awaited);
        }
    }
}

/// It has cache lines of its own, so that threads with different locks do not slow each other.
#[repr(C, align(128))]
pub(crate) struct Lock<T> {
    pub(crate) latch: Latch,
    value: Slot<T>,
}

// SAFETY: only the holder of the lock touches `value`.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    constructor! {
        pub(crate) fn new(value: T) -> Self {
            let (holder, is_awaited) = (AtomicUsize::new(0), AtomicU32::new(0));
            let latch = Latch { holder, is_awaited, is_lent: AtomicBool::new(false) };
            Self { latch, value: Slot::new(value) }
        }
    }

    /// `None` if the wait is given up, or this thread is using the value further up its stack.
    #[inline]
    pub(crate) fn with<R>(&self, patience: Patience, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let is_taken = self.latch.hold(patience);
        if !is_taken && (!self.latch.is_held_here() || self.latch.is_lent.load(Relaxed)) {
            return None;
        }
        // SAFETY: this thread holds the lock, and is not using the value.
        Some(unsafe { self.lend(is_taken, work) })
    }

    /// `None` if any thread has the lock. `thread` must be the calling one.
    #[inline(always)]
    pub(crate) fn try_with<R>(&self, thread: usize, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: this thread has just taken the lock.
        self.latch.try_hold(thread).then(|| unsafe { self.lend(true, work) })
    }

    #[inline(always)]
    unsafe fn lend<R>(&self, lets_go: bool, work: impl FnOnce(&mut T) -> R) -> R {
        self.latch.is_lent.store(true, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the caller holds the lock, and has no other reference.
        let result = self.value.with_mut(|value| work(unsafe { &mut *value }));
        compiler_fence(SeqCst);
        self.latch.is_lent.store(false, Relaxed);
        if lets_go {
            self.latch.let_go();
        }
        result
    }
}
