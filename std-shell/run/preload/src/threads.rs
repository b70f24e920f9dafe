//! Decides whether the pool's thread is hidden from glibc, which spares a program with one thread the
//! locks on its streams and its heap.
//!
//! A hidden thread cannot run the hooks that MPI libraries patch into the C library, and they must
//! hear of every page that goes back. So it is hidden only while that code is as it was at the start.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use tenure_host::process;

use crate::next;

static CODE: AtomicPtr<[u8; 8]> = AtomicPtr::new(core::ptr::null_mut());
static AS_IT_WAS: AtomicU64 = AtomicU64::new(0);

fn first_bytes() -> u64 {
    // SAFETY: it points to the start of a function that stays loaded, and is longer than this.
    u64::from_ne_bytes(unsafe { CODE.load(Relaxed).read_volatile() })
}

/// Must come before any library's constructor can have patched the code.
pub(crate) fn remember_code() {
    CODE.store(next::find(c"madvise").cast(), Relaxed);
    AS_IT_WAS.store(first_bytes(), Relaxed);
    process::hide_thread_while(|| first_bytes() == AS_IT_WAS.load(Relaxed));
}

type Start = unsafe extern "C" fn(*mut c_void, *const c_void, *const c_void, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    entry: *const c_void,
    argument: *mut c_void,
) -> c_int {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    // Before glibc 2.34 it is in a library that may be loaded late.
    if NEXT.load(Relaxed).is_null() {
        NEXT.store(next::find(c"pthread_create"), Relaxed);
    }
    process::reveal_thread();
    // SAFETY: that is the function's type, and the caller's promises are the same.
    unsafe {
        core::mem::transmute::<*mut c_void, Start>(NEXT.load(Relaxed))(
            thread, attributes, entry, argument,
        )
    }
}
