//! The background thread, which calls the pool's `tick`.
//!
//! It runs only while the pool has much to look after. It takes no signals, and is stopped for
//! `fork` and for calls that need a process with one thread.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use core::time::Duration;

use super::HEAP;
use crate::os::thread::{self, Thread};
use crate::os::{self, inspect};
use crate::sync::{self, Latch, Lock, Patience};
use crate::{Growth, HostPool};

const RETRY_AFTER: Duration = Duration::from_secs(5);

struct Control {
    /// The last thread, which may have ended.
    thread: Option<Thread>,
    no_start_before: Duration,
}

/// Taken before the pool's lock, never after.
static CONTROL: Lock<Control> =
    Lock::new(Control { thread: None, no_start_before: Duration::ZERO });
/// The thread sleeps on this, and each call for it adds one.
static CALLS: AtomicU32 = AtomicU32::new(0);
static MUST_END: AtomicBool = AtomicBool::new(false);
/// Null, or a `fn() -> bool` that says whether a hidden thread will do.
static MAY_HIDE: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Keeps the thread hidden from the C library for as long as `test` passes, which any thread must be
/// able to run. The caller must stop the thread for each call that glibc would make on all threads.
pub fn hide_thread_while(test: fn() -> bool) {
    MAY_HIDE.store(test as *mut (), Relaxed);
}

fn may_hide() -> bool {
    let test = MAY_HIDE.load(Relaxed);
    // SAFETY: nothing else is ever stored there.
    !test.is_null() && unsafe { core::mem::transmute::<*mut (), fn() -> bool>(test)() }
}

/// The program has a second thread of its own, so hiding ours gains nothing from now on.
pub fn reveal_thread() {
    if MAY_HIDE.swap(core::ptr::null_mut(), Relaxed).is_null() || super::fork::holds_a_lock() {
        return;
    }
    os::keeping_errno(|| {
        CONTROL.with(Patience::Endless, |control| {
            if control.thread.as_ref().is_some_and(Thread::is_hidden) && end(control) {
                spawn(control);
            }
        })
    });
}

pub(super) fn latch() -> &'static Latch {
    &CONTROL.latch
}

pub(super) fn wake() {
    CALLS.fetch_add(1, SeqCst);
    thread::wake_one(&CALLS);
}

/// Starts the thread if the pool wants one.
#[cold]
pub(super) fn start() {
    CONTROL.try_with(thread::this_thread(), |control| {
        let now = os::now();
        if now < control.no_start_before
            || HEAP.with_pool_alone(|it| it.wants_attending()) != Some(true)
        {
            return;
        }
        if !end(control) {
            control.no_start_before = now + RETRY_AFTER;
            return;
        }
        // The library does not hear of a filter that is installed with a bare system call.
        let attend = |pool: &mut HostPool| {
            let is_confined = pool.has_gained_a_filter();
            if is_confined {
                pool.confine()
            } else {
                pool.attend(now)
            }
            !is_confined
        };
        if HEAP.with_pool_alone(attend) == Some(true) {
            spawn(control);
        }
    });
}

fn spawn(control: &mut Control) {
    MUST_END.store(false, SeqCst);
    // SAFETY: the last thread was joined, and `run` uses the C library only if it is not hidden.
    control.thread = unsafe { Thread::start(run, may_hide()) };
    if control.thread.is_none() {
        HEAP.with_pool_alone(HostPool::retire);
        control.no_start_before = os::now() + RETRY_AFTER;
    }
}

/// Ends the thread and leaves the pool as it is. It fails in a child that was made without `fork`'s
/// handlers. That may share its parent's memory, so the record and the stack have to stay as they are.
fn end(control: &mut Control) -> bool {
    if let Some(thread) = control.thread.take_if(|thread| thread.is_in_this_process()) {
        MUST_END.store(true, SeqCst);
        wake();
        thread.join();
    }
    control.thread.is_none()
}

/// Ends the thread, and gives all idle memory back. The caller must hold [`latch`].
pub(super) fn stop() {
    CONTROL.with(Patience::Endless, |control| {
        if control.thread.is_some() {
            end(control);
            HEAP.with_pool_alone(HostPool::retire);
        }
    });
}

/// A child of `fork` has memory of its own, whatever its parent was.
pub(super) fn enter_child() {
    CONTROL.with(Patience::Endless, |control| control.thread = None);
    sync::forget_background();
}

/// As [`stop`]. If this returns `true`, no other thread starts until [`resume`].
pub(super) fn suspend() -> bool {
    let is_held = CONTROL.latch.hold(Patience::Endless);
    if is_held {
        stop();
    }
    is_held
}

pub(super) fn resume() {
    CONTROL.latch.let_go();
}

fn run() {
    sync::mark_background(true);
    let (mut before, is_hidden) = (os::usage(), thread::is_hidden());
    let mut next_count = Duration::ZERO;
    loop {
        let (calls, now, after) = (CALLS.load(SeqCst), os::now(), os::usage());
        if MUST_END.load(SeqCst) {
            break;
        }
        // Hooks that have appeared must hear of what goes back, so the next request starts another.
        let is_unfit = is_hidden && !MAY_HIDE.load(Relaxed).is_null() && !may_hide();
        let is_alone = now >= next_count && {
            next_count = now + Duration::from_millis(200);
            inspect::is_the_last_thread()
        };
        if is_unfit || is_alone {
            HEAP.with_pool_alone(HostPool::leave_unattended);
            break;
        }
        let growth = Growth {
            faulted: (after.ru_minflt - before.ru_minflt).max(0) as u64 * os::small_page(),
            new_peak: u64::from(after.ru_maxrss > before.ru_maxrss) * after.ru_maxrss as u64 * 1024,
        };
        before = after;
        let Some(Some(pause)) = HEAP.with_pool_alone(|pool| pool.tick(now, growth)) else { break };
        thread::sleep_while(&CALLS, calls, pause);
    }
    sync::mark_background(false);
}
