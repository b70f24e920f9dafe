//! System calls that pass through no hook and leave `errno` alone, so any thread can make them.

use core::ffi::{c_int, c_long};

/// The result of a call, or the `errno` for which it failed.
pub(crate) type Outcome = Result<u64, c_int>;

/// Whether calls really need nothing of the C library on this processor.
pub(crate) const IS_DIRECT: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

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
                result = super::keeping_errno(|| match libc::syscall(number, a, b, c, d, e, f) {
                    -1 => -i64::from(super::errno()),
                    value => value,
                });
            }
        }
    }
    result
}
