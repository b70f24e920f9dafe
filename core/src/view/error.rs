//! Why a view cannot be made or used.

use core::ops::Range;

use super::MAX_RANK;
use crate::convert::ConvertError;
use crate::dtype::DType;

/// Why a call on a view was refused. Nothing was written. `?` makes it an [`Error`](crate::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ViewError {
    /// A shape, a stride or an offset multiplies out to more than an address can count.
    #[error("the shape, strides or offset overflow")]
    Overflow,
    /// The shape has more than [`MAX_RANK`] axes.
    #[error("a shape has at most {most} axes, not {0}", most = MAX_RANK)]
    TooManyAxes(usize),
    /// Strides, an index or an order of axes do not have one entry for each axis.
    #[error("expected one entry for each of {rank} axes, found {found}")]
    #[non_exhaustive]
    RankMismatch {
        /// The axes that the view has.
        rank: usize,
        /// The entries that were given.
        found: usize,
    },
    /// The axis does not exist.
    #[error("there is no axis {axis} in a view of rank {rank}")]
    #[non_exhaustive]
    NoSuchAxis {
        /// The axis that was named.
        axis: usize,
        /// The axes that the view has.
        rank: usize,
    },
    /// An order of axes names this one twice.
    #[error("axis {0} is named twice")]
    RepeatedAxis(usize),
    /// An index is past the end of its axis, or a position past the end of the view.
    #[error("index {index} is out of range for length {len}")]
    #[non_exhaustive]
    BadIndex {
        /// The index that was given.
        index: usize,
        /// The length that it must be below.
        len: usize,
    },
    /// A range runs backwards or past the end.
    #[error("the range {start}..{end} does not lie within 0..{len}")]
    #[non_exhaustive]
    BadRange {
        /// The first element asked for.
        start: usize,
        /// One past the last.
        end: usize,
        /// The elements that there are.
        len: usize,
    },
    /// A step is zero.
    #[error("a step must be at least 1")]
    ZeroStep,
    /// Two counts of elements that must agree do not.
    #[error("expected {expected} elements, found {found}")]
    #[non_exhaustive]
    LengthMismatch {
        /// The elements that the shape or the destination has.
        expected: usize,
        /// The elements that were given.
        found: usize,
    },
    /// The bytes end in part of an element.
    #[error("{bytes} bytes are not a whole number of {dtype} elements")]
    #[non_exhaustive]
    PartialElement {
        /// The bytes that were given.
        bytes: usize,
        /// The type of the elements.
        dtype: DType,
    },
    /// Two indices of a mutable view might name one element.
    #[error("the strides of a mutable view must keep its axes apart")]
    Overlap,
    /// No strides give the elements that shape where they lie.
    #[error("these strides cannot take that shape: duplicate the view first")]
    NeedsCopy,
    /// An `ndarray` view runs backwards along this axis.
    #[error("axis {0} has a negative stride: invert it first")]
    NegativeStride(usize),
    /// The elements are of another type.
    #[error("expected {expected} elements, found {found}")]
    #[non_exhaustive]
    TypeMismatch {
        /// The type that was needed.
        expected: DType,
        /// The type that the elements have.
        found: DType,
    },
    /// The bytes are not aligned for this type.
    #[error("the bytes are not aligned for {0}: copy them out through an `AnyView`")]
    Misaligned(DType),
    /// The byte at this position is neither 0 nor 1.
    #[error("byte {0} is not a bool")]
    BadBool(usize),
    /// A checked conversion met a value that the destination's type cannot hold.
    #[error(transparent)]
    Convert(#[from] ConvertError),
}

#[inline]
pub(super) fn check_len(expected: usize, found: usize) -> Result<(), ViewError> {
    if expected == found { Ok(()) } else { Err(ViewError::LengthMismatch { expected, found }) }
}

#[inline]
pub(super) fn check_index(index: usize, len: usize) -> Result<(), ViewError> {
    if index < len { Ok(()) } else { Err(ViewError::BadIndex { index, len }) }
}

#[inline]
pub(super) fn check_range(start: usize, end: usize, len: usize) -> Result<(), ViewError> {
    if start <= end && end <= len { Ok(()) } else { Err(ViewError::BadRange { start, end, len }) }
}

/// The `count` positions from `start`, among `len`.
pub(super) fn check_span(
    start: usize,
    count: usize,
    len: usize,
) -> Result<Range<usize>, ViewError> {
    let end = start.checked_add(count).ok_or(ViewError::Overflow)?;
    check_range(start, end, len)?;
    Ok(start..end)
}

pub(super) fn check_type(expected: DType, found: DType) -> Result<(), ViewError> {
    if expected == found { Ok(()) } else { Err(ViewError::TypeMismatch { expected, found }) }
}

/// The number of elements in `bytes` bytes.
pub(super) fn whole_elements(dtype: DType, bytes: usize) -> Result<usize, ViewError> {
    if !bytes.is_multiple_of(dtype.size()) {
        return Err(ViewError::PartialElement { bytes, dtype });
    }
    Ok(bytes / dtype.size())
}
