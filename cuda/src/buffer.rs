//! Typed memory from a device pool.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use tenure_core::{Block, Error, Pod};

use crate::span::{Span, UnorderedUses};
use crate::{Cuda, Device, DevicePool, KernelArg};

/// `len` values on a device, returned to their pool on drop.
///
/// On CUDA it goes straight into cudarc's copies, on any stream, and into kernel launches through
/// [`arg`](Self::arg).
pub struct DeviceBuffer<T, D: Device = Cuda> {
    pool: ManuallyDrop<DevicePool<D>>,
    block: ManuallyDrop<Block>,
    len: usize,
    uses: UnorderedUses,
    values: PhantomData<T>,
}

impl<T, D: Device> DeviceBuffer<T, D> {
    /// # Safety
    ///
    /// `pool` must have counted this buffer, and `block` must be its own and hold `len` values.
    #[inline]
    pub(crate) unsafe fn new(pool: ManuallyDrop<DevicePool<D>>, block: Block, len: usize) -> Self {
        Self {
            pool,
            block: ManuallyDrop::new(block),
            len,
            uses: UnorderedUses::default(),
            values: PhantomData,
        }
    }

    pub(crate) fn span(&self) -> Span<'_, D> {
        Span {
            queue: self.pool.queue(),
            address: self.address(),
            size: self.block.size(),
            uses: &self.uses,
        }
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device address, for work on the pool's stream. It never changes.
    pub fn address(&self) -> u64 {
        self.block.address()
    }

    /// The pool that it came from.
    pub fn pool(&self) -> &DevicePool<D> {
        &self.pool
    }

    /// The buffer as an argument that a kernel on `stream` reads. Launch before dropping it.
    pub fn arg<'a>(&'a self, stream: &'a D::Stream) -> Result<KernelArg<'a, D>, Error> {
        self.span().arg(stream)
    }

    /// As [`arg`](Self::arg), for a kernel that writes it.
    pub fn arg_mut<'a>(&'a mut self, stream: &'a D::Stream) -> Result<KernelArg<'a, D>, Error> {
        self.arg(stream)
    }
}

impl<T: Pod, D: Device> DeviceBuffer<T, D> {
    /// Queues setting every byte to zero.
    pub fn zero(&mut self) -> Result<(), Error> {
        self.span().zero()
    }

    /// Copies from `values`, which must have the same length.
    pub fn upload(&mut self, values: &[T]) -> Result<(), Error> {
        self.span().upload(self.len, values)
    }

    /// Copies into `values`, which must have the same length, once the queued work is done.
    pub fn download(&self, values: &mut [T]) -> Result<(), Error> {
        self.span().download(self.len, values)
    }

    /// The values, once the queued work is done.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        self.span().to_vec(self.len)
    }

    /// A copy in the same pool.
    pub fn try_clone(&self) -> Result<Self, Error> {
        let (copy, pool) = (self.pool.unfilled(self.len)?, &self.pool);
        // SAFETY: both blocks are ours and apart, and their next owners come later on the stream.
        unsafe {
            pool.device().copy(pool.stream(), copy.address(), self.address(), self.block.size())?
        };
        Ok(copy)
    }
}

impl<T, D: Device> Drop for DeviceBuffer<T, D> {
    #[inline]
    fn drop(&mut self) {
        // A block that may still be in use stays taken until the pool ends.
        let is_reusable = self.uses.settle(self.pool.queue());
        // SAFETY: neither the block nor the share of the pool is used again.
        unsafe {
            let block = ManuallyDrop::take(&mut self.block);
            DevicePool::retire(&mut self.pool, is_reusable.then_some(block));
        }
    }
}

impl<T, D: Device> fmt::Debug for DeviceBuffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} values at {:#x})", self.len, self.address())
    }
}
