//! Our buffers in cudarc's copies and kernel launches.

use std::sync::Arc;

use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, LaunchArgs, PushKernelArg, SyncOnDrop,
};

use crate::span::Span;
use crate::{Cuda, DeviceBuffer, KernelArg, Mirrored};

fn ordered<'a>(span: &Span<Cuda>, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
    let home: &CudaStream = &span.queue.stream;
    if stream == home {
        return (span.address, SyncOnDrop::Sync(None));
    }
    stream.context().record_err(stream.join(home).or_else(|_| home.synchronize()));
    // The other choice, recording an event, does nothing once a program turns off cudarc's event
    // tracking. So the host waits.
    (span.address, SyncOnDrop::sync_stream(stream))
}

macro_rules! device_slice {
    ($buffer:ty, $span_mut:ident) => {
        impl<T> DeviceSlice<T> for $buffer {
            fn len(&self) -> usize {
                <$buffer>::len(self)
            }

            fn stream(&self) -> &Arc<CudaStream> {
                &self.span().queue.stream
            }
        }

        impl<T> DevicePtr<T> for $buffer {
            fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
                ordered(&self.span(), stream)
            }
        }

        impl<T> DevicePtrMut<T> for $buffer {
            fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
                ordered(&self.$span_mut(), stream)
            }
        }
    };
}

device_slice!(DeviceBuffer<T>, span);
device_slice!(Mirrored<'_, T>, span_mut);

// SAFETY: the kernel gets a device address, which stays borrowed as long as the launch arguments.
unsafe impl<'a, 'b: 'a> PushKernelArg<&'b KernelArg<'_>> for LaunchArgs<'a> {
    fn arg(&mut self, arg: &'b KernelArg<'_>) -> &mut Self {
        self.arg(&arg.address)
    }
}
