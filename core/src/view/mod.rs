//! Shaped, strided views of elements that lie anywhere: in a scope, behind a handle's guard, in a
//! mapped file, on the heap or in the caller's memory. No view needs a heap.
//!
//! | element type | to read | to write |
//! |---|---|---|
//! | known when compiling | [`View`] | [`ViewMut`] |
//! | chosen at run time | [`AnyView`] | [`AnyViewMut`] |
//!
//! A [`Tensor`] or an [`AnyTensor`] owns its values, and is made in a [`Place`].
//!
//! An *index* has one entry for each axis. A *position* counts elements in row-major order.
//!
//! # Limits
//!
//! - A shape has at most 32 axes, or 8 with no operating system.
//! - A view holds its shape and strides inline, which takes about 560 bytes on a 64-bit host and 90
//!   in firmware. So narrow your views outside the innermost loop.
//! - A view has at most `isize::MAX` bytes, counting the repeats that a stride of 0 makes.
//! - Strides are never negative, so an `ndarray` view with a reversed axis is refused.
//! - In a mutable view, each axis's stride must be larger than the distance that all the axes with
//!   smaller strides cover. This rule refuses every view whose elements overlap. It also refuses a
//!   few that only interleave, such as shape `[3, 2]` with strides `[2, 3]`.

mod any;
mod compare;
mod converting;
mod copy;
mod dispatch;
mod display;
mod error;
mod fill;
mod geometry;
#[cfg(feature = "alloc")]
mod global;
mod iter;
mod layout;
#[cfg(all(doctest, feature = "alloc"))]
mod misuse;
#[cfg(feature = "ndarray")]
mod ndarray_views;
mod place;
mod raw;
mod scalars;
mod shape;
mod tensor;
mod typed;
mod walk;

pub use any::{AnyView, AnyViewMut};
pub use error::ViewError;
#[cfg(feature = "alloc")]
pub use global::Global;
pub use iter::{Iter, IterMut};
pub use place::Place;
#[cfg(feature = "alloc")]
pub(crate) use place::sealed::Sealed;
pub use scalars::Scalars;
pub use shape::MAX_RANK;
use shape::Shape;
pub use tensor::{AnyTensor, Tensor};
pub use typed::{View, ViewMut};
