//! System calls that pass through no hook and leave `errno` alone, so any thread can make them.

use core::ffi::{c_int, c_long};

/// The result of a call, or the `errno` for which it failed.
pub(crate) type Outcome = Result<u64, c_int>;

/// Whether calls really need nothing of the C library on this processor.
#[cfg(target_pointer_width = "64")]
pub(crate) const IS_DIRECT: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The calling thread's `errno`.
pub fn errno() -> c_int {
    // SAFETY: the C library gives each thread a valid one.
    unsafe { *libc::__errno_location() }
}

/// Sets the calling thread's `errno`.
pub fn set_errno(code: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = code };
}

/// Runs `work`, and then puts `errno` back as it was.
#[inline]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let before = errno();
    let result = work();
    set_errno(before);
    result
}

/// # Safety
/// That of the call, with these arguments.
#[inline]
pub(crate) unsafe fn call<const N: usize>(number: c_long, arguments: [u64; N]) -> Outcome {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: passed on to the caller.
    match unsafe { enter(number, all) } {
        code @ -4095..0 => Err(-code as c_int),
        result => Ok(result as u64),
    }
}

/// An argument that the kernel may read or write through.
#[cfg(target_pointer_width = "64")]
pub(crate) fn address<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

#[inline(always)]
unsafe fn enter(number: c_long, [a, b, c, d, e, f]: [u64; 6]) -> i64 {
    let result;
    // SAFETY: these are the registers that Linux uses, and the rest is passed on to the caller.
    unsafe {
        cfg_if::cfg_if! {
            if #[cfg(target_arch = "x86_64")] {
                core::arch::asm!(
                    "syscall",
                    inlateout("rax") number => result,
                    in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
                    lateout("rcx") _, lateout("r11") _,
                    options(nostack),
                );
            } else if #[cfg(target_arch = "aarch64")] {
                core::arch::asm!(
                    "svc 0",
                    in("x8") number,
                    inlateout("x0") a => result,
                    in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
                    options(nostack),
                );
            } else {
                let [a, b, c, d, e, f] = [a, b, c, d, e, f].map(|word| word as usize);
                result = keeping_errno(|| match libc::syscall(number, a, b, c, d, e, f) {
                    -1 => -i64::from(errno()),
                    value => value as usize as i64,
                });
            }
        }
    }
    result
}
