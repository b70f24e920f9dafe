//! A typed view's elements in row-major order.

use core::fmt;
use core::iter::FusedIterator;
use core::marker::PhantomData;
use core::ptr::NonNull;

use super::walk::Walk;
use super::{View, ViewMut};
use crate::dtype::Element;

/// The elements of a [`View`], in row-major order.
#[derive(Clone)]
pub struct Iter<'a, T> {
    root: NonNull<T>,
    walk: Walk,
    borrow: PhantomData<&'a [T]>,
}

/// The elements of a [`ViewMut`], in row-major order.
pub struct IterMut<'a, T> {
    root: NonNull<T>,
    walk: Walk,
    borrow: PhantomData<&'a mut [T]>,
}

macro_rules! iterator {
    ($iter:ident over $view:ident gives $item:ty, by $reference:ident) => {
        impl<'a, T> $iter<'a, T> {
            #[inline]
            pub(super) fn new(view: $view<'a, T>, position: usize) -> Self {
                Self {
                    root: view.raw.root.cast(),
                    walk: view.raw.walk(position),
                    borrow: PhantomData,
                }
            }
        }

        impl<'a, T: Element> Iterator for $iter<'a, T> {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                // SAFETY: the view lends each element for `'a`, and the walk gives each index once.
                self.walk.next().map(|offset| unsafe { self.root.add(offset).$reference() })
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                self.walk.size_hint()
            }

            #[inline]
            fn fold<B, F: FnMut(B, $item) -> B>(self, state: B, mut step: F) -> B {
                let root = self.root;
                self.walk.fold(state, |state, offset| {
                    // SAFETY: as for `next`.
                    step(state, unsafe { root.add(offset).$reference() })
                })
            }
        }

        impl<T: Element> ExactSizeIterator for $iter<'_, T> {}

        impl<T: Element> FusedIterator for $iter<'_, T> {}

        // SAFETY: it stands for a borrow of elements, which are `Send` and `Sync`.
        unsafe impl<T: Element> Send for $iter<'_, T> {}
        // SAFETY: as above.
        unsafe impl<T: Element> Sync for $iter<'_, T> {}

        impl<T> fmt::Debug for $iter<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({} left)", stringify!($iter), self.walk.remaining())
            }
        }

        impl<'a, T: Element> IntoIterator for $view<'a, T> {
            type Item = $item;
            type IntoIter = $iter<'a, T>;

            #[inline]
            fn into_iter(self) -> $iter<'a, T> {
                $iter::new(self, 0)
            }
        }
    };
}

iterator!(Iter over View gives &'a T, by as_ref);
iterator!(IterMut over ViewMut gives &'a mut T, by as_mut);
