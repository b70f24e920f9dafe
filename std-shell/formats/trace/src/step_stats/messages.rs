//! The messages and their fields' numbers.

use tenure_core::stats::Stats;

use super::wire::{self, DecodeError, Message, messages};

messages! {
    /// A request or a free.
    AllocationRecord {
        /// When, in microseconds since the Unix epoch.
        1 => alloc_micros: i64,
        /// Negative for a free.
        2 => alloc_bytes: i64,
    }

    /// One allocator, as one operation or a whole run used it.
    AllocatorMemoryUsed {
        /// Its name.
        1 => allocator_name: String,
        /// All the requests added up.
        2 => total_bytes: i64,
        /// The most alive at once.
        3 => peak_bytes: i64,
        /// What was still alive at the end.
        4 => live_bytes: i64,
        /// The whole allocator's use at the end, other operations included. 0 if it is not known.
        5 => allocator_bytes_in_use: i64,
        /// In order.
        6 => allocation_records: Vec<AllocationRecord>,
    }

    /// One run of an operation.
    NodeExecStats {
        /// Its name.
        1 => node_name: String,
        /// When it began, in microseconds since the Unix epoch.
        2 => all_start_micros: i64,
        /// When its own work began, counted from then.
        3 => op_start_rel_micros: i64,
        /// When that ended.
        4 => op_end_rel_micros: i64,
        /// When all of it ended.
        5 => all_end_rel_micros: i64,
        /// One for each allocator that it used.
        6 => memory: Vec<AllocatorMemoryUsed>,
    }

    /// The operations on one device.
    DeviceStepStats {
        /// Its name.
        1 => device: String,
        /// The operations.
        2 => node_stats: Vec<NodeExecStats>,
    }

    /// The operations on every device.
    StepStats {
        /// The devices.
        1 => dev_stats: Vec<DeviceStepStats>,
    }
}

impl AllocationRecord {
    /// Fills in the two fields.
    pub fn new(alloc_micros: i64, alloc_bytes: i64) -> Self {
        Self { alloc_micros, alloc_bytes, ..Self::default() }
    }
}

/// The figures, with no records.
impl From<Stats> for AllocatorMemoryUsed {
    fn from(stats: Stats) -> Self {
        Self {
            allocator_name: stats.name.to_string(),
            total_bytes: signed(stats.total_bytes),
            peak_bytes: signed(stats.peak_bytes),
            live_bytes: signed(stats.live_bytes),
            allocator_bytes_in_use: signed(stats.in_use_bytes),
            ..Self::default()
        }
    }
}

pub(super) fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
