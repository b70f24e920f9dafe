//! glibc's own figures, with the pool's added.

use core::ffi::c_int;

use tenure_host::{os, process};

use crate::next;

/// Before glibc 2.33 the figures are only 32 bits wide.
pub(crate) fn of_the_c_library() -> libc::mallinfo2 {
    // SAFETY: these are the functions' types, and each struct is ten integers in the same order.
    unsafe {
        match next::optional::<extern "C" fn() -> libc::mallinfo2>(c"mallinfo2") {
            Some(wide) => wide(),
            None => {
                let narrow = next::optional::<extern "C" fn() -> libc::mallinfo>(c"mallinfo");
                let fields = narrow.map_or([0u32; 10], |narrow| core::mem::transmute(narrow()));
                core::mem::transmute::<[usize; 10], libc::mallinfo2>(fields.map(|it| it as usize))
            }
        }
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
        let fields = core::mem::transmute::<libc::mallinfo2, [usize; 10]>(mallinfo2());
        core::mem::transmute::<[c_int; 10], libc::mallinfo>(fields.map(|it| it as c_int))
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
