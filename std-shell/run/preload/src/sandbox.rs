//! A seccomp filter can kill the process for any call that glibc's allocator would not make. So the
//! pool makes none once the program has installed one, and stands aside in the programs that it starts.

use core::ffi::{c_int, c_long, c_uint};

use tenure_host::process;

use crate::lifetime;

/// The kernel has ignored `RLIMIT_LOCKS` since Linux 2.4. Like a filter, it outlasts `exec`.
const MARK: libc::rlim_t = 0x7e5e_cc0f;

/// Libraries probe for seccomp with arguments that the kernel refuses.
pub(crate) fn is_entered_by(number: c_long, [first, second, third, ..]: [usize; 6]) -> bool {
    if number == libc::SYS_prctl {
        let is_valid = second as c_uint == libc::SECCOMP_MODE_STRICT || third != 0;
        return first as c_int == libc::PR_SET_SECCOMP && is_valid;
    }
    match first as c_uint {
        libc::SECCOMP_SET_MODE_STRICT => second as c_uint == 0 && third == 0,
        libc::SECCOMP_SET_MODE_FILTER => third != 0,
        _ => false,
    }
}

fn lock_limits() -> libc::rlimit {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_LOCKS, &mut limits) };
    limits
}

/// Runs a call that installs a filter.
pub(crate) fn enter(call: impl Fn() -> isize) -> isize {
    // An earlier filter binds these calls.
    if !process::is_confined() {
        lifetime::end_early();
        // SAFETY: the pointer is to a temporary.
        unsafe {
            libc::setrlimit(libc::RLIMIT_LOCKS, &libc::rlimit { rlim_cur: MARK, ..lock_limits() })
        };
    }
    process::confining(call)
}

/// Whether a program that the library was in installed a filter, and then started this one.
pub(crate) fn is_inherited() -> bool {
    lock_limits().rlim_cur == MARK
}
