//! What all four kinds of view are made of.

use core::ptr::NonNull;

use super::ViewError;
use super::error::{check_type, whole_elements};
use super::layout::Layout;
use super::walk::Walk;
use crate::dtype::{DType, Element};

/// A layout over memory. It is a pointer and not a slice, because the parts of a split view may
/// interleave: only the elements that the layout reaches are ever touched.
///
/// Those elements are valid values of `dtype`, and their bytes number `isize::MAX` at most. The view
/// that holds this adds the lifetime, the right to write and, if it is typed, the alignment.
#[derive(Clone, Copy)]
pub(super) struct Raw {
    pub root: NonNull<u8>,
    pub dtype: DType,
    pub layout: Layout,
}

// SAFETY: it stands for a borrow of elements, and every element type is `Send` and `Sync`.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

impl Raw {
    #[inline]
    pub(super) fn new<T>(
        root: NonNull<[T]>,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self, ViewError> {
        // Strides of zero let a view have more bytes than its memory.
        layout.shape.byte_len(dtype)?;
        Ok(Self { root: root.cast(), dtype, layout })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.layout.shape.len()
    }

    #[inline]
    pub(super) fn byte_len(&self) -> usize {
        self.len() * self.dtype.size()
    }

    #[inline]
    pub(super) fn walk(&self, position: usize) -> Walk {
        Walk::new(&self.layout, position)
    }

    /// The address of the element at an offset that the layout gave.
    #[inline]
    pub(super) fn at(&self, offset: usize) -> *mut u8 {
        self.root.as_ptr().wrapping_add(offset * self.dtype.size())
    }

    /// The view's bytes, if they have no gaps and are in row-major order.
    #[inline]
    pub(super) fn contiguous(&self) -> Option<*mut [u8]> {
        let first = self.at(self.layout.offset);
        let bytes = core::ptr::slice_from_raw_parts_mut(first, self.byte_len());
        if self.layout.is_contiguous() { Some(bytes) } else { None }
    }

    /// The same elements, checked for a typed view.
    #[inline]
    pub(super) fn typed<T: Element>(mut self) -> Result<Self, ViewError> {
        check_type(T::DTYPE, self.dtype)?;
        if !self.root.cast::<T>().is_aligned() {
            if self.len() > 0 {
                return Err(ViewError::Misaligned(T::DTYPE));
            }
            // An empty slice of bytes is seldom aligned, and need not be.
            self.root = NonNull::<T>::dangling().cast();
            self.layout = Layout::packed(&self.layout.shape);
        }
        Ok(self)
    }
}

/// The number of elements in foreign bytes, all of which must be valid.
pub(super) fn count_valid(dtype: DType, bytes: &[u8]) -> Result<usize, ViewError> {
    if dtype == DType::Bool
        && let Some(position) = bytes.iter().position(|&byte| byte > 1)
    {
        return Err(ViewError::BadBool(position));
    }
    whole_elements(dtype, bytes.len())
}
