//! Shaped, strided views of elements that lie anywhere: in a scope, behind a handle's guard, in a
//! mapped file, on the heap or in the caller's memory. Nothing here needs a heap.
//!
//! | element type | to read | to write |
//! |---|---|---|
//! | known when compiling | [`View`] | [`ViewMut`] |
//! | chosen at run time | [`AnyView`] | [`AnyViewMut`] |
//!
//! An *index* has one entry for each axis. A *position* counts elements in row-major order.

mod any;
mod copy;
mod dispatch;
mod display;
mod error;
mod geometry;
mod iter;
mod layout;
mod raw;
mod scalars;
mod shape;
mod typed;
mod walk;

pub use any::{AnyView, AnyViewMut};
pub use error::ViewError;
pub use iter::{Iter, IterMut};
pub use scalars::Scalars;
pub use shape::Shape;
pub use typed::{View, ViewMut};
