//! How large a trace may be.

pub use tenure_text::rows::MAX_ROWS;

/// The most bytes that a snapshot or a dump may have.
pub const MAX_BYTES: u64 = 1 << 30;
