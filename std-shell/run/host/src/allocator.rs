//! Sends each request to the pool or to the system's allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::os::memory::{copy, copy_nonzero};
use crate::{Found, LARGE, MID, Refusal, process};

/// The pool for requests of 4 KiB and more, and `S` for the rest.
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
    fn pooled(
        &self,
        layout: Layout,
        is_zeroed: bool,
        otherwise: impl Fn(&S) -> *mut u8,
    ) -> *mut u8 {
        match process::allocate(layout.size(), layout.align(), is_zeroed) {
            Ok(block) => block.as_ptr(),
            Err(Refusal::Limit) => ptr::null_mut(),
            Err(Refusal::Unable) => self.insist(otherwise),
        }
    }

    /// Changes the size of a block that is the pool's, or is to be.
    ///
    /// # Safety
    /// As for [`GlobalAlloc::realloc`].
    #[inline(never)]
    unsafe fn realloc_pooled(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that this layout is valid, and gives up the block. It is
        // freed only once the bytes that both sizes have are in a new one.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            // A large block may be mostly untouched, and glibc would not copy it.
            let is_large = old.size() >= LARGE;
            let successor = || if is_large { self.alloc_zeroed(new) } else { self.alloc(new) };
            let is_other_kind = size < MID || is_large && size < LARGE / 2;
            let moved = if process::size_of(block) == Found::Foreign {
                let pooled =
                    (size >= MID && !is_large).then(|| process::allocate(size, old.align(), false));
                match pooled {
                    Some(Ok(moved)) => moved.as_ptr(),
                    Some(Err(Refusal::Limit)) => return ptr::null_mut(),
                    _ => return self.insist(|system| system.realloc(block, old, size)),
                }
            } else if is_other_kind && let Some(smaller) = NonNull::new(successor()) {
                smaller.as_ptr()
            } else {
                match process::resize(block, size, old.align()) {
                    Ok(resized) => return resized,
                    Err(Refusal::Limit) => return ptr::null_mut(),
                    Err(Refusal::Unable) => successor(),
                }
            };
            if !moved.is_null() {
                let [from, to] = [block, moved].map(|it| it.expose_provenance() as u64);
                let bytes = from..from + old.size().min(size) as u64;
                if is_large {
                    copy_nonzero(&bytes, to)
                } else {
                    copy(&bytes, to)
                }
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
        if !process::may_serve(layout.size()) {
            self.insist(small)
        } else {
            self.pooled(layout, false, small)
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let small = |system: &S| unsafe { system.alloc_zeroed(layout) };
        if !process::may_serve(layout.size()) {
            self.insist(small)
        } else {
            self.pooled(layout, true, small)
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the block up, and if it is not the pool's it came from `S`.
        unsafe {
            if !process::may_own(block) || process::free(block) == Found::Foreign {
                self.0.dealloc(block, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same, and a block outside the pool came from `S`.
        unsafe {
            if size < MID && !process::may_own(block) {
                self.insist(|system| system.realloc(block, old, size))
            } else if process::resize_quickly(block, size, old.align()) {
                block
            } else {
                self.realloc_pooled(block, old, size)
            }
        }
    }
}
