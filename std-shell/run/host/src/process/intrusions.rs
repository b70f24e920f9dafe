//! What a program does, besides allocating, that the pool has to hear of.

use core::ffi::c_int;
use core::ops::Range;

use tenure_core::MIB;

use super::{SHARED, is_counting, with_one_thread, with_pool, with_pool_soon};
use crate::os;

/// The background thread notices smaller mappings in time.
const LARGE_MAPPING: u64 = 4 * MIB;

fn range_of(start: usize, len: usize) -> Range<u64> {
    start as u64..start.saturating_add(len) as u64
}

/// The program is changing something about these pages other than their bytes, which has to end with
/// their block. It takes no lock.
#[inline]
pub fn note_altered(start: usize, len: usize) {
    let (range, lower) = (range_of(start, len), SHARED.directory.lower_half());
    if range.start < lower.end && lower.start < range.end {
        SHARED.directory.note_altered(&range);
    }
}

/// Takes over the program's advice for or against huge pages, and says whether it did.
pub fn advise_huge(start: usize, len: usize, is_wanted: bool) -> bool {
    let (range, lower) = (range_of(start, len), SHARED.directory.lower_half());
    let is_ours = lower.start <= range.start && range.end <= lower.end;
    if !is_ours || !range.start.is_multiple_of(os::small_page()) {
        return false;
    }
    if is_wanted {
        with_pool_soon(|pool| pool.advise_huge(&range));
    }
    true
}

/// The program is about to map memory, which it can fill faster than the background thread looks.
#[inline]
pub fn expect_mapping(len: usize) {
    if len as u64 >= LARGE_MAPPING && SHARED.directory.is_open() {
        with_pool_soon(|pool| pool.make_way(len as u64));
    }
}

/// The program is about to unmap memory or end, which is the last chance to see it pass its limit.
#[inline]
pub fn expect_unmapping(len: usize) {
    if len as u64 >= LARGE_MAPPING && is_counting() {
        with_pool_soon(|pool| pool.look_at_limit(u64::MAX));
    }
}

/// Whether [`confining`] has succeeded.
pub fn is_confined() -> bool {
    with_pool(|pool| pool.is_confined()) == Some(true)
}

/// Runs a call after which the pool's own system calls may be fatal, or not do what they should, such
/// as one that installs a seccomp filter. Unless it returns -1, the pool makes no more.
pub fn confining(call: impl Fn() -> isize) -> isize {
    with_one_thread(|| {
        // A filter may bind the other threads too, so none may be inside the pool.
        let outcome = with_pool(|pool| {
            pool.retire();
            let result = call();
            if result as c_int != -1 {
                pool.confine();
            }
            (result, os::errno())
        });
        let Some((result, errno)) = outcome else { return call() };
        if result as c_int == -1 {
            os::set_errno(errno);
        }
        result
    })
}
