//! The figures that cross to C and Python, from a GPU's pool and from the host pool alike.

/// `tenure_statistics` of the plug-in's header, which explains the fields. New ones go at the end.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct ForeignStatistics {
    pub live_bytes: u64,
    pub peak_live_bytes: u64,
    pub held_bytes: u64,
    pub peak_held_bytes: u64,
    pub live_blocks: u64,
    pub peak_live_blocks: u64,
    pub requests: u64,
    pub requested_bytes: u64,
    pub refusals: u64,
    pub steps: u64,
    pub planned_steps: u64,
    pub backing_calls: u64,
    pub page_moves: u64,
    pub limit_bytes: u64,
    pub device_bytes: u64,
    pub is_simulated: u64,
    pub awaiting_bytes: u64,
}
