//! glibc's own figures, with the pool's added.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use tenure_host::{os, process};

use crate::next;

static WIDE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static NARROW: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// The pool asks for the figures under its lock, where it must not take the loader's.
pub(crate) fn look_up() {
    // SAFETY: a pointer can stand for any function.
    WIDE.store(unsafe { next::optional(c"mallinfo2") }.unwrap_or_default(), Relaxed);
    NARROW.store(next::find(c"mallinfo"), Relaxed);
}

/// Before glibc 2.33 the figures are only 32 bits wide.
pub(crate) fn of_the_c_library() -> libc::mallinfo2 {
    type Figures<T> = Option<extern "C" fn() -> T>;
    next::look_up();
    // SAFETY: these are the functions' types, and each struct is ten integers in the same order.
    unsafe {
        if let Some(wide) = transmute::<*mut c_void, Figures<libc::mallinfo2>>(WIDE.load(Relaxed)) {
            return wide();
        }
        let narrow = transmute::<*mut c_void, Figures<libc::mallinfo>>(NARROW.load(Relaxed));
        let fields = narrow.map_or([0; 10], |it| transmute::<libc::mallinfo, [u32; 10]>(it()));
        transmute::<[usize; 10], libc::mallinfo2>(fields.map(|it| it as usize))
    }
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> libc::mallinfo2 {
    let (mut figures, [live, held]) = (of_the_c_library(), process::live_and_held());
    figures.arena += held as usize;
    figures.uordblks += live as usize;
    figures.fordblks += held.saturating_sub(live) as usize;
    figures
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> libc::mallinfo {
    // SAFETY: as in `of_the_c_library`.
    unsafe {
        let fields = transmute::<libc::mallinfo2, [usize; 10]>(mallinfo2());
        transmute::<[c_int; 10], libc::mallinfo>(fields.map(|it| it as c_int))
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc_stats() {
    // SAFETY: that is the function's type.
    if let Some(theirs) = unsafe { next::optional::<extern "C" fn()>(c"malloc_stats") } {
        theirs();
    }
    let [live, held] = process::live_and_held();
    if held > 0 {
        os::tell(libc::STDERR_FILENO, format_args!("also {held} system bytes, {live} in use"));
    }
}
