//! The limit, which counts all that `malloc` gives.

use bytesize::ByteSize;
use tenure_core::{Error, MIB};

use super::{HostPool, Refusal};
use crate::os;

/// The blocks that the system's allocator serves, while the library counts them.
#[derive(Debug)]
pub(super) struct SystemHeap {
    /// A block from before the count began can take it below zero.
    bytes: Option<i64>,
    /// The resident memory at which the limit is checked next.
    next_look: u64,
}

impl SystemHeap {
    pub(super) const UNCOUNTED: Self = Self { bytes: None, next_look: 0 };
}

impl HostPool<'_> {
    pub(super) fn system_bytes(&self) -> u64 {
        self.system.bytes.unwrap_or(0).max(0) as u64
    }

    pub(super) fn counts_system_heap(&self) -> bool {
        self.system.bytes.is_some()
    }

    /// Whether the figures are to be close to exact.
    pub(super) fn is_counting(&self) -> bool {
        self.limit.is_some() || self.counts_system_heap()
    }

    /// Whether the process is to be told when it passes its limit by another route.
    pub(super) fn guards_limit(&self) -> bool {
        self.limit.is_some() && self.counts_system_heap() && self.system.next_look < u64::MAX
    }

    /// The part of what is held that the pool cannot give back.
    fn charged(&self) -> u64 {
        self.table.sums.occupied + self.shards.total.occupied + self.system_bytes()
    }

    pub(crate) fn room_under_limit(&self) -> u64 {
        self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.charged()))
    }

    /// Refuses a request of `size` if `growth` more bytes would pass the limit.
    pub(crate) fn check_limit(&mut self, size: u64, growth: u64) -> Result<(), Refusal> {
        if growth > self.room_under_limit() {
            self.each_shard(|_, shard| shard.shorten_leash());
        }
        if growth > self.room_under_limit() {
            self.note_refusal(size);
            return Err(Refusal::Limit);
        }
        Ok(())
    }

    /// Changes the most that may be held, unless live blocks occupy more.
    ///
    /// # Errors
    /// `LimitTooLow` if they do.
    pub fn set_limit(&mut self, limit: Option<u64>) -> Result<(), Error> {
        self.each_shard(|_, shard| shard.shorten_leash());
        match limit {
            Some(limit) if self.charged() > limit => {
                return Err(Error::limit_too_low(limit, self.charged()));
            }
            _ => (self.limit, self.system.next_look) = (limit, 0),
        }
        self.settle();
        Ok(())
    }

    /// Counts what the system's allocator has served and taken back.
    pub(crate) fn count_system(&mut self, [bytes, requests, requested]: [i64; 3]) {
        *self.system.bytes.get_or_insert(0) += bytes;
        self.observers.count_requests(requests as u64, requested as u64);
        self.settle();
        self.note_peaks();
    }

    /// Says once that the process has passed its limit, if it may have `resident` bytes and does.
    pub(crate) fn look_at_limit(&mut self, resident: u64) {
        let Some(limit) = self.limit.filter(|_| self.guards_limit() && !self.is_confined) else {
            return;
        };
        // Stacks and an interpreter's own pools come on top of any limit.
        let alarm = limit.saturating_add(16 * MIB);
        if resident <= alarm.max(self.system.next_look) {
            return;
        }
        let Some([resident, in_files]) = os::inspect::resident_and_shared() else { return };
        self.watch.note_resident(resident);
        self.system.next_look = resident + 4 * MIB;
        if resident - in_files > alarm {
            self.system.next_look = u64::MAX;
            let [own, limit] = [resident - in_files, limit].map(ByteSize);
            os::tell(
                libc::STDERR_FILENO,
                format_args!(
                    "process {} uses {own}, past its limit of {limit}, which can stop only malloc",
                    os::process_id()
                ),
            );
        }
    }
}
