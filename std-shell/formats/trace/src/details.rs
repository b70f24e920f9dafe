//! What a log tells beyond the sizes and order of its requests.

use std::fmt;
use std::ops::Range;

use crate::names::{Label, Names, Origin};

pub(super) const NO_ADDRESS: u64 = u64::MAX;

/// What a trace was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CSV with the header `op,id,bytes`.
    #[default]
    Csv,
    /// A [`Recorder`](tenure_core::stats::Recorder) or its dump.
    Recording,
    /// A PyTorch memory snapshot.
    PyTorch,
    /// The log of RMM's `logging_resource_adaptor`.
    Rmm,
    /// TensorFlow's `AllocatorMemoryUsed` or `StepStats`.
    TensorFlow,
    /// A Chrome trace from `torch.profiler`.
    Profiler,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "a trace",
            Self::Recording => "a recording",
            Self::PyTorch => "a PyTorch snapshot",
            Self::Rmm => "an RMM log",
            Self::TensorFlow => "TensorFlow statistics",
            Self::Profiler => "a PyTorch profiler trace",
        })
    }
}

/// A request that the allocator could not serve.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedRequest {
    /// The number of requests and frees before it.
    pub event: usize,
    /// The bytes asked for.
    pub bytes: u64,
    /// What made it. Empty if the log does not say.
    pub label: String,
    /// What the allocator held and the device had free together, if the log says.
    pub capacity: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) name: Label,
    pub(crate) events: Range<usize>,
    pub(crate) micros: Option<Range<u64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub(super) format: Format,
    pub(super) allocator: String,
    pub(super) notes: Vec<String>,
    /// For each request, or empty. So are the origins.
    pub(super) addresses: Vec<u64>,
    pub(super) origins: Vec<Origin>,
    pub(crate) names: Names,
    pub(super) failures: Vec<FailedRequest>,
    pub(super) held: Vec<(usize, u64)>,
    pub(super) times: Vec<(usize, u64)>,
    /// In the order in which they began.
    pub(crate) regions: Vec<Region>,
}

impl Details {
    /// Makes room for `events` before the first. What held at the start holds for them too.
    pub(super) fn postpone(&mut self, events: usize) {
        let changes = self.held.iter_mut().skip(1).chain(self.times.iter_mut().skip(1));
        changes.for_each(|(event, _)| *event += events);
        self.failures.iter_mut().for_each(|failure| failure.event += events);
        for Region { events: Range { start, end }, .. } in &mut self.regions {
            (*start, *end) = (*start + events, *end + events);
        }
    }
}
