//! Tells allocators apart. An address cannot: a new allocator may sit where an old one did.

use crate::Error;
use crate::sync::{AtomicUsize, Ordering, const_unless_loom};

/// A number that no other allocator in this program has had or will have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(usize);

impl Identity {
    /// Belongs to an allocator that has not given anything out yet.
    pub(crate) const UNSET: Self = Self(0);

    pub(crate) fn fresh() -> Result<Self, Error> {
        // A real atomic even under loom, whose own cannot outlive one run of a model.
        static NEXT: portable_atomic::AtomicUsize = portable_atomic::AtomicUsize::new(1);
        NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| next.checked_add(1))
            .map(Self)
            .map_err(|_| Error::IdentitiesExhausted)
    }
}

/// An identity that is drawn at first use, so that its allocator can be a `static`.
pub(crate) struct LazyIdentity(AtomicUsize);

impl LazyIdentity {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self(AtomicUsize::new(Identity::UNSET.0))
        }
    }

    /// [`Identity::UNSET`] until the first [`Self::get_or_draw`].
    #[inline]
    pub(crate) fn get(&self) -> Identity {
        Identity(self.0.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn get_or_draw(&self) -> Result<Identity, Error> {
        let known = self.get();
        if known != Identity::UNSET {
            return Ok(known);
        }
        core::hint::cold_path();
        let drawn = Identity::fresh()?;
        // Of two that race, the loser takes the winner's.
        let set = self.0.compare_exchange(known.0, drawn.0, Ordering::Relaxed, Ordering::Relaxed);
        Ok(set.map_or_else(Identity, |_| drawn))
    }
}
