//! Handles: small `Copy` values for data that crosses threads, queues or cycles.
//!
//! They are generational indices, as in a slot map: a handle holds a slot and the generation in
//! which it was given out, and every access compares that with the slot's present generation.
//!
//! | allocator | used by | access gives | handles go stale at |
//! |---|---|---|---|
//! | [`HandleArena`] | one owner | a slice | `reset` |
//! | [`HandlePool`] | one owner | a slice | `free` |
//! | [`SharedHandleArena`] | threads and interrupts | a guard | `reset` |
//! | [`HandleRing`] | threads and interrupts | a guard | `free` |
//!
//! # Limits
//!
//! - At the last generation, no more handles are given out.
//! - An arena, or one slice of a ring, can have at most 1,048,574 guards at once.
//! - An arena's slices must start within its first 32 GiB.
//! - `Inline` memory is aligned to 64 bytes, or to 8 with no operating system, and it moves with
//!   its allocator. A type that needs stricter alignment therefore does not compile. Use `Borrowed`
//!   memory for it.
//! - In firmware, calling `named` puts the whole `static` in flash, because it no longer starts as
//!   zeros. Leave large `Inline` allocators unnamed, or give them `Borrowed` memory.

mod arena;
mod generation;
mod guard;
mod header;
mod issuer;
mod pool;
mod ring;
mod shared;
mod slot;
mod typed;

use core::fmt;
use core::hash::{Hash, Hasher};
use core::marker::PhantomData;

pub use arena::HandleArena;
pub use guard::{Guard, GuardMut};
pub use pool::HandlePool;
pub use ring::HandleRing;
pub use shared::SharedHandleArena;

use crate::identity::Identity;
pub use crate::name::Name;

/// Names a slice of `T` without borrowing it. Every access checks it, and gives either the data or
/// an error: never bytes that have since gone to someone else. [`HandleArena`] has an example.
#[doc(alias = "generational index")]
pub struct Handle<T> {
    pub(crate) owner: Identity,
    /// Where the owner keeps the slice's place and length.
    pub(crate) slot: u32,
    /// A slot never has the same generation twice.
    pub(crate) generation: u64,
    values: PhantomData<fn(T) -> T>,
}

impl<T> Handle<T> {
    pub(crate) const fn new(owner: Identity, slot: u32, generation: u64) -> Self {
        Self { owner, slot, generation, values: PhantomData }
    }

    /// The generation in which it was given out.
    pub fn generation(self) -> u64 {
        self.generation
    }

    #[inline(always)]
    fn check_owner(self, owner: Identity) -> Result<(), crate::Error> {
        if self.owner != owner {
            core::hint::cold_path();
            return Err(crate::Error::ForeignHandle);
        }
        Ok(())
    }

    fn key(&self) -> (Identity, u32, u64) {
        (self.owner, self.slot, self.generation)
    }
}

// Derived impls would ask the same of `T`.
impl<T> Copy for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Eq for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle(slot {}, generation {})", self.slot, self.generation)
    }
}

/// A handle whose data is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "stale handle: it is from generation {handle_generation} of `{owner}`, which {} generation \
     {current_generation}; {remedy}",
    if *is_open { "is now in" } else { "is not open and last ran" }
)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stale {
    /// The workspace, arena, ring or pool that gave it out.
    pub owner: Name,
    /// The generation in which it was given out.
    pub handle_generation: u64,
    /// The owner's generation now.
    pub current_generation: u64,
    /// False for a workspace between cycles.
    pub is_open: bool,
    /// What to do about it.
    pub remedy: &'static str,
}
