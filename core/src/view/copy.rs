//! Moves elements of one type between layouts, bit for bit.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::error::{check_len, check_span, check_type, whole_elements};
use super::layout::Layout;
use super::raw::Raw;
use super::walk::Walk;
use super::{AnyView, AnyViewMut, Shape, View, ViewError, ViewMut};
use crate::convert::swap_bytes;
use crate::dtype::{DType, Element};

/// A place in a view's row-major order.
struct Cursor {
    root: NonNull<u8>,
    dtype: DType,
    walk: Walk,
}

impl Cursor {
    fn new(raw: &Raw, position: usize) -> Self {
        Self { root: raw.root, dtype: raw.dtype, walk: raw.walk(position) }
    }

    /// Passes `count` elements of the current run, and gives the first one's address.
    #[inline]
    fn pass(&mut self, count: usize) -> *mut u8 {
        let offset = self.walk.advance(count).map_or(0, |(offset, _)| offset);
        self.root.as_ptr().wrapping_add(offset * self.dtype.size())
    }
}

/// Takes elements from a view, in row-major order.
pub(super) struct Reader<'a>(Cursor, PhantomData<&'a [u8]>);

/// Puts elements in a view, in row-major order.
pub(super) struct Writer<'a>(Cursor, PhantomData<&'a mut [u8]>);

impl<'a> Reader<'a> {
    pub(super) fn new(view: &AnyView<'a>, position: usize) -> Self {
        Self(Cursor::new(&view.raw, position), PhantomData)
    }

    /// Fills `bytes`, or as much of it as there are elements for.
    pub(super) fn read(&mut self, bytes: &mut [u8]) {
        let dtype = self.0.dtype;
        let mut shape = Shape::scalar();
        shape.push(bytes.len() / dtype.size());
        // These may not be valid elements yet, but a writer never reads.
        let raw = Raw { root: NonNull::from(bytes).cast(), dtype, layout: Layout::packed(&shape) };
        Writer(Cursor::new(&raw, 0), PhantomData).drain(self);
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(view: AnyViewMut<'a>, position: usize) -> Self {
        Self(Cursor::new(&view.raw, position), PhantomData)
    }

    /// Copies until either side ends. The types must be the same.
    pub(super) fn drain(&mut self, source: &mut Reader<'_>) {
        let (from, to) = (&mut source.0, &mut self.0);
        assert!(from.dtype == to.dtype);
        let size = to.dtype.size();
        let strides = (from.walk.stride, to.walk.stride);
        while let count @ 1.. = from.walk.ahead().min(to.walk.ahead()) {
            let (from, to) = (from.pass(count), to.pass(count));
            // SAFETY: each side has `count` elements of this size at its stride, and the writer's
            // borrow is exclusive, so the two share none.
            unsafe {
                match size {
                    _ if strides == (1, 1) => to.copy_from_nonoverlapping(from, count * size),
                    1 => copy_spaced::<1>(from, to, strides, count),
                    2 => copy_spaced::<2>(from, to, strides, count),
                    4 => copy_spaced::<4>(from, to, strides, count),
                    8 => copy_spaced::<8>(from, to, strides, count),
                    _ => unreachable!(),
                }
            }
        }
    }
}

/// # Safety
///
/// `from` must be readable, and `to` writable, for `count` elements of `SIZE` bytes at their strides.
#[inline]
unsafe fn copy_spaced<const SIZE: usize>(
    from: *const u8,
    to: *mut u8,
    strides: (usize, usize),
    count: usize,
) {
    let (from, to) = (from.cast::<[u8; SIZE]>(), to.cast::<[u8; SIZE]>());
    for i in 0..count {
        // SAFETY: the caller vouches for both elements, and arrays of bytes need no alignment.
        unsafe { to.add(i * strides.1).write(from.add(i * strides.0).read()) };
    }
}

impl AnyView<'_> {
    /// Copies every element to `bytes`, in row-major order and this machine's byte order.
    ///
    /// # Errors
    /// `bytes` is not exactly as large as the view's elements.
    pub fn copy_to_bytes(&self, bytes: &mut [u8]) -> Result<(), ViewError> {
        check_len(whole_elements(self.dtype(), bytes.len())?, self.len())?;
        self.read_bytes(0, bytes)
    }

