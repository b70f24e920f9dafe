//! The device trait on NVIDIA's driver: one or two calls for each method, and no logic.

mod interop;
mod loader;

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, sys};
use tenure_core::BackingError;

use crate::OpenError;
use crate::device::{Device, DeviceInfo, Result, Sealed};
use loader::failed;

/// Calls the driver in this device's context, and names the call if it fails.
macro_rules! driver {
    ($device:expr, $call:ident($($argument:expr),*)) => {
        $device.bind().and_then(|()| sys::$call($($argument),*).result().map_err(failed(stringify!($call))))
    };
}

/// A GPU, through its primary context: the one that the CUDA runtime and cudarc use too.
#[derive(Clone, Debug)]
pub struct Cuda {
    context: Arc<CudaContext>,
    info: DeviceInfo,
}

impl Cuda {
    /// The device with this ordinal.
    pub fn open(ordinal: usize) -> std::result::Result<Self, OpenError> {
        let count = Self::count()?;
        if ordinal >= count {
            return Err(OpenError::NoSuchDevice { ordinal, count });
        }
        let context = CudaContext::new(ordinal).map_err(failed("cuDevicePrimaryCtxRetain"))?;
        let name = context.name().map_err(failed("cuDeviceGetName"))?;
        let memory = context.total_mem().map_err(failed("cuDeviceTotalMem"))? as u64;
        let mut device = Self { context, info: DeviceInfo { name, memory, granularity: None } };
        device.info.granularity = device.granularity();
        Ok(device)
    }

    /// How many devices there are. Having none is an error that says why.
    pub fn count() -> std::result::Result<usize, OpenError> {
        loader::start()
    }

    /// The newest CUDA version that the driver supports, as major and minor.
    pub fn driver_version() -> std::result::Result<(u32, u32), OpenError> {
        loader::load().map(|version| (version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// The context, for loading kernels with cudarc.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    fn granularity(&self) -> Option<u64> {
        let offered =
            sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED;
        self.context.attribute(offered).ok().filter(|&offered| offered != 0)?;
        let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let mut size = 0;
        // SAFETY: both pointers are valid for the call.
        unsafe {
            driver!(self, cuMemGetAllocationGranularity(&mut size, &self.properties(), least))
        }
        .ok()?;
        size.is_power_of_two().then_some(size as u64)
    }

    fn bind(&self) -> Result {
        // This also reports an error that cudarc met earlier, in a drop.
        self.context.bind_to_thread().map_err(failed("cuCtxSetCurrent"))
    }

    fn location(&self) -> sys::CUmemLocation {
        let type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        sys::CUmemLocation { type_, id: self.context.ordinal() as i32 }
    }

    fn properties(&self) -> sys::CUmemAllocationProp {
        sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: self.location(),
            // SAFETY: zero is valid for every field, and asks for no sharing and no compression.
            ..unsafe { std::mem::zeroed() }
        }
    }
}

fn host_size(size: u64) -> Result<usize> {
    size.try_into()
        .map_err(|_| BackingError::exhausted("addressing the device from a 32-bit host", 0))
}

impl Sealed for Cuda {}

impl Device for Cuda {
    type Stream = Arc<CudaStream>;
    type Event = CudaEvent;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn new_stream(&self) -> Result<Self::Stream> {
        self.context.new_stream().map_err(failed("cuStreamCreate"))
    }

    fn record(&self, stream: &Self::Stream) -> Result<CudaEvent> {
        stream.record_event(None).map_err(failed("cuEventRecord"))
    }

    fn wait(&self, stream: &Self::Stream, event: &CudaEvent) -> Result {
        stream.wait(event).map_err(failed("cuStreamWaitEvent"))
    }

    fn synchronize(&self, stream: &Self::Stream) -> Result {
        stream.synchronize().map_err(failed("cuStreamSynchronize"))
    }

    fn synchronize_all(&self) -> Result {
        self.context.synchronize().map_err(failed("cuCtxSynchronize"))
    }

