//! Mapping, moving and releasing memory.
//!
//! MPI libraries hook these calls in the C library, to drop what RDMA has registered. Some hooks
//! lose `mremap`'s fifth argument. So the calls go straight to the kernel, and the hooks hear of each
//! range that loses its pages through [`discard`].

use core::ffi::c_int;
use core::ops::Range;

use super::raw::call;
use super::{PAGE, die, pointer, small_page, thread};
use crate::mapping::{self, WRITABLE, mmap, on_range};
pub(crate) use crate::mapping::{advise_huge, len};

const MADV_GUARD_REMOVE: c_int = 103;

unsafe fn advise(range: &Range<u64>, advice: c_int) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { mapping::advise(range, advice) }.is_ok()
}

/// Where the kernel would put a new mapping.
pub(crate) fn next_mapping() -> Option<u64> {
    // SAFETY: a new mapping where the kernel likes disturbs nothing, and nothing has seen it.
    unsafe {
        let probe = mmap(&(0..1), 0).ok()?;
        unmap_unheard(&(probe..probe + 1));
        Some(probe)
    }
}

/// Maps zeros in small pages at `range`, unless anything is there already.
pub(crate) fn map(range: &Range<u64>) -> bool {
    mapping::map_free(range, 0).map(|()| advise_huge(range, false)).is_ok()
}

/// Replaces whatever is mapped by zeros, with no page tables, advice, lock or protection.
///
/// # Safety
/// The range must be the caller's, and nothing may need its bytes.
pub(crate) unsafe fn map_again(range: &Range<u64>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe {
        discard(range);
        mmap(range, libc::MAP_FIXED).is_ok() || mend(range)
    }
}

/// Puts the memory of `from` in place of that at `to`, and unmaps `from`. After a failure `to` is
/// mapped, with any bytes. `from` is then as it was, unless it spans several mappings.
///
/// # Safety
/// The caller must have mapped both ranges. Nothing may need the bytes at `to`, or use `from`.
pub(crate) unsafe fn remap(from: &Range<u64>, to: u64) -> bool {
    let (size, flags) = (len(from), (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64);
    // SAFETY: passed on to the caller. The last calls are for a mapping that is new.
    unsafe {
        if call(libc::SYS_mremap, [from.start, size, size, flags, to]).is_err() {
            return mend(&(to..to + size));
        }
        // This is for the hooks. The addresses are no longer ours until they are mapped again.
        if mapping::map_free(from, 0).is_ok() {
            unmap(from);
        }
    }
    true
}

pub(crate) fn is_mapped(range: &Range<u64>) -> bool {
    // SAFETY: this only checks that the range is mapped.
    unsafe { on_range(libc::SYS_msync, range, libc::MS_ASYNC) }.is_ok()
}

/// Older kernels unmap the target of a call before they find that it fails. This mends the hole,
/// and returns `false` for the failed call.
#[cold]
fn mend(range: &Range<u64>) -> bool {
    if !is_mapped(range) && !map(range) {
        die(format_args!("the kernel unmapped memory that it then could not replace"));
    }
    false
}

/// # Safety
/// The range must be the caller's, and nothing may use it.
pub(crate) unsafe fn unmap(range: &Range<u64>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe {
        discard(range);
        unmap_unheard(range)
    }
}

/// As [`unmap`], with no other call, and not for a hidden thread.
///
/// # Safety
/// As for [`unmap`].
pub(crate) unsafe fn unmap_as_glibc_does(range: &Range<u64>) {
    // SAFETY: passed on to the caller.
    unsafe { libc::munmap(pointer(range.start), len(range) as usize) };
}

/// As [`unmap`], past the hooks.
///
/// # Safety
/// As for [`unmap`].
pub(crate) unsafe fn unmap_unheard(range: &Range<u64>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { mapping::unmap(range) }.is_ok()
}

/// Gives the memory back and keeps the addresses. It fails for locked pages.
///
/// # Safety
/// The range must be the caller's, and nothing may need its bytes.
pub(crate) unsafe fn discard(range: &Range<u64>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe {
        if thread::is_hidden() {
            return advise(range, libc::MADV_DONTNEED);
        }
        libc::madvise(pointer(range.start), len(range) as usize, libc::MADV_DONTNEED) == 0
    }
}

/// Makes the range read as zeros, and gives its memory back unless that is locked.
///
/// # Safety
/// The range must be the caller's and writable, and nothing may need its bytes.
pub(crate) unsafe fn release(range: &Range<u64>) {
    // SAFETY: passed on to the caller.
    unsafe {
        if !discard(range) {
            clear(range);
        }
    }
}

/// # Safety
/// As for [`release`].
pub(crate) unsafe fn clear(range: &Range<u64>) {
    // SAFETY: passed on to the caller.
    unsafe { pointer::<u8>(range.start).write_bytes(0, len(range) as usize) };
}

/// Whether the bytes, which are at most 4 KiB, are all zero.
///
/// # Safety
/// They must be readable, and no other thread may be writing them.
pub(crate) unsafe fn is_zero(bytes: &Range<u64>) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    let size = core::hint::black_box(ZEROS[..len(bytes) as usize].len());
    // SAFETY: both have that many bytes. C compares them, since some may be padding.
    unsafe { libc::memcmp(pointer(bytes.start), ZEROS.as_ptr().cast(), size) == 0 }
}

