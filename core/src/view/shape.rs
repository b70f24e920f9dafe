//! The sizes of a tensor's axes.

use core::fmt;
use core::mem::MaybeUninit;

use super::ViewError;
use crate::dtype::DType;

/// The most axes that a shape has: 32, or 8 with no operating system, where stacks are small.
pub const MAX_RANK: usize = if cfg!(target_os = "none") { 8 } else { 32 };
/// The most elements, or bytes, that one allocation can have.
const LARGEST: usize = isize::MAX as usize;

/// The sizes of a tensor's axes, whose product is known not to overflow. A shape with no axes has
/// one element.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Written only below `rank`, so that a shape of few axes takes few stores.
    sizes: [MaybeUninit<usize>; MAX_RANK],
    rank: usize,
    len: usize,
}

impl Shape {
    /// Checks the sizes. Those that are not zero must multiply to `isize::MAX` at most, so that an
    /// empty shape is accepted or refused whatever the order of its axes.
    #[inline]
    pub(super) fn new(sizes: &[usize]) -> Result<Self, ViewError> {
        if sizes.len() > MAX_RANK {
            return Err(ViewError::TooManyAxes(sizes.len()));
        }
        let mut shape = Self::scalar();
        let mut bound = 1;
        for &size in sizes {
            bound = product(bound, size.max(1))?;
            shape.push(size);
        }
        Ok(shape)
    }

    /// The size of each axis.
    #[inline]
    pub(super) fn sizes(&self) -> &[usize] {
        // SAFETY: `rank` only grows in `push`, which writes the entry after a check of its bounds.
        unsafe { self.sizes.get_unchecked(..self.rank).assume_init_ref() }
    }

    /// The number of axes.
    #[inline]
    pub(super) fn rank(&self) -> usize {
        self.rank
    }

    /// The number of elements.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether some axis has size 0.
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that so many elements take.
    #[inline]
    pub(super) fn byte_len(&self, dtype: DType) -> Result<usize, ViewError> {
        product(self.len, dtype.size())
    }

    /// Not a constant, because that would be copied whole.
    #[inline(always)]
    pub(super) fn scalar() -> Self {
        Self { sizes: [const { MaybeUninit::uninit() }; MAX_RANK], rank: 0, len: 1 }
    }

    /// Adds an axis, to a shape that will be no larger than one that was checked.
    #[inline]
    pub(super) fn push(&mut self, size: usize) {
        self.sizes[self.rank].write(size);
        self.rank += 1;
        self.len *= size;
    }

    #[inline]
    pub(super) fn shrink(&mut self, axis: usize, size: usize) {
        debug_assert!(size <= self.sizes()[axis]);
        self.sizes[axis].write(size);
        self.count();
    }

    #[inline]
    pub(super) fn swap(&mut self, axis: usize, other: usize) {
        self.sizes[..self.rank].swap(axis, other);
    }

    /// Drops the last axis, which must not be empty.
    #[inline]
    pub(super) fn pop(&mut self) {
        self.rank = self.rank.saturating_sub(1);
        self.count();
    }

    #[inline]
    fn count(&mut self) {
        // The product is checked only to keep the loop short: a vectorised one is slower here.
        self.len = self.sizes().iter().fold(1, |len, &size| len.saturating_mul(size));
    }
}

#[inline]
fn product(left: usize, right: usize) -> Result<usize, ViewError> {
    left.checked_mul(right).filter(|&product| product <= LARGEST).ok_or(ViewError::Overflow)
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        self.sizes()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sizes().fmt(f)
    }
}
