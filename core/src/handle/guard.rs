//! Access to the data of a handle whose allocator is shared.

use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::slot::Hold;

/// A handle's values, and the locks that keep them in place.
pub(super) struct Held<'a, T> {
    pub(super) values: NonNull<[T]>,
    pub(super) _block: Hold<'a>,
    /// Dropped last, because in an arena it protects the block's own lock.
    pub(super) _arena: Option<Hold<'a>>,
}

// SAFETY: it stands for `&[T]` or `&mut [T]`, and any thread may give up a lock.
unsafe impl<T: Send + Sync> Send for Held<'_, T> {}
// SAFETY: through a shared reference it gives only `&[T]`.
unsafe impl<T: Sync> Sync for Held<'_, T> {}

/// Reads a handle's data. While it lives, the data is neither written nor reclaimed.
///
/// It cannot outlive its allocator:
///
/// ```compile_fail,E0505
/// use tenure_core::{handle::SharedHandleArena, memory::Inline};
///
/// let arena = SharedHandleArena::new(Inline::<64>::new());
/// let guard = arena.get(arena.copied(&[1u8]).unwrap()).unwrap();
/// drop(arena);
/// assert_eq!(guard[0], 1);
/// ```
///
/// Nor can a view outlive the guard:
///
/// ```compile_fail,E0716
/// use tenure_core::{handle::SharedHandleArena, memory::Inline};
///
/// let arena = SharedHandleArena::new(Inline::<64>::new());
/// let mut values = arena.get(arena.copied(&[1u8]).unwrap()).unwrap().iter();
/// arena.reset().unwrap();
/// assert_eq!(values.next(), Some(&1));
/// ```
pub struct Guard<'a, T>(Held<'a, T>);

/// Writes a handle's data. While it lives, there is no other guard on that data.
///
/// ```compile_fail,E0505
/// use tenure_core::{handle::HandleRing, memory::Inline};
///
/// let ring = HandleRing::<_, 4>::new(Inline::<64>::new());
/// let mut guard = ring.get_mut(ring.copied(&[1u8]).unwrap()).unwrap();
/// drop(ring);
/// guard[0] = 2;
/// ```
pub struct GuardMut<'a, T>(Held<'a, T>, PhantomData<&'a mut [T]>);

impl<'a, T> Guard<'a, T> {
    /// # Safety
    /// The values must be valid, and the locks must keep writers off them.
    #[inline]
    pub(super) unsafe fn new(held: Held<'a, T>) -> Self {
        Self(held)
    }
}

impl<'a, T> GuardMut<'a, T> {
    /// # Safety
    /// The values must be valid, and the locks must keep everyone else off them.
    #[inline]
    pub(super) unsafe fn new(held: Held<'a, T>) -> Self {
        Self(held, PhantomData)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: promised to `new`.
        unsafe { self.0.values.as_ref() }
    }
}

impl<T> Deref for GuardMut<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: promised to `new`.
        unsafe { self.0.values.as_ref() }
    }
}

impl<T> DerefMut for GuardMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: promised to `new`.
        unsafe { self.0.values.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for Guard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for GuardMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
