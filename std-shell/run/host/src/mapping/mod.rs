//! Anonymous memory on Linux, for the host pool and for workspaces in RAM. Each call goes straight
//! to the kernel, and fails with its `errno`.

pub(crate) mod raw;

use core::ffi::{c_int, c_long};
use core::ops::Range;

use raw::{Outcome, call};

pub(crate) const WRITABLE: c_int = libc::PROT_READ | libc::PROT_WRITE;
#[cfg(target_pointer_width = "64")]
const MMAP: c_long = libc::SYS_mmap;
#[cfg(not(target_pointer_width = "64"))]
const MMAP: c_long = libc::SYS_mmap2;

pub(crate) fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

pub(crate) unsafe fn on_range(number: c_long, range: &Range<u64>, how: c_int) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe { call(number, [range.start, len(range), how as u64]) }
}

pub(crate) unsafe fn mmap(range: &Range<u64>, flags: c_int) -> Outcome {
    let (access, flags) = (WRITABLE as u64, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags);
    // SAFETY: passed on to the caller.
    unsafe { call(MMAP, [range.start, len(range), access, flags as u64, u64::MAX, 0]) }
}

/// Maps zeros at exactly `range`, with any further `flags` of `mmap`.
///
/// # Errors
/// `EEXIST` if anything is there already, or the kernel's own.
pub fn map_free(range: &Range<u64>, flags: c_int) -> Result<(), c_int> {
    let flags = flags & !libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: these flags never replace a mapping.
    let got = unsafe { mmap(range, flags) }?;
    if got == range.start {
        return Ok(());
    }
    // SAFETY: nothing has seen the new mapping. Before Linux 4.17 the address is only a hint.
    let _ = unsafe { unmap(&(got..got + len(range))) };
    Err(libc::EEXIST)
}

/// Removes the mappings of a range.
///
/// # Errors
/// The kernel's.
///
/// # Safety
/// The range must be the caller's, and nothing may use it.
pub unsafe fn unmap(range: &Range<u64>) -> Result<(), c_int> {
    // SAFETY: passed on to the caller.
    unsafe { on_range(libc::SYS_munmap, range, 0) }.map(drop)
}

/// Calls `madvise`.
///
/// # Errors
/// The kernel's.
///
/// # Safety
/// If the advice can change bytes, the range must be the caller's and nothing may need them.
pub unsafe fn advise(range: &Range<u64>, advice: c_int) -> Result<(), c_int> {
    // SAFETY: passed on to the caller.
    unsafe { on_range(libc::SYS_madvise, range, advice) }.map(drop)
}

/// Asks for huge pages, or forbids them. A kernel that has none refuses, which does no harm.
pub fn advise_huge(range: &Range<u64>, is_wanted: bool) {
    let advice = if is_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no byte.
    let _ = unsafe { advise(range, advice) };
}
