//! Sends each request to the pool or to the system's allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Refusal, process};

/// The least size that the pool serves: where glibc starts to map and unmap blocks.
pub const LARGE: usize = 128 * 1024;

/// The pool for large requests, and `S` for the rest.
#[derive(Debug)]
pub struct Over<S>(pub S);

impl<S: GlobalAlloc> Over<S> {
    /// Under a limit on the process, the pool's idle memory may be what `S` is short of.
    #[inline(always)]
    fn insist(&self, request: impl Fn(&S) -> *mut u8) -> *mut u8 {
        let block = request(&self.0);
        if block.is_null() && process::make_room() { request(&self.0) } else { block }
    }

    #[inline(never)]
    fn large(&self, layout: Layout, is_zeroed: bool, otherwise: impl Fn(&S) -> *mut u8) -> *mut u8 {
        match process::allocate(layout.size(), layout.align(), is_zeroed) {
            Ok(block) => {
                self.raise_trim_threshold(layout.size());
                block.as_ptr()
            }
            Err(Refusal::Limit) => ptr::null_mut(),
            Err(Refusal::Unable) => self.insist(otherwise),
        }
    }

    /// glibc keeps twice as much free heap as the largest block that it has unmapped, up to 32 MiB.
    /// If it saw none of the large ones, it would shrink and regrow its heap all the time.
    fn raise_trim_threshold(&self, size: usize) {
        static SHOWN: AtomicUsize = AtomicUsize::new(0);
        let size = (1 << size.ilog2()).min(16 << 20);
        if cfg!(target_env = "gnu")
            && size > SHOWN.load(Relaxed)
            && size > SHOWN.fetch_max(size, Relaxed)
            && let Ok(layout) = Layout::from_size_align(size, 1)
        {
            // SAFETY: the size is not 0, and the block is freed with the layout that it was made with.
            unsafe {
                if let Some(block) = NonNull::new(core::hint::black_box(self.0.alloc(layout))) {
                    self.0.dealloc(block.as_ptr(), layout);
                }
            }
        }
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`].
    #[inline(never)]
    unsafe fn realloc_large(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that this layout is valid, and gives up the block. It is
        // freed only once the bytes that both sizes have are in a new one.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            let is_pooled = process::size_of(block).is_some();
            let moved = if !is_pooled {
                match process::allocate(size, old.align(), false) {
                    Ok(moved) => moved.as_ptr(),
                    Err(Refusal::Limit) if size > old.size() => return ptr::null_mut(),
                    Err(_) => return self.insist(|system| system.realloc(block, old, size)),
                }
            } else if size < LARGE
                && let Some(small) = NonNull::new(self.0.alloc(new))
            {
                small.as_ptr()
            } else {
                match process::resize(block, size, old.align()) {
                    Ok(resized) => return resized,
                    Err(Refusal::Limit) => return ptr::null_mut(),
                    Err(Refusal::Unable) => self.alloc(new),
                }
            };
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(size));
                self.dealloc(block, old);
            }
            moved
        }
    }
}

// SAFETY: every block is either the pool's, which knows its own by their addresses, or goes back to
// `S` with the layout that it was made with. A panic in the pool aborts.
unsafe impl<S: GlobalAlloc> GlobalAlloc for Over<S> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let small = |system: &S| unsafe { system.alloc(layout) };
        if layout.size() < LARGE { self.insist(small) } else { self.large(layout, false, small) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let small = |system: &S| unsafe { system.alloc_zeroed(layout) };
        if layout.size() < LARGE { self.insist(small) } else { self.large(layout, true, small) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up, and if it is not the pool's it came from `S`.
        unsafe {
            if !(process::may_own(block) && process::free(block)) {
                self.0.dealloc(block, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same, and a block outside the pool came from `S`.
        unsafe {
            if size < LARGE && process::size_of(block).is_none() {
                self.insist(|system| system.realloc(block, old, size))
            } else {
                self.realloc_large(block, old, size)
            }
        }
    }
}
