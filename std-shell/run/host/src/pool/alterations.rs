//! Ends what a program did to its block's pages: protection, advice, locks, or a file mapped over them.
//!
//! The library hears of most such changes, but not of those made with a bare system call, and a Rust
//! program's allocator hears of none. So the pool also distrusts every block that glibc would unmap.

use core::ops::Range;

use super::memory::{page_at, parts};
use super::{GIANT, HostPool};
use crate::os::PAGE;
use crate::os::memory::{self as system, len};

impl HostPool<'_> {
    /// Whether the program is known to have altered any of these pages.
    pub(super) fn is_altered(&mut self, pages: &Range<u64>) -> bool {
        let directory = &self.shared.directory;
        let mut is_altered = false;
        for part in parts(pages).filter(|part| directory.may_be_altered(part)) {
            let altered = self.memory_at(part.start).altered(part.start);
            altered.add(&directory.take_news(part.start));
            is_altered |= altered.has_any(&part);
            if !altered.has_any(&page_at(part.start)) {
                directory.note_unaltered(part.start);
            }
        }
        is_altered
    }

    /// Leaves the idle `pages` of a freed block as plain memory, if not as idle.
    ///
    /// # Safety
    /// Nothing may need the bytes.
    pub(super) unsafe fn undo_alterations(&mut self, pages: &Range<u64>, is_distrusted: bool) {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.is_altered(pages) || is_distrusted && !system::restore(pages) {
                return self.renew(pages);
            } else if !is_distrusted {
                return;
            }
            if len(pages) < GIANT {
                // Only the first blocks of a size come here, and their pages would go back anyway.
                return match system::is_anonymous(pages, false) {
                    true => self.memory_at(pages.start).release(pages),
                    false => self.renew(pages),
                };
            }
            // Every giant block comes here, so its pages have to be kept whole.
            for end in parts(pages).filter(|part| len(part) < PAGE) {
                if !system::is_one_mapping(&page_at(end.start)) {
                    self.renew(&end);
                }
            }
            let whole = pages.start.next_multiple_of(PAGE)..pages.end / PAGE * PAGE;
            if !system::is_anonymous(&whole, true) {
                self.renew(&whole);
            }
        }
    }

    /// Maps the pages anew. [`Self::is_altered`] must have been asked about them.
    ///
    /// # Safety
    /// Nothing may need the bytes.
    pub(super) unsafe fn renew(&mut self, pages: &Range<u64>) {
        let memory = self.memory_at(pages.start);
        // SAFETY: passed on to the caller.
        unsafe { memory.renew(pages) };
        memory.release(pages);
    }
}
