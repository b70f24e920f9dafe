//! How large a trace may be.

/// The most rows that a trace may have, empty ones included.
pub const MAX_ROWS: u64 = 50_000_000;
/// The most bytes that a snapshot or a dump may have.
pub const MAX_BYTES: u64 = 1 << 30;
