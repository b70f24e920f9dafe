//! Views as text: `Display` gives the values, and `Debug` the layout.

use core::fmt;

use super::dispatch::with_type;
use super::raw::Raw;
use super::{AnyView, AnyViewMut, View, ViewMut};
use crate::dtype::Element;

const DEFAULT_LIMIT: usize = 1000;

impl<'a, T: Element> View<'a, T> {
    /// Prints up to `limit` values in row-major order, as `[1.0,2.0,<7 more elements>]`. The view's
    /// own `Display` stops at 1000. A width or a precision applies to each value.
    pub fn display(self, limit: usize) -> impl fmt::Display + use<'a, T> {
        fmt::from_fn(move |f| list(self.iter(), limit, f))
    }
}

impl<'a> AnyView<'a> {
    /// As [`View::display`].
    pub fn display(self, limit: usize) -> impl fmt::Display + use<'a> {
        // Each goes back to its own type, or an `f32` would print with the digits of an `f64`.
        fmt::from_fn(
            move |f| with_type!(self.dtype(), T => list(self.iter().map(|value| value.cast::<T>()), limit, f)),
        )
    }
}

fn list(
    values: impl ExactSizeIterator<Item: fmt::Debug>,
    limit: usize,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let omitted = values.len().saturating_sub(limit);
    let mut separator = "";
    f.write_str("[")?;
    for value in values.take(limit) {
        f.write_str(core::mem::replace(&mut separator, ","))?;
        fmt::Debug::fmt(&value, f)?;
    }
    if omitted > 0 {
        write!(f, "{separator}<{omitted} more elements>")?;
    }
    f.write_str("]")
}

fn describe(name: &str, raw: &Raw, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.debug_struct(name)
        .field("dtype", &raw.dtype)
        .field("shape", &raw.layout.shape)
        .field("strides", &raw.layout.strides())
        .field("offset", &raw.layout.offset)
        .finish_non_exhaustive()
}

macro_rules! formats {
    ($($view:ident $(<$element:ident>)? $(through $reader:ident)?),*) => {$(
        impl$(<$element: Element>)? fmt::Display for $view<'_ $(, $element)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self$(.$reader())?.display(DEFAULT_LIMIT).fmt(f)
            }
        }

        impl$(<$element>)? fmt::Debug for $view<'_ $(, $element)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                describe(stringify!($view), &self.raw, f)
            }
        }
    )*};
}

formats!(View<T>, ViewMut<T> through view, AnyView, AnyViewMut through view);
