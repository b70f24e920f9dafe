//! How the bump arenas lay out a slice: a header `H`, and the values right after it.
//!
//! A handle's slot is the header's offset, in words. So an arena needs no table, and an access
//! finds the length on the same cache line as the first values.

use core::alloc::Layout;
use core::ptr::NonNull;

use crate::memory::fit;
use crate::{Error, OutOfMemory, Shortage};

const WORD: usize = size_of::<usize>();

/// The slot of a slice placed after `used` bytes, and the bytes used with it.
#[inline]
pub(super) fn place<H>(
    bytes: NonNull<[u8]>,
    used: usize,
    values: Layout,
) -> Result<(u32, usize), Error> {
    const { assert!(align_of::<H>() <= WORD && size_of::<H>().is_multiple_of(WORD)) };
    let refuse = |cause| {
        core::hint::cold_path();
        let (live, held) = (used as u64, bytes.len() as u64);
        let largest_free = (held - live).saturating_sub(size_of::<H>() as u64);
        OutOfMemory { cause, requested: values.size() as u64, live, held, largest_free }
    };
    let aligned = values.align_to(WORD).map_err(|_| Error::SizeOverflow)?;
    let block =
        fit(bytes, used + size_of::<H>(), aligned).ok_or_else(|| refuse(Shortage::Space))?;
    let slot = u32::try_from((block.start - size_of::<H>()) / WORD);
    Ok((slot.map_err(|_| refuse(Shortage::Records))?, block.end))
}

/// The header of a slot.
///
/// # Safety
/// The slot must come from [`place`] on this memory.
#[inline(always)]
pub(super) unsafe fn at<H>(bytes: NonNull<[u8]>, slot: u32) -> NonNull<H> {
    // Headers are aligned, so on an odd base they all have the remainder that `place` dropped.
    let remainder = bytes.addr().get().wrapping_neg() % WORD;
    // SAFETY: `place` kept the header inside the memory.
    unsafe { bytes.cast::<u8>().add(remainder).add(slot as usize * WORD).cast() }
}

/// The `len` values that follow a header.
///
/// # Safety
/// The header must come from [`at`].
#[inline(always)]
pub(super) unsafe fn values<H, T>(header: NonNull<H>, len: usize) -> NonNull<[T]> {
    // SAFETY: the header lies inside the memory.
    NonNull::slice_from_raw_parts(unsafe { header.add(1) }.cast(), len)
}
