//! A lock that can be held across `fork`, and that refuses its own holder instead of hanging.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};

use crate::os;

pub(super) struct Lock<T> {
    /// The thread that has the lock, or 0. One word is both the lock and its holder's name, so a
    /// signal handler that exits finds no moment at which it would wait for its own thread.
    holder: AtomicUsize,
    /// 1 if a thread may be asleep on this word.
    is_awaited: AtomicU32,
    /// Whether the holder is inside a closure. Only the holder looks.
    is_lent: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the lock touches `is_lent` and `value`.
unsafe impl<T: Send> Sync for Lock<T> {}

fn this_thread() -> usize {
    // SAFETY: it has no preconditions. A forked child gets the same value.
    unsafe { libc::pthread_self() as usize }
}

/// Unwinding out of an allocator is undefined behaviour.
struct NoUnwind;

impl Drop for NoUnwind {
    fn drop(&mut self) {
        os::die(format_args!("the host pool panicked"));
    }
}

impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self {
            holder: AtomicUsize::new(0),
            is_awaited: AtomicU32::new(0),
            is_lent: Cell::new(false),
            value: UnsafeCell::new(value),
        }
    }

    pub(super) fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
    }

    /// Takes the lock if it is free.
    pub(super) fn try_hold(&self) -> bool {
        self.holder.compare_exchange(0, this_thread(), SeqCst, SeqCst).is_ok()
    }

    /// Takes the lock until [`Self::let_go`], unless this thread has it already.
    pub(super) fn hold(&self) -> bool {
        if self.is_held_here() {
            return false;
        }
        // Most requests take a tenth of the time that going to sleep does.
        for _ in 0..100 {
            if self.holder.load(Relaxed) == 0 && self.try_hold() {
                return true;
            }
            core::hint::spin_loop();
        }
        // A thread that wakes sets the word again, for any that still sleep.
        loop {
            self.is_awaited.store(1, SeqCst);
            if self.try_hold() {
                return true;
            }
            os::sleep_while(&self.is_awaited, 1, None);
        }
    }

    /// Does nothing unless this thread holds the lock and is not using the value.
    pub(super) fn let_go(&self) {
        if self.is_held_here() && !self.is_lent.get() {
            self.holder.store(0, SeqCst);
            if self.is_awaited.load(SeqCst) == 1 && self.is_awaited.swap(0, SeqCst) == 1 {
                os::wake_one(&self.is_awaited);
            }
        }
    }

    /// `None` if this thread is using the value already, further up its stack.
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let is_taken_here = self.hold();
        if self.is_lent.replace(true) {
            return None;
        }
        let guard = NoUnwind;
        compiler_fence(SeqCst);
        // SAFETY: this thread holds the lock, and `is_lent` says that it has no other reference.
        let result = work(unsafe { &mut *self.value.get() });
        compiler_fence(SeqCst);
        core::mem::forget(guard);
        self.is_lent.set(false);
        if is_taken_here {
            self.let_go();
        }
        Some(result)
    }
}
