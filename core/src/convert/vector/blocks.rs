//! What the instruction sets share: the walk in blocks, and how much rounding to odd cuts off.

use crate::dtype::{DType, Element};

/// Elements in a block.
pub(super) const BLOCK: usize = 32;

/// The digits that a 64-bit integer may have beyond those of an `f64`.
pub(super) const BEYOND_F64: u64 = (1 << 11) - 1;

/// The digits that an `f64` can spare on its way to 16 bits. Thirteen remain: two more than an `f16`
/// has, and few enough for a subnormal `f32` to hold wherever the `bf16` would not be zero.
pub(super) const BEYOND_16_BITS: u64 = (1 << 40) - 1;

/// Whether an `f32` holds every value of the type.
pub(super) const fn exact_in_f32<S: Element>() -> bool {
    size_of::<S>() <= 2 || matches!(S::DTYPE, DType::F32)
}

/// Visits each whole block, from the element at `start` on.
#[inline(always)]
pub(super) fn each<S, D>(
    source: &[u8],
    target: &mut [u8],
    start: usize,
    mut visit: impl FnMut(&[u8], &mut [u8]),
) {
    let sources = source[start * size_of::<S>()..].chunks_exact(BLOCK * size_of::<S>());
    let targets = target[start * size_of::<D>()..].chunks_exact_mut(BLOCK * size_of::<D>());
    for (source, target) in sources.zip(targets) {
        visit(source, target);
    }
}
