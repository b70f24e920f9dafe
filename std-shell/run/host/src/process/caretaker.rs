//! The background thread that gives idle memory back.
//!
//! It runs only while the program cycles through large blocks. It takes no signals, opens no files,
//! and is stopped for `fork` and for calls that need a process with one thread.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use super::lock::Lock;
use super::with_pool;
use crate::pool::TICK;
use crate::{HostPool, os};

const RETRY_AFTER: Duration = Duration::from_secs(5);
const STACK: usize = 256 * 1024;

struct Control {
    /// The last thread, which may have ended, and the process that it belongs to.
    thread: Option<(usize, libc::pid_t)>,
    no_start_before: Duration,
}

/// Taken before the pool's lock, never after.
static CONTROL: Lock<Control> =
    Lock::new(Control { thread: None, no_start_before: Duration::ZERO });
/// The thread sleeps on this, and ends if it is not 0.
static STOP: AtomicU32 = AtomicU32::new(0);
/// The kernel's name for the thread, while it runs.
static TASK: AtomicI32 = AtomicI32::new(0);

/// Starts the thread if the pool wants one. Never called from `free`, which the C library calls
/// while it holds the lock that starting a thread needs.
#[cold]
pub(super) fn start() {
    if !CONTROL.try_hold() {
        return;
    }
    CONTROL.with(|control| {
        let now = os::now();
        if now < control.no_start_before || with_pool(|pool| pool.wants_attending()) != Some(true) {
            return;
        }
        join(control);
        with_pool(HostPool::attend);
        // A program's thread-local data comes out of the stack, so a small one can be refused.
        control.thread = spawn(Some(STACK)).or_else(|| spawn(None));
        if control.thread.is_none() {
            with_pool(HostPool::retire);
            control.no_start_before = now + RETRY_AFTER;
        }
    });
    CONTROL.let_go();
}

/// Ends the thread, which gives all idle memory back. If this returns `true`, no other starts until
/// [`resume`].
pub(super) fn suspend() -> bool {
    if !CONTROL.hold() {
        return false;
    }
    CONTROL.with(join);
    true
}

pub(super) fn resume() {
    CONTROL.let_go();
}

pub(super) fn is_held_here() -> bool {
    CONTROL.is_held_here()
}

fn spawn(stack: Option<usize>) -> Option<(usize, libc::pid_t)> {
    STOP.store(0, Relaxed);
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each pointer is to a local, which is initialised before it is read.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        if let Some(stack) = stack {
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack);
        }
        // The thread inherits the mask, so the program's signals never go to it.
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let status =
            libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), run, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if status == 0 { Some((thread.assume_init() as usize, os::process_id())) } else { None }
    }
}

fn join(control: &mut Control) {
    let Some((thread, process)) = control.thread.take() else { return };
    // A child made by a bare `clone` has the record but not the thread.
    if process != os::process_id() {
        with_pool(HostPool::retire);
        return;
    }
    STOP.store(1, Relaxed);
    os::wake_one(&STOP);
    // SAFETY: the thread is ours, and has not been joined.
    os::without_cancellation(|| unsafe {
        libc::pthread_join(thread as libc::pthread_t, ptr::null_mut())
    });
    // A joined thread still counts for `unshare` until the kernel has finished with it. The wait is
    // bounded, since an old number may have gone to another thread.
    let (task, deadline) = (TASK.load(Relaxed), os::now() + 10 * TICK);
    // SAFETY: signal 0 only asks whether the thread exists.
    while unsafe { libc::syscall(libc::SYS_tgkill, process, task, 0) } == 0 && os::now() < deadline
    {
        // SAFETY: it has no preconditions.
        unsafe { libc::sched_yield() };
    }
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string, and `gettid` has no preconditions.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"tenure".as_ptr());
        TASK.store(libc::syscall(libc::SYS_gettid) as i32, Relaxed);
    }
    let mut before = os::usage();
    loop {
        os::sleep_while(&STOP, 0, Some(TICK));
        if STOP.load(Relaxed) != 0 || is_the_last_thread() {
            with_pool(HostPool::retire);
            return ptr::null_mut();
        }
        let after = os::usage();
        // Faults miss the size of huge pages, and the peak misses growth below an earlier peak.
        let faulted = (after.ru_minflt - before.ru_minflt).max(0) as u64 * os::small_page();
        let over_peak = (after.ru_maxrss - before.ru_maxrss).max(0) as u64 * 1024;
        before = after;
        if with_pool(|pool| pool.tick(faulted.max(over_peak))) != Some(true) {
            return ptr::null_mut();
        }
    }
}

/// A process whose `main` called `pthread_exit` ends with its last thread, which must not be ours.
fn is_the_last_thread() -> bool {
    let (mut byte, mut tasks) = (0, MaybeUninit::<libc::stat>::uninit());
    // SAFETY: the paths are C strings, and each call writes within its local.
    unsafe {
        // The link goes with the main thread. The folder has two links, and one for each thread,
        // the ended main thread included.
        libc::readlink(c"/proc/self/exe".as_ptr(), &mut byte, 1) < 0
            && libc::stat(c"/proc/self/task".as_ptr(), tasks.as_mut_ptr()) == 0
            && tasks.assume_init().st_nlink <= 4
    }
}
