//! Tells AddressSanitizer which bytes inside our memory are dead. Without it these do nothing.

pub(crate) const IS_ON: bool = cfg!(address_sanitizer);

#[cfg(address_sanitizer)]
// SAFETY: both only write the sanitizer's own record of an address range.
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: usize, size: usize);
    safe fn __asan_unpoison_memory_region(start: usize, size: usize);
}

#[inline(always)]
#[cfg_attr(not(address_sanitizer), expect(unused_variables))]
pub(crate) fn mark_dead(start: usize, size: usize) {
    #[cfg(address_sanitizer)]
    __asan_poison_memory_region(start, size);
}

#[inline(always)]
#[cfg_attr(not(address_sanitizer), expect(unused_variables))]
pub(crate) fn mark_live(start: usize, size: usize) {
    #[cfg(address_sanitizer)]
    __asan_unpoison_memory_region(start, size);
}

/// Keeps the bytes of a scope dead, but for those given out, until it is dropped. A caller's memory
/// is its own again afterwards, so it must not stay poisoned.
pub(super) struct Poisoned {
    start: usize,
    size: usize,
    was_dead: bool,
}

impl Poisoned {
    #[inline(always)]
    pub(super) fn new(start: usize, size: usize, was_dead: bool) -> Self {
        mark_dead(start, size);
        Self { start, size, was_dead }
    }
}

impl Drop for Poisoned {
    #[inline(always)]
    fn drop(&mut self) {
        if self.was_dead {
            mark_dead(self.start, self.size)
        } else {
            mark_live(self.start, self.size)
        }
    }
}
