//! A trace in memory.

use std::iter::successors;

use crate::details::{Details, FailedRequest, Format, NO_ADDRESS};

/// One row of a trace. A number is an index into [`Trace::requests`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// The request is made.
    Allocate(usize),
    /// Its block is freed.
    Free(usize),
    /// A step ends.
    EndStep,
}

/// One block of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// What the file calls it.
    pub id: u64,
    /// The bytes asked for.
    pub bytes: u64,
    /// Whether it is still alive when the step that made it ends.
    pub outlives_step: bool,
}

/// A checked trace: every free names a live block, and no id is used twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub(super) ops: Vec<Op>,
    pub(super) requests: Vec<Request>,
    pub(super) steps: usize,
    pub(super) peak_live_bytes: u64,
    pub(crate) details: Details,
}

impl Trace {
    /// Makes `ops` the trace's, and works out the steps and which blocks outlive theirs. Rows after
    /// the last end of a step are one more step if they allocate.
    pub(super) fn set_ops(&mut self, mut ops: Vec<Op>) {
        let last = ops.iter().rfind(|op| !matches!(op, Op::Free(_)));
        if matches!(last, Some(Op::Allocate(_))) {
            ops.push(Op::EndStep);
        }
        let (mut made, mut made_before_step) = (0, 0);
        self.steps = 0;
        for &op in &ops {
            match op {
                Op::Allocate(index) => {
                    (self.requests[index].outlives_step, made) = (true, index + 1)
                }
                Op::Free(index) => self.requests[index].outlives_step = index < made_before_step,
                Op::EndStep => (self.steps, made_before_step) = (self.steps + 1, made),
            }
        }
        self.ops = ops;
    }

    /// The rows in order. Every step ends with [`Op::EndStep`], and only frees follow the last.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// The blocks, in the order of their requests.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    /// The requests whose blocks are still alive at the end.
    pub fn never_freed(&self) -> impl Iterator<Item = usize> {
        let mut alive = vec![true; self.requests.len()];
        for op in &self.ops {
            if let Op::Free(index) = *op {
                alive[index] = false;
            }
        }
        (0..alive.len()).filter(move |&index| alive[index])
    }

    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The most requested bytes alive at once.
    pub fn peak_live_bytes(&self) -> u64 {
        self.peak_live_bytes
    }
}

/// An *event* is a request or a free. They are counted from 0, leaving out the ends of steps.
impl Trace {
    /// What it was read from.
    pub fn format(&self) -> Format {
        self.details.format
    }

    /// The name of the allocator or device, or an empty one.
    pub fn allocator(&self) -> &str {
        &self.details.allocator
    }

    /// Sentences on what the reader had to choose, work out or leave out.
    pub fn notes(&self) -> &[String] {
        &self.details.notes
    }

    /// Where a request's block was, if the log says.
    pub fn address(&self, request: usize) -> Option<u64> {
        self.details.addresses.get(request).copied().filter(|&address| address != NO_ADDRESS)
    }

    /// A request's regions and label, or the line of code or operator that made it.
    /// Empty if the log has none.
    pub fn label(&self, request: usize) -> &str {
        self.details.origins.get(request).map_or("", |origin| self.details.names.text(origin.label))
    }

    /// The calls or operators that led to a request, innermost first. Empty if the log has none.
    pub fn stack(&self, request: usize) -> impl Iterator<Item = &str> {
        let names = &self.details.names;
        let innermost = self.details.origins.get(request).and_then(|it| names.frame(it.stack));
        successors(innermost, |frame| names.frame(frame.caller)).map(|frame| names.text(frame.name))
    }

    /// The requests that the allocator could not serve, in order.
    pub fn failed_requests(&self) -> &[FailedRequest] {
        &self.details.failures
    }

    /// The sizes and steps up to a failed request, and then that request as if it had been served.
    /// `None` if the live bytes would then pass 2^64.
    pub fn up_to(&self, failure: &FailedRequest) -> Option<Self> {
        let (mut trace, mut ops, mut live, mut events) = (Self::default(), Vec::new(), 0, 0);
        for &op in &self.ops {
            match op {
                Op::EndStep => {}
                _ if events == failure.event => break,
                Op::Allocate(index) => {
                    trace.requests.push(Request { id: index as u64, ..self.requests[index] });
                    live += self.requests[index].bytes;
                }
                Op::Free(index) => live -= self.requests[index].bytes,
            }
            events += usize::from(op != Op::EndStep);
            trace.peak_live_bytes = trace.peak_live_bytes.max(live);
            ops.push(op);
        }
        trace.peak_live_bytes = trace.peak_live_bytes.max(live.checked_add(failure.bytes)?);
        let index = trace.requests.len();
        trace.requests.push(Request {
            id: index as u64,
            bytes: failure.bytes,
            outlives_step: true,
        });
        ops.push(Op::Allocate(index));
        trace.set_ops(ops);
        Some(trace)
    }

    /// The bytes that the allocator held, each from an event on. Empty if the log does not say.
    /// An event has several entries where more was held just before it.
    pub fn held(&self) -> &[(usize, u64)] {
        &self.details.held
    }

    /// The clock at an event. Without a clock it is the event's number, which keeps their order.
    pub(crate) fn micros(&self, event: usize) -> u64 {
        let times = &self.details.times;
        let passed = times.partition_point(|&(from, _)| from <= event);
        times.get(passed.saturating_sub(1)).map_or(event as u64, |&(_, micros)| micros)
    }
}
