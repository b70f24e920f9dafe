//! A lock that can be held across `fork`, and that refuses its own holder instead of hanging.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os;

pub(super) struct Lock<T> {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// The thread that has the mutex, or 0. A thread can only read its own name here if it wrote it.
    holder: AtomicUsize,
    /// Whether the holder is inside a closure. Only the holder looks.
    is_lent: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of the mutex touches `is_lent` and `value`.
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
            mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
            holder: AtomicUsize::new(0),
            is_lent: Cell::new(false),
            value: UnsafeCell::new(value),
        }
    }

    pub(super) fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
    }

    /// Takes the lock if it is free.
    pub(super) fn try_hold(&self) -> bool {
        // SAFETY: the mutex is initialised. Every lock is a static, so it never moves.
        let is_taken = unsafe { libc::pthread_mutex_trylock(self.mutex.get()) } == 0;
        if is_taken {
            self.holder.store(this_thread(), Relaxed);
        }
        is_taken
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
        // SAFETY: as in `try_hold`.
        unsafe { libc::pthread_mutex_lock(self.mutex.get()) };
        self.holder.store(this_thread(), Relaxed);
        true
    }

    /// Does nothing unless this thread holds the lock and is not using the value.
    pub(super) fn let_go(&self) {
        if self.is_held_here() && !self.is_lent.get() {
            self.holder.store(0, Relaxed);
            // SAFETY: this thread locked it.
            unsafe { libc::pthread_mutex_unlock(self.mutex.get()) };
        }
    }

    /// `None` if this thread is using the value already, further up its stack.
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let is_taken_here = self.hold();
        if self.is_lent.replace(true) {
            return None;
        }
        let guard = NoUnwind;
        // SAFETY: this thread holds the mutex, and `is_lent` says that it has no other reference.
        let result = work(unsafe { &mut *self.value.get() });
        core::mem::forget(guard);
        self.is_lent.set(false);
        if is_taken_here {
            self.let_go();
        }
        Some(result)
    }
}
