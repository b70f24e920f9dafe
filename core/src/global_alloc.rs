//! A static arena as the program's heap.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::StaticArena;

/// A heap that never takes bytes back, for programs that allocate while they start and not after.
/// It is lock-free, so interrupts may allocate too.
///
/// ```standalone_crate
/// use tenure_core::StaticArena;
///
/// #[global_allocator]
/// static HEAP: StaticArena<{ 256 * 1024 }> = StaticArena::new();
///
/// let before = HEAP.used();
/// let mut table = std::hint::black_box(vec![7u8; 1000]);
/// assert_eq!(HEAP.used(), before + 1000);
/// assert!(table.try_reserve(256 * 1024).is_err());
/// ```
// SAFETY: blocks are disjoint, fit their layouts, and stay valid for as long as the arena is
// borrowed, which for a `static` is for good. Nothing here unwinds.
unsafe impl<const N: usize> GlobalAlloc for StaticArena<N> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.alloc_layout(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    #[inline]
    unsafe fn dealloc(&self, _block: *mut u8, _layout: Layout) {}
}
