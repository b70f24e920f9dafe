//! A file of statistics, which does not say which message it holds.

use super::{AllocatorMemoryUsed, DecodeError, Message, StepStats};

/// What a `.pb` file of memory statistics can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatsFile {
    /// One message.
    Allocator(AllocatorMemoryUsed),
    /// Messages that each follow their length.
    Delimited(Vec<AllocatorMemoryUsed>),
    /// Operations, with a message for each allocator that they used.
    Steps(StepStats),
}

impl StatsFile {
    /// Reads `bytes` in each of the three ways, and takes the one that leaves the fewest bytes in
    /// unknown fields at the top. If you know which it is, decode that message.
    ///
    /// # Errors
    /// The bytes are none of the three. The error is that of the reading that came furthest.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let steps = match StepStats::decode(bytes) {
            // Any other reading would take a whole device for an allocator's name.
            Ok(steps) if steps.dev_stats.iter().any(|device| !device.node_stats.is_empty()) => {
                return Ok(Self::Steps(steps));
            }
            other => other.err(),
        };
        let single = match AllocatorMemoryUsed::decode(bytes) {
            Ok(used) if used.unknown.is_empty() => return Ok(Self::Allocator(used)),
            other => other,
        };
        let delimited = AllocatorMemoryUsed::decode_delimited(bytes);
        let is_known = |used: &AllocatorMemoryUsed| {
            used.total_bytes != 0
                || !used.allocator_name.is_empty()
                || !used.allocation_records.is_empty()
        };
        let unknown = |all: &[AllocatorMemoryUsed]| {
            all.iter().any(is_known).then(|| all.iter().map(|it| it.unknown.len()).sum::<usize>())
        };
        let of_single = single.as_ref().ok().and_then(|used| unknown(std::slice::from_ref(used)));
        let of_delimited = delimited.as_ref().ok().and_then(|all| unknown(all));
        match (single, delimited) {
            (Ok(used), _)
                if of_single.is_some_and(|len| of_delimited.is_none_or(|it| len <= it)) =>
            {
                Ok(Self::Allocator(used))
            }
            (_, Ok(all)) if of_delimited.is_some() => Ok(Self::Delimited(all)),
            (Ok(_), _) => {
                Err(DecodeError { byte: 0, cause: "it has no field of memory statistics".into() })
            }
            // The reading that came furthest is the likeliest. Both messages start with field 1.
            (Err(error), delimited) => {
                let rival = if bytes.first() == Some(&0x0a) { steps } else { delimited.err() };
                Err(rival.filter(|rival| rival.byte > error.byte).unwrap_or(error))
            }
        }
    }

    /// The bytes of the file.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Allocator(used) => used.encode(),
            Self::Delimited(all) => all.iter().flat_map(Message::encode_delimited).collect(),
            Self::Steps(steps) => steps.encode(),
        }
    }

    /// Every allocator's message, with the name of its node or an empty one.
    pub fn allocators(&self) -> Vec<(&str, &AllocatorMemoryUsed)> {
        match self {
            Self::Allocator(used) => vec![("", used)],
            Self::Delimited(all) => all.iter().map(|used| ("", used)).collect(),
            Self::Steps(steps) => (steps.dev_stats.iter().flat_map(|device| &device.node_stats))
                .flat_map(|node| node.memory.iter().map(|used| (node.node_name.as_str(), used)))
                .collect(),
        }
    }
}