    /// As [`copy_to_bytes`](Self::copy_to_bytes), but big-endian, as in ND4J's streams.
    ///
    /// # Errors
    /// `bytes` is not exactly as large as the view's elements.
    pub fn copy_to_be_bytes(&self, bytes: &mut [u8]) -> Result<(), ViewError> {
        self.copy_to_bytes(bytes)?;
        if cfg!(target_endian = "little") {
            swap_bytes(self.dtype(), bytes)?;
        }
        Ok(())
    }

    /// Fills `bytes` with the elements from row-major position `start` on, in this machine's byte
    /// order. This is how a large view goes through a small buffer.
    ///
    /// # Errors
    /// `bytes` is not a whole number of elements, or they would run past the end of the view.
    pub fn read_bytes(&self, start: usize, bytes: &mut [u8]) -> Result<(), ViewError> {
        let count = whole_elements(self.dtype(), bytes.len())?;
        check_span(start, count, self.len())?;
        Reader::new(self, start).read(bytes);
        Ok(())
    }
}

impl<T: Element> View<'_, T> {
    /// As [`AnyView::copy_to_bytes`].
    ///
    /// # Errors
    /// `bytes` is not exactly as large as the view's elements.
    pub fn copy_to_bytes(&self, bytes: &mut [u8]) -> Result<(), ViewError> {
        AnyView::from(*self).copy_to_bytes(bytes)
    }

    /// As [`AnyView::copy_to_be_bytes`].
    ///
    /// # Errors
    /// `bytes` is not exactly as large as the view's elements.
    pub fn copy_to_be_bytes(&self, bytes: &mut [u8]) -> Result<(), ViewError> {
        AnyView::from(*self).copy_to_be_bytes(bytes)
    }
}

impl AnyViewMut<'_> {
    /// Copies a view of the same type and length, bit for bit and in row-major order.
    ///
    /// # Errors
    /// The types or the lengths differ.
    pub fn copy_from(&mut self, source: AnyView<'_>) -> Result<(), ViewError> {
        self.concat_from(&[source])
    }

    /// Copies views one after another, in row-major order.
    ///
    /// # Errors
    /// A part is of another type, or the lengths do not add up to this view's.
    pub fn concat_from(&mut self, parts: &[AnyView<'_>]) -> Result<(), ViewError> {
        concat(self.view_mut(), parts.iter().copied())
    }
}

impl<T: Element> ViewMut<'_, T> {
    /// Copies a view of the same length, bit for bit and in row-major order.
    ///
    /// # Errors
    /// The lengths differ.
    pub fn copy_from(&mut self, source: View<'_, T>) -> Result<(), ViewError> {
        self.concat_from(&[source])
    }

    /// Copies views one after another, in row-major order.
    ///
    /// # Errors
    /// The lengths do not add up to this view's.
    pub fn concat_from(&mut self, parts: &[View<'_, T>]) -> Result<(), ViewError> {
        concat(self.view_mut().into(), parts.iter().map(|&part| part.into()))
    }
}

fn concat<'p>(
    target: AnyViewMut<'_>,
    parts: impl Iterator<Item = AnyView<'p>> + Clone,
) -> Result<(), ViewError> {
    let total = parts.clone().try_fold(0usize, |total, part| {
        check_type(target.dtype(), part.dtype())?;
        total.checked_add(part.len()).ok_or(ViewError::Overflow)
    })?;
    check_len(target.len(), total)?;
    let mut writer = Writer::new(target, 0);
    parts.for_each(|part| writer.drain(&mut Reader::new(&part, 0)));
    Ok(())
}
