//! Values that are owned together with their shape.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::error::check_len;
use super::layout::Layout;
use super::raw::Raw;
use super::{AnyView, AnyViewMut, Place, Shape, View, ViewError, ViewMut};
use crate::Error;
use crate::dtype::{DType, Element};

/// Row-major values and their shape. It dereferences to the flat slice.
///
/// `S` owns the values: a scope's buffer, an arena's slice, a `Box`, a handle's guard. Dropping the
/// tensor drops that. Over a `&[T]` it is a constant, with no method that writes.
///
/// ```
/// use tenure_core::{StaticArena, view::Place};
///
/// let arena = StaticArena::<256>::new();
/// let mut table = arena.zeros::<i16>([2, 3])?;
/// table.view_mut().select(1, 0)?.fill(7);
/// table.reallocate(&arena, [3, 3])?;
/// assert_eq!(*table, [7, 0, 0, 7, 0, 0, 0, 0, 0]);
/// # Ok::<(), tenure_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Tensor<S> {
    pub(super) values: S,
    pub(super) shape: Shape,
}

const STEADY: &str = "a tensor's storage keeps its length";

impl<T: Element, S: Deref<Target = [T]>> Tensor<S> {
    /// Gives `values` a shape with as many elements.
    ///
    /// # Errors
    /// As for [`View::new`].
    pub fn new(values: S, shape: impl AsRef<[usize]>) -> Result<Self, ViewError> {
        let shape = Shape::new(shape.as_ref())?;
        check_len(shape.len(), values.len())?;
        Ok(Self { values, shape })
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.shape.sizes()
    }

    /// All of it, to read.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View::new(&self.values, self.shape.sizes()).expect(STEADY)
    }
}

impl<T: Element, S: DerefMut<Target = [T]>> Tensor<S> {
    /// All of it, to write.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(&mut self.values, self.shape.sizes()).expect(STEADY)
    }

    /// Moves to fresh memory with another shape. Values keep their row-major positions as far as
    /// they fit, and new ones are zero.
    ///
    /// # Errors
    /// As for [`Place::zeros`]. The tensor then stays as it was.
    pub fn reallocate<'p, P>(
        &mut self,
        place: &'p P,
        shape: impl AsRef<[usize]>,
    ) -> Result<(), Error>
    where
        P: Place<'p, Values<T> = S>,
    {
        let mut fresh = place.zeros::<T>(shape)?;
        copy_prefix(&self.values, &mut fresh.values);
        *self = fresh;
        Ok(())
    }
}

impl<S: Deref> Deref for Tensor<S> {
    type Target = S::Target;

    #[inline]
    fn deref(&self) -> &S::Target {
        &self.values
    }
}

impl<S: DerefMut> DerefMut for Tensor<S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S::Target {
        &mut self.values
    }
}

/// A [`Tensor`] whose element type is a value. `S` holds 64-bit words, so that it is aligned for
/// every type.
#[derive(Debug)]
pub struct AnyTensor<S> {
    /// From a [`Place`], and written only through views, so the elements are always valid.
    words: S,
    dtype: DType,
    shape: Shape,
}

impl<S: DerefMut<Target = [u64]>> AnyTensor<S> {
    pub(super) fn zeros<'p, P>(place: &'p P, dtype: DType, shape: &[usize]) -> Result<Self, Error>
    where
        P: Place<'p, Values<u64> = S>,
    {
        let shape = Shape::new(shape)?;
        let words = place.zeroed::<u64>(shape.byte_len(dtype)?.div_ceil(size_of::<u64>()))?;
        Ok(Self { words, dtype, shape })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.sizes()
    }

    /// All of it, to read.
    pub fn view(&self) -> AnyView<'_> {
        let root = NonNull::from(&*self.words).cast();
        let raw = Raw { root, dtype: self.dtype, layout: Layout::packed(&self.shape) };
        AnyView { raw, borrow: PhantomData }
    }

    /// All of it, to write.
    pub fn view_mut(&mut self) -> AnyViewMut<'_> {
        let root = NonNull::from(&mut *self.words).cast();
        let raw = Raw { root, dtype: self.dtype, layout: Layout::packed(&self.shape) };
        AnyViewMut { raw, borrow: PhantomData }
    }

    /// As [`Tensor::reallocate`].
    ///
    /// # Errors
    /// As for [`Place::zeros_any`]. The tensor then stays as it was.
    pub fn reallocate<'p, P>(
        &mut self,
        place: &'p P,
        shape: impl AsRef<[usize]>,
    ) -> Result<(), Error>
    where
        P: Place<'p, Values<u64> = S>,
    {
        let mut fresh = Self::zeros(place, self.dtype, shape.as_ref())?;
        let kept = self.shape.len().min(fresh.shape.len()) * self.dtype.size();
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        copy_prefix(&bytes[..kept], bytemuck::cast_slice_mut(&mut fresh.words));
        *self = fresh;
        Ok(())
    }
}

fn copy_prefix<T: Copy>(from: &[T], to: &mut [T]) {
    let len = from.len().min(to.len());
    to[..len].copy_from_slice(&from[..len]);
}
