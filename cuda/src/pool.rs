//! A workspace behind a lock, with its blocks in the order of one stream.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use tenure_core::workspace::Workspace;
use tenure_core::{Block, Counters, Error, Event, Pod};

use crate::lock::Lock;
use crate::span::{Queue, size_of_values};
use crate::{Builder, Cuda, Device, DeviceBacking, DeviceBuffer};

/// A pool of device memory. Clones share it, and it lasts until they and its buffers are dropped.
///
/// A freed block is reused at once, with no driver call, because all use of it is ordered on the
/// pool's [`stream`](Self::stream).
#[derive(Clone)]
pub struct DevicePool<D: Device = Cuda>(Arc<Shared<D>>);

struct Shared<D: Device> {
    locked: Lock<Locked<D>>,
    queue: Queue<D>,
    fallback: Option<String>,
}

/// Only the hook can panic under the lock, and it runs when the state is whole.
struct Locked<D: Device> {
    workspace: Workspace<DeviceBacking<D>>,
    /// Live buffers. Together they own one count of the `Arc`, which saves each of them two atomic
    /// instructions.
    buffers: usize,
}

impl DevicePool {
    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::new()
    }
}

impl<D: Device> DevicePool<D> {
    pub(crate) fn new(
        queue: Queue<D>,
        fallback: Option<String>,
        workspace: Workspace<DeviceBacking<D>>,
    ) -> Self {
        Self(Arc::new(Shared {
            locked: Lock::new(Locked { workspace, buffers: 0 }),
            queue,
            fallback,
        }))
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Queue<D> {
        &self.0.queue
    }

    fn with<R>(&self, work: impl FnOnce(&mut Workspace<DeviceBacking<D>>) -> R) -> R {
        work(&mut self.0.locked.lock().workspace)
    }

    /// Takes back a buffer's block, if it is safe to reuse, and its share of the pool.
    ///
    /// # Safety
    ///
    /// `pool` must be the share that [`Self::unfilled`] gave the buffer, and is not used again.
    #[inline(always)]
    pub(crate) unsafe fn retire(pool: &mut ManuallyDrop<Self>, block: Option<Block>) {
        let mut locked = pool.0.locked.lock();
        locked.buffers -= 1;
        // SAFETY: the last buffer takes over the count that the first one made. It is dropped after
        // the lock is released, also if the hook panics.
        let _count = (locked.buffers == 0).then(|| unsafe { std::ptr::read(&**pool) });
        let mut locked = locked;
        let freed = block.map(|block| locked.workspace.free(block));
        debug_assert!(!matches!(freed, Some(Err(_))), "a buffer's block comes from its own pool");
    }

    /// Room for `len` values, aligned to 256 bytes. They hold whatever was there before.
    #[inline]
    pub fn unfilled<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T, D>, Error> {
        let size = size_of_values::<T>(len)?;
        let mut locked = self.0.locked.lock();
        let block = locked.workspace.allocate(size, align_of::<T>() as u64)?;
        if locked.buffers == 0 {
            std::mem::forget(self.clone());
        }
        locked.buffers += 1;
        // SAFETY: the pool lives until `retire` has counted this buffer off, so the copy of the
        // pointer is valid that long. Only `retire` drops it.
        Ok(unsafe { DeviceBuffer::new(ManuallyDrop::new(std::ptr::read(self)), block, len) })
    }

    /// `len` zeros.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T, D>, Error> {
        let mut buffer = self.unfilled(len)?;
        buffer.zero()?;
        Ok(buffer)
    }

    /// A copy of `values` on the device.
    pub fn copied<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T, D>, Error> {
        let mut buffer = self.unfilled(values.len())?;
        buffer.upload(values)?;
        Ok(buffer)
    }

    /// Marks the end of a step of the work, for the counters and the hook.
    pub fn end_cycle(&self) {
        self.with(|workspace| workspace.end_cycle());
    }

    /// Waits for the stream, and gives all idle memory back to the driver.
    pub fn trim(&self) -> Result<(), Error> {
        self.with(|workspace| workspace.trim())
    }

    /// Changes the limit. One below what live buffers occupy is refused.
    pub fn set_limit(&self, limit: Option<u64>) -> Result<(), Error> {
        self.with(|workspace| workspace.set_limit(limit))
    }

    /// Calls `hook` after every event from now on. It runs under the pool's lock, so it must not
    /// use the pool or drop its buffers.
    pub fn set_hook(&self, hook: impl FnMut(Event) + Send + 'static) {
        // The old hook may own buffers, so it is dropped after the lock.
        let old = self.with(|workspace| workspace.set_hook(hook));
        drop(old);
    }

    /// The figures as they stand.
    pub fn counters(&self) -> Counters {
        self.with(|workspace| workspace.counters())
    }

    /// The device.
    pub fn device(&self) -> &D {
        &self.0.queue.device
    }

    /// The pool's own stream. Work on it needs no further ordering.
    pub fn stream(&self) -> &D::Stream {
        &self.0.queue.stream
    }

    /// Why memory comes in plain segments, if it does. They hold more, and cannot be moved.
    pub fn fallback(&self) -> Option<&str> {
        self.0.fallback.as_deref()
    }
}

impl<D: Device> fmt::Debug for DevicePool<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DevicePool")
            .field("device", &self.device().info().name)
            .finish_non_exhaustive()
    }
}
