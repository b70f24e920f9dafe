//! Keeps the pool whole across `fork`.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::{POOL, caretaker};
use crate::{HostPool, os};

/// Registers the handlers for `fork`, once. The sooner the better: handlers that come later run
/// before ours, and so cannot wait for a thread that is waiting for the pool.
#[inline]
pub fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) && !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers stay loaded for as long as they are registered.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

/// Forks by a thread that had a lock already, which only a signal handler can make.
static NESTED_FORKS: AtomicUsize = AtomicUsize::new(0);

fn holds_a_lock() -> bool {
    POOL.is_held_here() || caretaker::is_held_here()
}

/// Ending the thread gives idle pages back, so they are neither copied nor counted twice.
extern "C" fn before_fork() {
    if holds_a_lock() {
        NESTED_FORKS.fetch_add(1, Relaxed);
        return;
    }
    let errno = os::errno();
    caretaker::suspend();
    // `fork` takes this lock next, and its holder may be waiting for a thread that needs the pool.
    streams::lock();
    POOL.hold();
    os::set_errno(errno);
}

fn after_fork(release_streams: unsafe extern "C" fn()) {
    if NESTED_FORKS.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
        POOL.let_go();
        // SAFETY: `before_fork` took the lock on this thread.
        unsafe { release_streams() };
        caretaker::resume();
    }
}

extern "C" fn in_parent() {
    after_fork(streams::unlock);
}

extern "C" fn in_child() {
    POOL.with(|pool| pool.as_mut().map(HostPool::enter_child));
    after_fork(streams::reset);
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
