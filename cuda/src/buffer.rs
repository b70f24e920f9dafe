//! Typed device memory.
//!
//! The pool's stream is the hub of all ordering. Use on another stream first waits for it, and is
//! then waited for by it. So the pool's stream always comes after every use of a buffer, and a
//! free needs no driver call.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};

use tenure_core::{BackingError, Block, Error, Pod};

use crate::device::order;
use crate::{Cuda, Device, DevicePool};

/// `len` values on a device, returned to their pool on drop.
///
/// On CUDA it goes straight into cudarc's copies, on any stream, and into kernel launches through
/// [`arg`](Self::arg).
pub struct DeviceBuffer<T, D: Device = Cuda> {
    pool: ManuallyDrop<DevicePool<D>>,
    block: ManuallyDrop<Block>,
    len: usize,
    /// Uses on other streams that the pool's stream does not yet wait for.
    unordered_uses: AtomicUsize,
    values: PhantomData<T>,
}

impl<T, D: Device> DeviceBuffer<T, D> {
    /// # Safety
    ///
    /// `pool` must have counted this buffer, and `block` must be its own and hold `len` values.
    #[inline]
    pub(crate) unsafe fn new(pool: ManuallyDrop<DevicePool<D>>, block: Block, len: usize) -> Self {
        let (block, unordered_uses) = (ManuallyDrop::new(block), AtomicUsize::new(0));
        Self { pool, block, len, unordered_uses, values: PhantomData }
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
        let foreign = (stream != self.pool.stream()).then_some(stream);
        if foreign.is_some() {
            order(self.pool.device(), self.pool.stream(), stream)?;
            self.unordered_uses.fetch_add(1, Ordering::Relaxed);
        }
        Ok(KernelArg {
            address: self.address(),
            pool: &self.pool,
            foreign,
            unordered_uses: &self.unordered_uses,
        })
    }

    /// As [`arg`](Self::arg), for a kernel that writes it.
    pub fn arg_mut<'a>(&'a mut self, stream: &'a D::Stream) -> Result<KernelArg<'a, D>, Error> {
        self.arg(stream)
    }

    fn check_len(from: usize, to: usize) -> Result<(), Error> {
        if from == to { Ok(()) } else { Err(Error::length_mismatch(from as u64, to as u64)) }
    }
}

impl<T: Pod, D: Device> DeviceBuffer<T, D> {
    /// Queues setting every byte to zero.
    pub fn zero(&mut self) -> Result<(), Error> {
        // SAFETY: the block is ours, and its next owner comes later on the same stream.
        Ok(unsafe {
            self.pool.device().fill(self.pool.stream(), self.address(), 0, self.block.size())
        }?)
    }

    /// Queues a copy from `values`, which must have the same length.
    pub fn upload(&mut self, values: &[T]) -> Result<(), Error> {
        Self::check_len(values.len(), self.len)?;
        let bytes = bytemuck::cast_slice(values);
        // SAFETY: as in `zero`, and the lengths match.
        Ok(unsafe { self.pool.device().upload(self.pool.stream(), self.address(), bytes) }?)
    }

    /// Copies into `values`, which must have the same length, once the queued work is done.
    pub fn download(&self, values: &mut [T]) -> Result<(), Error> {
        Self::check_len(self.len, values.len())?;
        let bytes = bytemuck::cast_slice_mut(values);
        // SAFETY: the block is ours, and the lengths match.
        Ok(unsafe { self.pool.device().download(self.pool.stream(), bytes, self.address()) }?)
    }

    /// The values, once the queued work is done.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let mut values = bytemuck::allocation::try_zeroed_vec(self.len)
            .map_err(|()| BackingError::exhausted("allocating the host copy", 0))?;
        self.download(&mut values)?;
        Ok(values)
    }

    /// A copy in the same pool.
    pub fn try_clone(&self) -> Result<Self, Error> {
        let copy = self.pool.unfilled(self.len)?;
        // SAFETY: both blocks are ours and apart, and their next owners come later on the stream.
        unsafe {
            self.pool.device().copy(
                self.pool.stream(),
                copy.address(),
                self.address(),
                self.block.size(),
            )?
        };
        Ok(copy)
    }
}

impl<T, D: Device> Drop for DeviceBuffer<T, D> {
    #[inline]
    fn drop(&mut self) {
        // An argument was forgotten, or could not be ordered. If even a full wait fails, the block
        // stays taken until the pool ends.
        let is_ordered =
            *self.unordered_uses.get_mut() == 0 || self.pool.device().synchronize_all().is_ok();
        // SAFETY: neither the block nor the share of the pool is used again.
        unsafe {
            let block = ManuallyDrop::take(&mut self.block);
            DevicePool::retire(&mut self.pool, is_ordered.then_some(block));
        }
    }
}

impl<T, D: Device> fmt::Debug for DeviceBuffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceBuffer({} values at {:#x})", self.len, self.address())
    }
}

/// A buffer lent to one stream. Work queued there while this lives comes after the buffer's earlier
/// uses and before its later ones. The host does not wait.
#[derive(Debug)]
pub struct KernelArg<'a, D: Device = Cuda> {
    pub(crate) address: u64,
    pool: &'a DevicePool<D>,
    foreign: Option<&'a D::Stream>,
    unordered_uses: &'a AtomicUsize,
}

impl<D: Device> KernelArg<'_, D> {
    /// The device address.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl<D: Device> Drop for KernelArg<'_, D> {
    fn drop(&mut self) {
        if let Some(stream) = self.foreign
            && order(self.pool.device(), stream, self.pool.stream()).is_ok()
        {
            self.unordered_uses.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
