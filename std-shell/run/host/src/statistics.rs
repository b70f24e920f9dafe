//! The pool's figures.

/// The figures of the process-wide pool. They leave out requests below 4 KiB, which the system's
/// allocator serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostStatistics {
    /// The bytes that live blocks asked for.
    pub live_bytes: u64,
    /// The most live bytes at once.
    pub peak_live_bytes: u64,
    /// The bytes of the pages that live blocks have, touched or not, and of idle ones. This is what a
    /// limit counts.
    pub held_bytes: u64,
    /// The most held bytes at once.
    pub peak_held_bytes: u64,
    /// The blocks that are alive.
    pub live_blocks: u64,
    /// The most blocks that were alive at once.
    pub peak_live_blocks: u64,
    /// The requests that were served, changes of size included.
    pub requests: u64,
    /// The bytes that those asked for.
    pub requested_bytes: u64,
    /// The requests that failed because of the limit.
    pub refusals: u64,
    /// The steps that the program has marked.
    pub steps: u64,
    /// System calls that mapped, moved or released memory.
    pub backing_calls: u64,
    /// Pages of 2 MiB that were moved to another address.
    pub page_moves: u64,
    /// The most that may be held.
    pub limit_bytes: Option<u64>,
}

impl HostStatistics {
    #[allow(dead_code, reason = "some systems have no pool")]
    pub(crate) const ZERO: Self = Self {
        live_bytes: 0,
        peak_live_bytes: 0,
        held_bytes: 0,
        peak_held_bytes: 0,
        live_blocks: 0,
        peak_live_blocks: 0,
        requests: 0,
        requested_bytes: 0,
        refusals: 0,
        steps: 0,
        backing_calls: 0,
        page_moves: 0,
        limit_bytes: None,
    };
}