    fn reserve(&self, size: u64, align: u64) -> Result<u64> {
        let mut address = 0;
        let (size, align) = (host_size(size)?, host_size(align)?);
        // SAFETY: the pointer is valid for the call.
        unsafe { driver!(self, cuMemAddressReserve(&mut address, size, align, 0, 0))? };
        Ok(address)
    }

    unsafe fn unreserve(&self, address: u64, size: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemAddressFree(address, size as usize)) }
    }

    fn create_frame(&self, size: u64) -> Result<u64> {
        let (mut frame, size) = (0, host_size(size)?);
        // SAFETY: both pointers are valid for the call.
        unsafe { driver!(self, cuMemCreate(&mut frame, size, &self.properties(), 0))? };
        Ok(frame)
    }

    unsafe fn destroy_frame(&self, frame: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemRelease(frame)) }
    }

    unsafe fn map(&self, address: u64, size: u64, frames: &[u64]) -> Result {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: self.location(), flags };
        let mut end = address;
        // SAFETY: the caller's obligations are the driver's, and only our own mappings are undone.
        unsafe {
            frames
                .iter()
                .try_for_each(|&frame| {
                    driver!(self, cuMemMap(end, size as usize, 0, frame, 0)).map(|()| end += size)
                })
                .and_then(|()| {
                    driver!(self, cuMemSetAccess(address, (end - address) as usize, &access, 1))
                })
                .inspect_err(|_| {
                    for page in (address..end).step_by(size as usize) {
                        let _ = self.unmap(page, size);
                    }
                })
        }
    }

    unsafe fn unmap(&self, address: u64, size: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemUnmap(address, size as usize)) }
    }

    fn alloc_segment(&self, size: u64) -> Result<u64> {
        let (mut address, size) = (0, host_size(size)?);
        // SAFETY: the pointer is valid for the call.
        unsafe { driver!(self, cuMemAlloc_v2(&mut address, size))? };
        Ok(address)
    }

    unsafe fn free_segment(&self, address: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemFree_v2(address)) }
    }

    fn alloc_host(&self, size: u64) -> Result<u64> {
        let (mut start, size) = (std::ptr::null_mut(), host_size(size)?);
        // SAFETY: the pointer is valid for the call.
        unsafe { driver!(self, cuMemHostAlloc(&mut start, size, sys::CU_MEMHOSTALLOC_DEVICEMAP))? };
        // Under unified addressing, which every 64-bit driver has, the device uses the host's address.
        Ok(start.expose_provenance() as u64)
    }

    unsafe fn free_host(&self, address: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe {
            driver!(self, cuMemFreeHost(std::ptr::with_exposed_provenance_mut(address as usize)))
        }
    }

    unsafe fn upload(&self, stream: &Self::Stream, to: u64, from: &[u8]) -> Result {
        // SAFETY: the caller owns the device bytes, and `from` outlives the wait below.
        unsafe {
            driver!(
                self,
                cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream.cu_stream())
            )?
        };
        // A slice may be page-locked, and then the driver goes on reading it after the call.
        self.synchronize(stream)
    }

    unsafe fn download(&self, stream: &Self::Stream, to: &mut [u8], from: u64) -> Result {
        // SAFETY: the caller owns the device bytes, and `to` outlives the wait below.
        unsafe {
            driver!(
                self,
                cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream.cu_stream())
            )?
        };
        self.synchronize(stream)
    }

    unsafe fn copy(&self, stream: &Self::Stream, to: u64, from: u64, size: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemcpyDtoDAsync_v2(to, from, size as usize, stream.cu_stream())) }
    }

    unsafe fn fill(&self, stream: &Self::Stream, to: u64, byte: u8, size: u64) -> Result {
        // SAFETY: the caller's obligations are the driver's.
        unsafe { driver!(self, cuMemsetD8Async(to, byte, size as usize, stream.cu_stream())) }
    }
}
