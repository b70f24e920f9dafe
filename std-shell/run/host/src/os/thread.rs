//! Starting, ending and waking threads.
//!
//! Once glibc knows of a second thread, it locks its streams and its heap for good. A *hidden*
//! thread is one that it does not know of. Such a thread has no `errno` and no thread-local data, so
//! it must not allocate, or call anything of the C library but the functions on bytes.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering::Acquire, Ordering::Relaxed};
use core::time::Duration;

use super::raw::{IS_DIRECT, address, call};
use super::{now, process_id, without_cancellation};

const STACK: usize = 128 * 1024;

#[repr(C, align(64))]
struct HiddenMemory {
    stack: [u8; STACK],
    /// What the thread pointer points to. glibc reads its own address and a few flags there.
    header: [usize; 512],
}

/// Only the one hidden thread uses it, and whoever is about to start that.
static mut HIDDEN: HiddenMemory = HiddenMemory { stack: [0; STACK], header: [0; 512] };
/// The kernel's name for the last thread. For a hidden one, the kernel clears it at the end.
static TASK: AtomicU32 = AtomicU32::new(0);

/// A number for the calling thread that is never 0. A forked child gets the same.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Whether the calling thread is the hidden one.
pub(crate) fn is_hidden() -> bool {
    this_thread().wrapping_sub((&raw const HIDDEN).addr()) < size_of::<HiddenMemory>()
}

/// Says whether the time ran out. It may return early, and is no cancellation point.
pub(crate) fn sleep_while(word: &AtomicU32, value: u32, at_most: Duration) -> bool {
    wait(word, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, value, at_most)
}

fn wait(word: &AtomicU32, operation: c_int, value: u32, at_most: Duration) -> bool {
    let time = [at_most.as_secs(), at_most.subsec_nanos().into()];
    let arguments = [address(word), operation as u64, value.into(), address(&time)];
    // SAFETY: both pointers come from references, and a `timespec` is two words.
    unsafe { call(libc::SYS_futex, arguments) == Err(libc::ETIMEDOUT) }
}

pub(crate) fn wake_one(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the pointer comes from a reference.
    let _ = unsafe { call(libc::SYS_futex, [address(word), operation as u64, 1]) };
}

/// A thread that takes no signals.
pub(crate) struct Thread {
    /// glibc's name for it, unless it is hidden.
    known_as: Option<usize>,
    task: u32,
    process: libc::pid_t,
}

impl Thread {
    /// # Safety
    /// The last thread must have been joined. If it may be hidden, `work` must be fit for that.
    pub(crate) unsafe fn start(work: fn(), may_hide: bool) -> Option<Self> {
        let set_mask = |mask: u64| {
            let mut before = 0;
            let how = libc::SIG_SETMASK as u64;
            // SAFETY: the kernel's set of signals is one word, and both are locals.
            let _ = unsafe {
                call(libc::SYS_rt_sigprocmask, [how, address(&mask), address(&raw mut before), 8])
            };
            before
        };
        // The thread inherits the mask. Signals 32 and 33 are the C library's own.
        let (before, work) = (set_mask(!(0b11 << 31)), work as *mut c_void);
        let thread = if may_hide && IS_DIRECT {
            // SAFETY: passed on to the caller.
            unsafe { start_hidden(work) }
        } else {
            // A program's thread-local data comes out of the stack, so a small one can be refused.
            start_known(work, Some(2 * STACK)).or_else(|| start_known(work, None))
        };
        set_mask(before);
        thread
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.known_as.is_none()
    }

    /// A child of a bare `fork` has the record but not the thread.
    pub(crate) fn is_in_this_process(&self) -> bool {
        self.process == process_id()
    }

    pub(crate) fn join(mut self) {
        if let Some(thread) = self.known_as {
            // SAFETY: the thread is ours, and has not been joined.
            without_cancellation(|| unsafe { libc::pthread_join(thread as _, ptr::null_mut()) });
            self.task = TASK.load(Relaxed);
        }
        while self.is_hidden() && TASK.load(Acquire) != 0 {
            wait(&TASK, libc::FUTEX_WAIT, self.task, Duration::from_secs(1));
        }
        // It still counts for `unshare` until the kernel has finished with it. The wait is bounded,
        // since an old number may have gone to another thread.
        let deadline = now() + Duration::from_millis(200);
        // SAFETY: signal 0 only asks whether the thread exists, and yielding is always safe.
        unsafe {
            while call(libc::SYS_tgkill, [self.process as u64, self.task.into(), 0]).is_ok()
                && now() < deadline
            {
                let _ = call(libc::SYS_sched_yield, []);
            }
        }
    }
}

fn run(work: *mut c_void) {
    // SAFETY: the name is a C string, and `work` is the function that `start` was given.
    unsafe {
        let _ = call(libc::SYS_prctl, [libc::PR_SET_NAME as u64, address(c"tenure".as_ptr())]);
        core::mem::transmute::<*mut c_void, fn()>(work)();
    }
}

unsafe fn start_hidden(work: *mut c_void) -> Option<Thread> {
    extern "C" fn entry(work: *mut c_void) -> c_int {
        run(work);
        0
    }
    // The flags of any thread, which emulators and seccomp filters insist on.
    const SHARED: c_int = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SYSVSEM;
    const THREAD: c_int = libc::CLONE_SIGHAND | libc::CLONE_THREAD | libc::CLONE_SETTLS;
    const FLAGS: c_int = SHARED | THREAD | libc::CLONE_PARENT_SETTID | libc::CLONE_CHILD_CLEARTID;
    // SAFETY: no thread is using the memory. The stack ends where the header starts.
    let task = unsafe {
        let header = (&raw mut HIDDEN.header).cast::<usize>();
        header.write(header.addr());
        header.add(2).write(header.addr());
        libc::clone(entry, header.cast(), FLAGS, work, TASK.as_ptr(), header, TASK.as_ptr())
    };
    (task > 0).then(|| Thread { known_as: None, task: task as u32, process: process_id() })
}

fn start_known(work: *mut c_void, stack: Option<usize>) -> Option<Thread> {
    extern "C" fn entry(work: *mut c_void) -> *mut c_void {
        // SAFETY: it has no preconditions.
        TASK.store(unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32, Relaxed);
        run(work);
        ptr::null_mut()
    }
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each pointer is to a local, which is initialised before it is read.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        if let Some(stack) = stack {
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack);
        }
        let status = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), entry, work);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        let known_as = (status == 0).then(|| thread.assume_init() as usize)?;
        Some(Thread { known_as: Some(known_as), task: 0, process: process_id() })
    }
}
