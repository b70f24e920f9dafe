//! The sizes of a tensor's axes.

use core::fmt;

use super::ViewError;
use crate::dtype::DType;

/// The most elements, or bytes, that one allocation can have.
const LARGEST: usize = isize::MAX as usize;

/// The sizes of a tensor's axes, whose product is known not to overflow. A shape with no axes has
/// one element.
///
/// ```
/// use tenure_core::{dtype::DType, view::Shape};
///
/// let shape = Shape::new(&[2, 3])?;
/// assert_eq!((shape.rank(), shape.len(), shape.byte_len(DType::F32)?), (2, 6, 24));
/// assert!(Shape::new(&[usize::MAX / 2, 3]).is_err());
/// # Ok::<(), tenure_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Zero from `rank` on, so that the derived traits hold.
    sizes: [usize; Self::MAX_RANK],
    rank: usize,
    len: usize,
}

impl Shape {
    /// The most axes: 32, or 8 with no operating system, where stacks are small.
    pub const MAX_RANK: usize = if cfg!(target_os = "none") { 8 } else { 32 };

    /// Checks the sizes. Those that are not zero must multiply to `isize::MAX` at most, so that an
    /// empty shape is accepted or refused whatever the order of its axes.
    #[inline]
    pub fn new(sizes: &[usize]) -> Result<Self, ViewError> {
        if sizes.len() > Self::MAX_RANK {
            return Err(ViewError::TooManyAxes(sizes.len()));
        }
        let mut shape = Self::SCALAR;
        let mut bound = 1;
        for &size in sizes {
            bound = product(bound, size.max(1))?;
            shape.push(size);
        }
        Ok(shape)
    }

    /// The size of each axis.
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that so many elements take, if one allocation could hold them.
    #[inline]
    pub fn byte_len(&self, dtype: DType) -> Result<usize, ViewError> {
        product(self.len, dtype.size())
    }

    pub(super) const SCALAR: Self = Self { sizes: [0; Self::MAX_RANK], rank: 0, len: 1 };

    /// Adds an axis, to a shape that will be no larger than one that was checked.
    #[inline]
    pub(super) fn push(&mut self, size: usize) {
        self.sizes[self.rank] = size;
        self.rank += 1;
        self.len *= size;
    }

    #[inline]
    pub(super) fn shrink(&mut self, axis: usize, size: usize) {
        debug_assert!(size <= self.sizes()[axis]);
        self.sizes[axis] = size;
        self.len = self.sizes().iter().product();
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
