//! What the Python package calls. The two are built together, so this is not a stable interface.

use core::ffi::{CStr, c_char, c_int};

use tenure_core::Error;
use tenure_core::stats::ForeignStatistics;
use tenure_host::process;

use crate::{settings, stack};

const NO_LIMIT: u64 = u64::MAX;

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_is_serving() -> bool {
    settings::is_serving()
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_statistics(out: &mut ForeignStatistics) {
    let figures = process::statistics();
    *out = ForeignStatistics {
        live_bytes: figures.live_bytes,
        peak_live_bytes: figures.peak_live_bytes,
        held_bytes: figures.held_bytes,
        peak_held_bytes: figures.peak_held_bytes,
        live_blocks: figures.live_blocks,
        peak_live_blocks: figures.peak_live_blocks,
        requests: figures.requests,
        requested_bytes: figures.requested_bytes,
        refusals: figures.refusals,
        steps: figures.steps,
        backing_calls: figures.backing_calls,
        page_moves: figures.page_moves,
        limit_bytes: figures.limit_bytes.unwrap_or(NO_LIMIT),
        ..ForeignStatistics::default()
    };
}

/// Returns 0, or the least limit that would have been accepted.
#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_set_limit(bytes: u64) -> u64 {
    match settings::set_limit(Some(bytes).filter(|&bytes| bytes != NO_LIMIT)) {
        Ok(()) => 0,
        Err(Error::LimitTooLow { needed, .. }) => needed,
        Err(_) => NO_LIMIT,
    }
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_trim() {
    process::trim();
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_reset_peak() {
    process::reset_peak();
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_end_step() {
    process::end_step();
}

/// Returns 0 or an `errno`, as does the next.
#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn tenure_host_start_trace(path: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    process::start_trace(unsafe { CStr::from_ptr(path) }, stack::prepare()).err().unwrap_or(0)
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn tenure_host_finish_trace() -> c_int {
    process::finish_trace().err().unwrap_or(0)
}
