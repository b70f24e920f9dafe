//! The shipped lock and protocol for `fork`, over loom's atomics and a model of the futex.

#[path = "../../src/sync/forks.rs"]
pub(crate) mod forks;
#[path = "../../src/sync/lock.rs"]
pub(crate) mod lock;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use loom::cell::UnsafeCell as Slot;
use loom::hint::spin_loop;
use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use loom::sync::{Condvar, Mutex};

const SPINS: u32 = 0;

macro_rules! constructor {
    ($($item:tt)*) => { $($item)* };
}
use constructor;

loom::lazy_static! {
    static ref FUTEX: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
    static ref THREADS: std::sync::atomic::AtomicUsize = 0.into();
}

loom::thread_local! {
    static NUMBER: usize = THREADS.fetch_add(1, Relaxed) + 1;
    /// Loom has no clock, so a thread's sleeps either all time out or none does.
    pub(crate) static TIMES_OUT: Cell<bool> = Cell::new(false);
    pub(crate) static GONE: Cell<usize> = Cell::new(0);
}

pub(crate) fn this_thread() -> usize {
    NUMBER.with(|number| *number)
}

fn is_gone(holder: usize) -> bool {
    GONE.with(Cell::get) == holder
}

fn order_store_before_load() {
    fence(SeqCst);
}

fn sleep_while(word: &AtomicU32, value: u32, _: Duration) -> bool {
    let queue = FUTEX.0.lock().unwrap();
    let must_wait = word.load(SeqCst) == value;
    if must_wait && !TIMES_OUT.with(Cell::get) {
        drop(FUTEX.1.wait(queue));
        return false;
    }
    must_wait
}

fn wake_one(_: &AtomicU32) {
    let _queue = FUTEX.0.lock().unwrap();
    if WAKES_ALL.load(Relaxed) { FUTEX.1.notify_all() } else { FUTEX.1.notify_one() }
}

loom::lazy_static! {
    /// One queue serves all the words, so with several locks everybody has to wake and look again.
    pub(crate) static ref WAKES_ALL: std::sync::atomic::AtomicBool = false.into();
}
