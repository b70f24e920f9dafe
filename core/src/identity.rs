//! Tells allocators apart. An address cannot: a new allocator may sit where an old one did.

use portable_atomic::{AtomicUsize, Ordering};

use crate::Error;

/// A number that no other allocator in this program has had or will have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(usize);

impl Identity {
    /// Belongs to an allocator that has not given anything out yet.
    pub(crate) const UNSET: Self = Self(0);

    pub(crate) fn fresh() -> Result<Self, Error> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| next.checked_add(1))
            .map(Self)
            .map_err(|_| Error::IdentitiesExhausted)
    }
}