/// Copies to memory that reads as zeros, and leaves alone what would get only zeros.
///
/// # Safety
/// As for `copy_nonoverlapping`.
pub(crate) unsafe fn copy_nonzero(from: &Range<u64>, to: u64) {
    for piece in from.clone().step_by(4096).map(|start| start..from.end.min(start + 4096)) {
        // SAFETY: passed on to the caller.
        unsafe {
            if !is_zero(&piece) {
                copy(&piece, to + (piece.start - from.start));
            }
        }
    }
}

/// # Safety
/// As for `copy_nonoverlapping`.
pub(crate) unsafe fn copy(from: &Range<u64>, to: u64) {
    // SAFETY: passed on to the caller.
    unsafe { pointer::<u8>(to).copy_from_nonoverlapping(pointer(from.start), len(from) as usize) };
}

/// Lets [`take_unwritten`] release each small page of the range that is not written from now on.
///
/// # Safety
/// The range must be the caller's, and any of its pages may turn to zeros until it is written.
pub(crate) unsafe fn watch_writes(range: &Range<u64>) {
    // SAFETY: passed on to the caller.
    unsafe {
        // A huge page has one dirty bit. Advice for a part of it splits it.
        for page in (range.start.next_multiple_of(PAGE)..range.end).step_by(PAGE as usize) {
            advise(&(page..page + small_page()), libc::MADV_FREE);
        }
        advise(range, libc::MADV_FREE);
    }
}

/// Releases the pages that were not written since [`watch_writes`]. The others keep their bytes.
pub(crate) fn take_unwritten(range: &Range<u64>) {
    // SAFETY: the kernel does only what it might do at any time.
    unsafe { advise(range, libc::MADV_PAGEOUT) };
}

/// Splits the huge page at `page`. Since Linux 6.12 that releases the parts that hold only zeros.
pub(crate) fn take_zeros(page: u64) {
    // SAFETY: this advice changes no byte.
    unsafe { advise(&(page..page + small_page()), libc::MADV_COLD) };
}

/// Makes a range readable and writable.
///
/// # Safety
/// Nothing may rely on its protection.
pub(crate) unsafe fn unprotect(range: &Range<u64>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { on_range(libc::SYS_mprotect, range, WRITABLE) }.is_ok()
}

/// Undoes the protection, locks, guards and advice that a program may have put on its pages. It splits
/// no mapping that has none. `false` means that only [`map_again`] will do.
///
/// # Safety
/// The range must be the caller's, and nothing may rely on those.
pub(crate) unsafe fn restore(range: &Range<u64>) -> bool {
    let advice = [libc::MADV_KEEPONFORK, libc::MADV_DOFORK, libc::MADV_DODUMP];
    // SAFETY: passed on to the caller.
    unsafe {
        advise(range, MADV_GUARD_REMOVE);
        advice.into_iter().all(|advice| advise(range, advice))
            && unprotect(range)
            && on_range(libc::SYS_munlock, range, 0).is_ok()
    }
}

/// Whether the range is still private and anonymous, by advice that nothing else accepts. To keep its
/// pages, the advice has to split the mapping for a moment, so the range should be whole huge pages.
///
/// # Safety
/// The range must be the caller's, and nothing may need its bytes.
pub(crate) unsafe fn is_anonymous(range: &Range<u64>, keeps_pages: bool) -> bool {
    // SAFETY: passed on to the caller.
    unsafe {
        match keeps_pages {
            true => advise(range, libc::MADV_WIPEONFORK) && advise(range, libc::MADV_KEEPONFORK),
            false => advise(range, libc::MADV_FREE),
        }
    }
}

/// `mremap` says that a range is not one mapping before it finds that it cannot grow.
pub(crate) fn is_one_mapping(range: &Range<u64>) -> bool {
    // SAFETY: it has no preconditions. The result is an address near the top of the first stack.
    let stack = unsafe { libc::getauxval(libc::AT_RANDOM) }.next_multiple_of(small_page());
    let Some(to_the_stack) = stack.checked_sub(range.start).filter(|&it| it > len(range)) else {
        return false;
    };
    // SAFETY: it may not move, and the stack is in the way of its growth.
    unsafe {
        call(libc::SYS_mremap, [range.start, len(range), to_the_stack, 0]) == Err(libc::ENOMEM)
    }
}
