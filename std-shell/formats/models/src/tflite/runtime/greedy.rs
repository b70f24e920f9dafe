//! What TFLite Micro's own planner does with the buffers that an embedded plan leaves to it.

use std::cmp::Reverse;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Buffer {
    pub(crate) life: Range<i64>,
    pub(crate) size: u64,
    pub(crate) offset: Option<u64>,
}

/// Returns every buffer's offset. Those that have none go into the lowest gap, largest first, and
/// the later one first among equals. Like the original, it takes quadratic time.
pub(crate) fn place(buffers: &[Buffer]) -> Vec<u64> {
    let mut offsets: Vec<_> = buffers.iter().map(|buffer| buffer.offset.unwrap_or(0)).collect();
    let mut placed: Vec<_> = buffers.iter().filter_map(|it| Some((it.offset?, it))).collect();
    placed.sort_by_key(|&(offset, _)| offset);
    let mut waiting: Vec<_> =
        buffers.iter().enumerate().filter(|(_, it)| it.offset.is_none()).collect();
    waiting.sort_by_key(|&(index, buffer)| Reverse((buffer.size, index)));
    for (index, buffer @ Buffer { life, size, .. }) in waiting {
        let mut offset = 0u64;
        for (start, other) in &placed {
            if *start >= offset.saturating_add(*size) {
                break;
            }
            if other.life.start < life.end && life.start < other.life.end {
                offset = offset.max(start.saturating_add(other.size));
            }
        }
        placed.insert(placed.partition_point(|&(start, _)| start <= offset), (offset, buffer));
        offsets[index] = offset;
    }
    offsets
}
