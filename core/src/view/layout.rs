//! Where a view's elements lie. This is arithmetic on offsets, and touches no memory.
//!
//! The views' safety rests on two facts. Every index of a layout gives an offset below its extent.
//! And a layout that is derived from another reaches only that one's elements, none of them by more
//! indices than before.

use super::error::{check_index, check_len, check_range};
use super::{MAX_RANK, Shape, ViewError};

/// All figures count elements. The stride of an axis with one element, and every stride of an empty
/// layout, is never followed and may be anything.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub shape: Shape,
    strides: [usize; MAX_RANK],
    /// At most `extent`, even when the layout is empty.
    pub offset: usize,
    /// The length of the memory that the first view was made from.
    pub extent: usize,
}

impl Layout {
    #[inline]
    pub(super) fn row_major(shape: &Shape, extent: usize) -> Result<Self, ViewError> {
        check_len(shape.len(), extent)?;
        Ok(Self::packed(shape))
    }

    /// Row-major, over just as many elements as the shape has.
    #[inline]
    pub(super) fn packed(shape: &Shape) -> Self {
        let strides = [0; MAX_RANK];
        let mut layout = Self { shape: *shape, strides, offset: 0, extent: shape.len() };
        let mut stride = 1;
        for (axis, &size) in shape.sizes().iter().enumerate().rev() {
            layout.strides[axis] = stride;
            stride *= size.max(1);
        }
        layout
    }

    pub(super) fn strided(
        offset: usize,
        shape: &Shape,
        strides: &[usize],
        extent: usize,
    ) -> Result<Self, ViewError> {
        let mut layout = Self { offset, extent, ..Self::packed(shape) };
        layout.check_rank(strides.len())?;
        layout.strides[..strides.len()].copy_from_slice(strides);
        check_range(offset, layout.end()?, extent)?;
        Ok(layout)
    }

    /// One past the furthest element.
    pub(super) fn end(&self) -> Result<usize, ViewError> {
        if self.shape.is_empty() {
            return Ok(self.offset);
        }
        self.axes()
            .try_fold(self.offset, |at, (size, stride)| {
                at.checked_add(stride.checked_mul(size - 1)?)
            })
            .and_then(|last| last.checked_add(1))
            .ok_or(ViewError::Overflow)
    }

    #[inline]
    pub(super) fn strides(&self) -> &[usize] {
        &self.strides[..self.shape.rank()]
    }

