//! A workspace behind a lock, with its blocks in the order of one stream.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenure_core::workspace::Workspace;
use tenure_core::{Counters, Error, Event, Pod};

use crate::{Builder, Cuda, Device, DeviceBacking, DeviceBuffer};

/// A pool of device memory. Clones share it, and it lasts until they and its buffers are dropped.
///
/// A freed block is reused at once, with no driver call, because all use of it is ordered on the
/// pool's [`stream`](Self::stream).
#[derive(Clone)]
pub struct DevicePool<D: Device = Cuda>(Arc<Shared<D>>);

struct Shared<D: Device> {
    workspace: Mutex<Workspace<DeviceBacking<D>>>,
    device: D,
    stream: D::Stream,
    fallback: Option<String>,
}

impl DevicePool {
    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::new()
    }
}

impl<D: Device> DevicePool<D> {
    pub(crate) fn new(
        device: D,
        stream: D::Stream,
        fallback: Option<String>,
        workspace: Workspace<DeviceBacking<D>>,
    ) -> Self {
        Self(Arc::new(Shared { workspace: Mutex::new(workspace), device, stream, fallback }))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Workspace<DeviceBacking<D>>> {
        // Only the hook can panic under the lock, and it runs when the state is whole.
        self.0.workspace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Room for `len` values, aligned to 256 bytes. They hold whatever was there before.
    #[inline]
    pub fn unfilled<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T, D>, Error> {
        let size = (len as u64).checked_mul(size_of::<T>() as u64).ok_or(Error::SizeOverflow)?;
        let block = self.lock().allocate(size, align_of::<T>() as u64)?;
        Ok(DeviceBuffer::new(self.clone(), block, len))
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
        self.lock().end_cycle();
    }

    /// Waits for the stream, and gives all idle memory back to the driver.
    pub fn trim(&self) -> Result<(), Error> {
        self.lock().trim()
    }

    /// Changes the limit. One below what live buffers occupy is refused.
    pub fn set_limit(&self, limit: Option<u64>) -> Result<(), Error> {
        self.lock().set_limit(limit)
    }

    /// Calls `hook` after every event from now on. It runs under the pool's lock, so it must not
    /// use the pool or drop its buffers.
    pub fn set_hook(&self, hook: impl FnMut(Event) + Send + 'static) {
        // The old hook may own buffers, so it is dropped after the lock.
        let old = self.lock().set_hook(hook);
        drop(old);
    }

    /// The figures as they stand.
    pub fn counters(&self) -> Counters {
        self.lock().counters()
    }

    /// The device.
    pub fn device(&self) -> &D {
        &self.0.device
    }

    /// The pool's own stream. Work on it needs no further ordering.
    pub fn stream(&self) -> &D::Stream {
        &self.0.stream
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
