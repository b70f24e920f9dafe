//! The methods that look only at a view's layout, written once for all four kinds.

use core::ops::{Bound, RangeBounds};

use super::ViewError;

pub(super) fn bounds(
    range: impl RangeBounds<usize>,
    len: usize,
) -> Result<(usize, usize), ViewError> {
    let after = |index: usize| index.checked_add(1).ok_or(ViewError::Overflow);
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => after(before)?,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => after(last)?,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    Ok((start, end))
}

/// Defines them for a type with the fields `raw` and `borrow`.
macro_rules! geometry_methods {
    () => {
        /// The type of the elements.
        #[inline]
        pub fn dtype(&self) -> $crate::dtype::DType {
            self.raw.dtype
        }

        /// The size of each axis.
        #[inline]
        pub fn shape(&self) -> &[usize] {
            self.raw.layout.shape.sizes()
        }

        /// The distance between neighbours along each axis, in elements.
        #[inline]
        pub fn strides(&self) -> &[usize] {
            self.raw.layout.strides()
        }

        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.raw.len()
        }

        /// Whether there are no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.raw.len() == 0
        }

        /// Where the first element lies in the [`root`](Self::root), in elements.
        #[inline]
        pub fn offset(&self) -> usize {
            self.raw.layout.offset
        }

        /// The memory that the first view was made from, however many views lie between. Two views
        /// with equal roots are of the same data. It is for comparing, not for reading.
        #[inline]
        pub fn root(&self) -> *const [u8] {
            let bytes = self.raw.layout.extent * self.raw.dtype.size();
            core::ptr::slice_from_raw_parts(self.raw.root.as_ptr(), bytes)
        }

        /// Keeps a range of one axis.
        ///
        /// # Errors
        /// There is no such axis, or the range does not lie within it.
        #[inline]
        pub fn slice(
            mut self,
            axis: usize,
            range: impl core::ops::RangeBounds<usize>,
        ) -> Result<Self, ViewError> {
            let (start, end) = super::geometry::bounds(range, self.raw.layout.size_of(axis)?)?;
            self.raw.layout.slice(axis, start, end)?;
            Ok(self)
        }

        /// Keeps every `step`th index of one axis, starting with the first.
        ///
        /// # Errors
        /// There is no such axis, or `step` is 0.
        #[inline]
        pub fn step_by(mut self, axis: usize, step: usize) -> Result<Self, ViewError> {
            self.raw.layout.step(axis, step)?;
            Ok(self)
        }

        /// Keeps one index of an axis, and drops the axis: `select(0, i)` is a matrix's row `i`.
        ///
        /// # Errors
        /// There is no such axis or index.
        #[inline]
        pub fn select(mut self, axis: usize, index: usize) -> Result<Self, ViewError> {
            self.raw.layout.select(axis, index)?;
            Ok(self)
        }

        /// One axis of `count` elements, `step` apart from row-major position `start`. The view
        /// must be one that [`reshape`](Self::reshape) can flatten.
        ///
        /// # Errors
        /// The elements lie outside the view, `step` is 0, or the view cannot be flattened.
        #[inline]
        pub fn strided(
            mut self,
            start: usize,
            count: usize,
            step: usize,
        ) -> Result<Self, ViewError> {
            self.raw.layout.pick(start, count, step)?;
            Ok(self)
        }

        /// The same elements in the same row-major order, with another shape.
        ///
        /// # Errors
        /// The number of elements differs, or no strides can express the shape ([`ViewError::NeedsCopy`]).
        #[inline]
        pub fn reshape(mut self, shape: &[usize]) -> Result<Self, ViewError> {
            self.raw.layout.reshape(shape)?;
            Ok(self)
        }

        /// Reorders the axes: the new axis `i` is the old axis `order[i]`.
        ///
        /// # Errors
        /// `order` does not name each axis once.
        #[inline]
        pub fn permute(mut self, order: &[usize]) -> Result<Self, ViewError> {
            self.raw.layout.permute(order)?;
            Ok(self)
        }

        /// Reverses the order of the axes.
        #[inline]
        #[must_use]
        pub fn transpose(mut self) -> Self {
            self.raw.layout.transpose();
            self
        }

        /// The parts before and from `index` along an axis. They have no index in common, so those
        /// of a mutable view can be written at the same time.
        ///
        /// # Errors
        /// There is no such axis, or `index` is past its end.
        #[inline]
        pub fn split_at(self, axis: usize, index: usize) -> Result<(Self, Self), ViewError> {
            let twin = Self { raw: self.raw, borrow: self.borrow };
            Ok((self.slice(axis, ..index)?, twin.slice(axis, index..)?))
        }
    };
}
pub(super) use geometry_methods;
