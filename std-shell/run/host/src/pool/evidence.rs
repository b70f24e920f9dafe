//! Looks at how giant blocks were used, for the predictions in `density`.

use core::ops::Range;

use super::density::{Fresh, GIANT};
use super::memory::is_mostly_written;
use super::{Entry, HostPool, bytes_of};

impl HostPool {
    /// Weights and caches are never freed, so a giant block is also judged when the next one comes.
    pub(super) fn end_trial(&mut self) {
        let Some((start, fresh)) = self.on_trial.take() else { return };
        let Some(Entry { block, is_zeroed, .. }) = self.blocks.get(&start) else { return };
        if block.size() < GIANT {
            return;
        }
        match self.heap.backing().is_mostly_touched(&bytes_of(block)) {
            Some(true) if !is_zeroed => self.history.record(block.size(), false, true),
            Some(true) => {}
            // The program may just not have come to it yet.
            _ if matches!(fresh, Fresh::Dense | Fresh::DenseZeros) => {
                self.history.doubt(block.size(), *is_zeroed);
            }
            _ => {}
        }
    }

    /// Learns from a giant block that is being freed, and says whether it was hardly used.
    ///
    /// # Safety
    /// The bytes must be readable, and no other thread may be using them.
    pub(super) unsafe fn judge(&mut self, bytes: &Range<u64>, is_zeroed: bool) -> bool {
        let size = bytes.end - bytes.start;
        let Some(is_touched) = self.heap.backing().is_mostly_touched(bytes) else {
            self.history.doubt(size, is_zeroed);
            return false;
        };
        // SAFETY: passed on to the caller.
        let was_filled = is_touched && (!is_zeroed || unsafe { is_mostly_written(bytes) });
        self.history.record(size, is_zeroed, was_filled);
        !was_filled
    }
}
