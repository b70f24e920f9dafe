//! Bytes that a scope gave out, and what must be done to take them back.

use core::alloc::Layout;

use super::buffer::host_pointer;
use crate::Block;

#[derive(Debug)]
pub(super) struct Grant {
    pub(super) address: u64,
    pub(super) size: u64,
    pub(super) origin: Origin,
}

#[derive(Debug)]
pub(super) enum Origin {
    /// Nothing to give back: the front is reused as a whole.
    Front,
    Pool(Block),
    Heap(#[expect(dead_code, reason = "it frees its bytes on drop")] HeapBlock),
}

/// Bytes from the global allocator, for the debug mode that bypasses the workspace.
#[derive(Debug)]
pub(super) struct HeapBlock {
    pub(super) address: u64,
    layout: Layout,
}

impl HeapBlock {
    pub(super) fn new(size: u64, align: u64) -> Option<Self> {
        let layout =
            Layout::from_size_align(size.max(1).try_into().ok()?, align.try_into().ok()?).ok()?;
        // SAFETY: the size is not zero.
        let address = unsafe { alloc::alloc::alloc(layout) }.expose_provenance() as u64;
        (address != 0).then(|| Self { address, layout })
    }
}

impl Drop for HeapBlock {
    fn drop(&mut self) {
        // SAFETY: `new` allocated these bytes with this layout.
        unsafe { alloc::alloc::dealloc(host_pointer(self.address).as_ptr(), self.layout) }
    }
}
