//! A workspace while a cycle is open.

use core::alloc::Layout;
use core::cell::RefCell;
use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::buffer::{Buffer, Scratch, host_pointer};
use super::front::Front;
use super::state::{Mark, Source};
use crate::arena::typed::{array_layout, fill_with, fill_zeros};
use crate::backing::Host;
use crate::pool::check_request;
use crate::{Block, Counters, Error, Zeroable};

/// Gives out memory that lasts until the scope ends. Using it later does not compile.
///
/// `P` is where the memory is. Only [`Host`] scopes give out slices.
pub struct Scope<'s, P = Host> {
    front: &'s Front,
    source: &'s RefCell<dyn Source + 's>,
    depth: usize,
    place: PhantomData<fn(P) -> P>,
}

impl<'s, P> Scope<'s, P> {
    #[inline(always)]
    pub(super) fn outermost(front: &'s Front, source: &'s RefCell<dyn Source + 's>) -> Self {
        Self { front, source, depth: 0, place: PhantomData }
    }

    /// Runs `work` in a nested scope, and takes back what that gave out. What this scope gave out
    /// before stays usable inside.
    #[inline]
    pub fn scope<R>(&mut self, work: impl FnOnce(&mut Scope<'_, P>) -> R) -> R {
        let (front, source) = (self.front, self.source);
        let depth = self.depth + 1;
        let _close = Close { front, source, mark: source.borrow().open(front, depth) };
        work(&mut Scope { front, source, depth, place: PhantomData })
    }

    /// Untyped bytes on any backing, by address.
    #[inline]
    pub fn scratch(&self, size: u64, align: u64) -> Result<Scratch<'s>, Error> {
        check_request(size, align)?;
        self.take(size, align)
    }

    /// [`Workspace::allocate`](super::Workspace::allocate) from inside a cycle: the block outlives
    /// the scope.
    pub fn allocate(&self, size: u64, align: u64) -> Result<Block, Error> {
        self.source.borrow_mut().allocate(self.front, size, align)
    }

    /// [`Workspace::free`](super::Workspace::free) from inside a cycle.
    pub fn free(&self, block: Block) -> Result<(), Error> {
        self.source.borrow_mut().free(self.front, block)
    }

    /// The workspace's figures as they stand.
    pub fn counters(&self) -> Counters {
        self.source.borrow().counters(self.front)
    }

    #[inline(always)]
    fn take(&self, size: u64, align: u64) -> Result<Scratch<'s>, Error> {
        if let Some(address) = self.front.take(size, align) {
            return Ok(Scratch::unlisted(address));
        }
        core::hint::cold_path();
        if size == 0 {
            return Ok(Scratch::unlisted(align));
        }
        let (address, ticket) = self.take_slowly(size, align)?;
        Ok(Scratch::listed(address, self.front, self.source, ticket))
    }

    #[inline(never)]
    fn take_slowly(&self, size: u64, align: u64) -> Result<(u64, usize), Error> {
        self.source.borrow_mut().scratch(self.front, self.depth, size, align)
    }
}

impl<'s> Scope<'s> {
    /// Unfilled bytes of any size and power-of-two alignment, valid until the scope ends.
    #[inline]
    pub fn alloc_layout(&self, layout: Layout) -> Result<NonNull<u8>, Error> {
        Ok(host_pointer(self.take(layout.size() as u64, layout.align() as u64)?.leak()))
    }

    /// Moves `value` into the scope. A type that needs dropping does not compile.
    #[inline]
    pub fn alloc<T>(&self, value: T) -> Result<&'s mut T, Error> {
        Ok(self.uninit::<T>(1)?.leak()[0].write(value))
    }

    /// Room for `len` values, left unfilled.
    #[inline]
    pub fn uninit<T>(&self, len: usize) -> Result<Buffer<'s, MaybeUninit<T>>, Error> {
        let layout = array_layout::<T>(len)?;
        let bytes = self.take(layout.size() as u64, layout.align() as u64)?;
        // SAFETY: the bytes are host memory with this layout, and ours until the scope ends.
        Ok(unsafe { Buffer::new(bytes, len) })
    }

    /// `len` zeros.
    #[inline]
    pub fn zeroed<T: Zeroable>(&self, len: usize) -> Result<Buffer<'s, T>, Error> {
        let mut room = self.uninit(len)?;
        fill_zeros(&mut room);
        // SAFETY: just filled.
        Ok(unsafe { room.assume_init() })
    }

    /// A buffer whose element `i` is `make(i)`.
    #[inline]
    pub fn filled_with<T>(
        &self,
        len: usize,
        make: impl FnMut(usize) -> T,
    ) -> Result<Buffer<'s, T>, Error> {
        let mut room = self.uninit(len)?;
        fill_with(&mut room, make);
        // SAFETY: just filled.
        Ok(unsafe { room.assume_init() })
    }

    /// A copy of `values`.
    #[inline]
    pub fn copied<T: Copy>(&self, values: &[T]) -> Result<Buffer<'s, T>, Error> {
        let mut room = self.uninit(values.len())?;
        room.write_copy_of_slice(values);
        // SAFETY: just filled.
        Ok(unsafe { room.assume_init() })
    }
}

impl<P> fmt::Debug for Scope<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("depth", &self.depth).finish_non_exhaustive()
    }
}

struct Close<'s> {
    front: &'s Front,
    source: &'s RefCell<dyn Source + 's>,
    mark: Mark,
}

impl Drop for Close<'_> {
    fn drop(&mut self) {
        self.source.borrow_mut().close(self.front, self.mark);
    }
}
