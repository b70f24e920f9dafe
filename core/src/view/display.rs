//! Views as text.

use core::fmt;

use super::raw::Raw;
use super::{AnyView, AnyViewMut, View, ViewMut};

fn describe(name: &str, raw: &Raw, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.debug_struct(name)
        .field("dtype", &raw.dtype)
        .field("shape", &raw.layout.shape)
        .field("strides", &raw.layout.strides())
        .field("offset", &raw.layout.offset)
        .finish_non_exhaustive()
}

macro_rules! debug {
    ($($view:ident $(<$element:ident>)?),*) => {$(
        impl$(<$element>)? fmt::Debug for $view<'_ $(, $element)?> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                describe(stringify!($view), &self.raw, f)
            }
        }
    )*};
}

debug!(View<T>, ViewMut<T>, AnyView, AnyViewMut);
