//! Our buffers in cudarc's copies and kernel launches.

use std::sync::Arc;

use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, LaunchArgs, PushKernelArg, SyncOnDrop,
};

use crate::{DeviceBuffer, KernelArg};

impl<T> DeviceSlice<T> for DeviceBuffer<T> {
    fn len(&self) -> usize {
        DeviceBuffer::len(self)
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.pool().stream()
    }
}

impl<T> DevicePtr<T> for DeviceBuffer<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        let home: &CudaStream = self.pool().stream();
        if stream == home {
            return (self.address(), SyncOnDrop::Sync(None));
        }
        stream.context().record_err(stream.join(home).or_else(|_| home.synchronize()));
        // The other choice, recording an event, does nothing once a program turns off cudarc's
        // event tracking. So the host waits.
        (self.address(), SyncOnDrop::sync_stream(stream))
    }
}

impl<T> DevicePtrMut<T> for DeviceBuffer<T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        self.device_ptr(stream)
    }
}

// SAFETY: the kernel gets a device address, which stays borrowed as long as the launch arguments.
unsafe impl<'a, 'b: 'a> PushKernelArg<&'b KernelArg<'_>> for LaunchArgs<'a> {
    fn arg(&mut self, arg: &'b KernelArg<'_>) -> &mut Self {
        self.arg(&arg.address)
    }
}