    /// The size and stride of each axis.
    #[inline]
    pub(super) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.sizes().iter().copied().zip(self.strides().iter().copied())
    }

    /// The fewest axes that give the same elements in the same order, innermost first. The layout
    /// must not be empty.
    #[inline]
    pub(super) fn merged_axes(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut axes = self.axes().rev().filter(|&(size, _)| size > 1).peekable();
        core::iter::from_fn(move || {
            let (mut size, stride) = axes.next()?;
            while let Some(outer) = axes.next_if(|outer| stride.checked_mul(size) == Some(outer.1))
            {
                size *= outer.0;
            }
            Some((size, stride))
        })
    }

    #[inline]
    pub(super) fn is_contiguous(&self) -> bool {
        let whole = (self.shape.len(), 1);
        self.shape.len() <= 1 || self.merged_axes().next() == Some(whole)
    }

    /// Demands that each axis steps over all that the finer ones reach. That refuses a few
    /// interleavings which do not overlap, but telling those apart is a subset-sum problem.
    pub(super) fn check_disjoint(&self) -> Result<(), ViewError> {
        if self.shape.is_empty() {
            return Ok(());
        }
        let moving = || self.axes().enumerate().filter(|&(_, (size, _))| size > 1);
        for (axis, (_, stride)) in moving() {
            let finer = moving().filter(|&(other, (_, finer))| other != axis && finer <= stride);
            if stride <= finer.map(|(_, (size, stride))| (size - 1) * stride).sum() {
                return Err(ViewError::Overlap);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn offset_of(&self, index: &[usize]) -> Result<usize, ViewError> {
        self.check_rank(index.len())?;
        let mut offset = self.offset;
        for (&index, (size, stride)) in index.iter().zip(self.axes()) {
            check_index(index, size)?;
            // This wraps only in an empty layout, where a later axis refuses the index.
            offset = offset.wrapping_add(index.wrapping_mul(stride));
        }
        Ok(offset)
    }

    /// The offset of a row-major position, which must be below the length.
    #[inline]
    pub(super) fn offset_at(&self, mut position: usize) -> usize {
        self.axes().rev().fold(self.offset, |offset, (size, stride)| {
            let index = position % size;
            position /= size;
            offset + index * stride
        })
    }

    #[inline]
    pub(super) fn size_of(&self, axis: usize) -> Result<usize, ViewError> {
        let rank = self.shape.rank();
        self.shape.sizes().get(axis).copied().ok_or(ViewError::NoSuchAxis { axis, rank })
    }

    #[inline]
    pub(super) fn slice(&mut self, axis: usize, start: usize, end: usize) -> Result<(), ViewError> {
        check_range(start, end, self.size_of(axis)?)?;
        self.skip(axis, start);
        self.shape.shrink(axis, end - start);
        Ok(())
    }

    #[inline]
    fn skip(&mut self, axis: usize, indices: usize) {
        // Only an empty result can saturate, or start past the extent.
        let skipped = indices.saturating_mul(self.strides[axis]);
        self.offset = self.offset.saturating_add(skipped).min(self.extent);
    }

    #[inline]
    fn swap(&mut self, axis: usize, other: usize) {
        self.shape.swap(axis, other);
        self.strides.swap(axis, other);
    }

    pub(super) fn step(&mut self, axis: usize, step: usize) -> Result<(), ViewError> {
        let size = self.size_of(axis)?;
        if step == 0 {
            return Err(ViewError::ZeroStep);
        }
        self.shape.shrink(axis, size.div_ceil(step));
        self.strides[axis] = self.strides[axis].saturating_mul(step);
        Ok(())
    }

    #[inline]
    pub(super) fn select(&mut self, axis: usize, index: usize) -> Result<(), ViewError> {
        check_index(index, self.size_of(axis)?)?;
        self.skip(axis, index);
        (axis + 1..self.shape.rank()).for_each(|next| self.swap(next - 1, next));
        self.shape.pop();
        Ok(())
    }

    pub(super) fn permute(&mut self, order: &[usize]) -> Result<(), ViewError> {
        self.check_rank(order.len())?;
        for (place, &axis) in order.iter().enumerate() {
            self.size_of(axis)?;
            if order[..place].contains(&axis) {
                return Err(ViewError::RepeatedAxis(axis));
            }
        }
        let old = *self;
        self.shape = Shape::scalar();
        for (place, &axis) in order.iter().enumerate() {
            self.shape.push(old.shape.sizes()[axis]);
            self.strides[place] = old.strides[axis];
        }
        Ok(())
    }

    #[inline]
    pub(super) fn transpose(&mut self) {
        let rank = self.shape.rank();
        (0..rank / 2).for_each(|axis| self.swap(axis, rank - 1 - axis));
    }

    pub(super) fn reshape(&mut self, sizes: &[usize]) -> Result<(), ViewError> {
        let shape = Shape::new(sizes)?;
        check_len(shape.len(), self.shape.len())?;
        let mut new = Self { offset: self.offset, extent: self.extent, ..Self::packed(&shape) };
        if !self.is_contiguous() {
            // Each new axis must be cut whole from one evenly spaced stretch of the old elements.
            let mut stretches = self.merged_axes();
            let (mut left, mut stride) = (1, 1);
            for (axis, &size) in sizes.iter().enumerate().rev() {
                if left == 1 {
                    (left, stride) = stretches.next().unwrap_or((1, stride));
                }
                if !left.is_multiple_of(size) {
                    return Err(ViewError::NeedsCopy);
                }
                new.strides[axis] = stride;
                (left, stride) = (left / size, stride.saturating_mul(size));
            }
        }
        *self = new;
        Ok(())
    }

    /// `count` elements, `step` apart in row-major order, from position `start`.
    pub(super) fn pick(
        &mut self,
        start: usize,
        count: usize,
        step: usize,
    ) -> Result<(), ViewError> {
        let span = match count.checked_sub(1) {
            Some(gaps) => gaps.checked_mul(step).and_then(|reach| reach.checked_add(1)),
            None => Some(0),
        };
        let end = span.and_then(|span| start.checked_add(span)).ok_or(ViewError::Overflow)?;
        self.reshape(&[self.shape.len()])?;
        self.slice(0, start, end)?;
        self.step(0, step)
    }

    #[inline]
    pub(super) fn check_rank(&self, found: usize) -> Result<(), ViewError> {
        let rank = self.shape.rank();
        if rank == found { Ok(()) } else { Err(ViewError::RankMismatch { rank, found }) }
    }
}
