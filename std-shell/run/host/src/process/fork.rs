//! The handlers for `fork`. `sync::Forks` has the protocol.

use super::{HEAP, caretaker, counting};
use crate::sync::{Forks, Latch};
use crate::{HostPool, os};

static FORKS: Forks = Forks::new();

/// Registers the handlers once, and says whether they are. The sooner the better: handlers that come
/// later run before ours, and so cannot wait for a thread that is waiting for the pool.
#[inline]
pub fn watch_forks() -> bool {
    #[cold]
    fn register() {
        // SAFETY: the handlers stay loaded for as long as they are registered.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    FORKS.watch(register)
}

fn latches() -> impl Iterator<Item = &'static Latch> + Clone {
    [caretaker::latch()].into_iter().chain(HEAP.latches())
}

pub(super) fn holds_a_lock() -> bool {
    latches().any(Latch::is_held_here)
}

/// Ending the thread gives idle pages back, so they are neither copied nor counted twice.
extern "C" fn before_fork() {
    FORKS.before(latches(), || {
        os::keeping_errno(caretaker::stop);
        // `fork` takes this lock next, and its holder may be waiting for a thread that needs the pool.
        streams::lock();
    });
}

extern "C" fn in_parent() {
    if FORKS.after(latches()) {
        // SAFETY: `before_fork` took the lock on this thread.
        unsafe { streams::unlock() };
    }
}

extern "C" fn in_child() {
    if FORKS.after(latches()) {
        // SAFETY: as in the parent.
        unsafe { streams::reset() };
        caretaker::enter_child();
        counting::flush();
        HEAP.with_pool(HostPool::enter_child);
    }
}

/// glibc's lock on its list of open streams, which one thread may take twice.
#[cfg(target_env = "gnu")]
mod streams {
    unsafe extern "C" {
        #[link_name = "_IO_list_lock"]
        pub(super) safe fn lock();
        #[link_name = "_IO_list_unlock"]
        pub(super) fn unlock();
        #[link_name = "_IO_list_resetlock"]
        pub(super) fn reset();
    }
}

#[cfg(not(target_env = "gnu"))]
mod streams {
    pub(super) extern "C" fn lock() {}
    pub(super) use {lock as reset, lock as unlock};
}
