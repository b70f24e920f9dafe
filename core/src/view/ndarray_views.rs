//! To and from `ndarray`'s views, with no copy.

use core::marker::PhantomData;
use core::ptr::NonNull;

use ndarray::{ArrayView, ArrayViewMut, Dimension, ShapeBuilder, StrideShape};

use super::layout::Layout;
use super::raw::Raw;
use super::{MAX_RANK, Shape, View, ViewError, ViewMut};
use crate::dtype::Element;

impl<'a, T: Element> View<'a, T> {
    /// The same elements as `ndarray` sees them.
    ///
    /// # Errors
    /// `D` neither has the view's rank nor is `IxDyn`.
    pub fn into_ndarray<D: Dimension>(self) -> Result<ArrayView<'a, T, D>, ViewError> {
        let (shape, first) = export(&self.raw)?;
        // SAFETY: the shape reaches the view's elements alone, which are aligned, lie in one
        // allocation and are borrowed for `'a`.
        Ok(unsafe { ArrayView::from_shape_ptr(shape, first) })
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// As [`View::into_ndarray`].
    ///
    /// # Errors
    /// `D` neither has the view's rank nor is `IxDyn`.
    pub fn into_ndarray<D: Dimension>(self) -> Result<ArrayViewMut<'a, T, D>, ViewError> {
        let (shape, first) = export(&self.raw)?;
        // SAFETY: as for `View`, and the elements are ours alone, each under one index.
        Ok(unsafe { ArrayViewMut::from_shape_ptr(shape, first) })
    }
}

/// Refuses negative strides, and more than [`MAX_RANK`] axes.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a, T> {
    type Error = ViewError;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self, ViewError> {
        let raw = import(array.as_ptr().cast_mut(), array.shape(), array.strides())?;
        Ok(Self { raw, borrow: PhantomData })
    }
}

/// Refuses negative strides, and more than [`MAX_RANK`] axes.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
    type Error = ViewError;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self, ViewError> {
        // A mutable view of `ndarray`'s never overlaps itself either.
        let raw = import(array.as_mut_ptr(), array.shape(), array.strides())?;
        Ok(Self { raw, borrow: PhantomData })
    }
}

fn export<T, D: Dimension>(raw: &Raw) -> Result<(StrideShape<D>, *mut T), ViewError> {
    let layout = &raw.layout;
    let rank = layout.shape.rank();
    layout.check_rank(D::NDIM.unwrap_or(rank))?;
    let (mut sizes, mut strides) = (D::zeros(rank), D::zeros(rank));
    for (axis, (size, stride)) in layout.axes().enumerate() {
        sizes[axis] = size;
        // Only a stride that is never followed can be larger, and it must not look negative.
        strides[axis] = stride.min(layout.extent);
    }
    // `ndarray` does follow the strides of an empty array, and its own for one are all zero.
    let shape = if layout.shape.is_empty() { sizes.into() } else { sizes.strides(strides) };
    Ok((shape, raw.at(layout.offset).cast()))
}

fn import<T: Element>(first: *mut T, sizes: &[usize], signed: &[isize]) -> Result<Raw, ViewError> {
    let shape = Shape::new(sizes)?;
    let mut strides = [0; MAX_RANK];
    for (axis, (&size, &stride)) in sizes.iter().zip(signed).enumerate() {
        if stride < 0 && size > 1 && !shape.is_empty() {
            return Err(ViewError::NegativeStride(axis));
        }
        strides[axis] = stride.unsigned_abs();
    }
    let mut layout = Layout::strided(0, &shape, &strides[..sizes.len()], usize::MAX)?;
    layout.extent = layout.end()?;
    let first = NonNull::new(first).expect("an array's pointer is never null");
    Raw::new(NonNull::slice_from_raw_parts(first, layout.extent), T::DTYPE, layout)
}
