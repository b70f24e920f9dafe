//! The statistics of a trace.

use std::ops::Range;

use super::messages::{
    AllocationRecord, AllocatorMemoryUsed, DeviceStepStats, NodeExecStats, StepStats, signed,
};
use crate::{Op, Trace};

fn unused(trace: &Trace) -> AllocatorMemoryUsed {
    let name = Some(trace.allocator()).filter(|name| !name.is_empty()).unwrap_or("tenure");
    AllocatorMemoryUsed { allocator_name: name.to_owned(), ..AllocatorMemoryUsed::default() }
}

/// Each event's request and record.
fn records(trace: &Trace) -> impl Iterator<Item = (Op, AllocationRecord)> {
    let events = trace.ops().iter().filter_map(|&op| match op {
        Op::Allocate(index) => Some((op, signed(trace.requests()[index].bytes))),
        Op::Free(index) => Some((op, -signed(trace.requests()[index].bytes))),
        Op::EndStep => None,
    });
    (events.enumerate())
        .map(|(event, (op, bytes))| (op, AllocationRecord::new(signed(trace.micros(event)), bytes)))
}

impl AllocatorMemoryUsed {
    fn add(&mut self, record: AllocationRecord) {
        self.total_bytes = self.total_bytes.saturating_add(record.alloc_bytes.max(0));
        self.live_bytes = self.live_bytes.saturating_add(record.alloc_bytes);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.allocation_records.push(record);
    }
}

/// The whole run, in requested bytes. The records add up to the live bytes.
impl From<&Trace> for AllocatorMemoryUsed {
    fn from(trace: &Trace) -> Self {
        let mut used = unused(trace);
        records(trace).for_each(|(_, record)| used.add(record));
        Self { allocator_bytes_in_use: used.live_bytes, ..used }
    }
}

/// A node for each region, or for each step if the trace has no regions. A node counts the blocks
/// that were requested in it and in no region inside it, and their frees until it ends.
impl From<&Trace> for StepStats {
    fn from(trace: &Trace) -> Self {
        let (spans, mut nodes): (Vec<_>, Vec<_>) = nodes_of(trace).into_iter().unzip();
        let mut owners = vec![None; trace.requests().len()];
        let (mut open, mut begun) = (Vec::<usize>::new(), 0);
        // The whole allocator's live bytes before each event, and after the last.
        let mut in_use = vec![0i64];
        for (event, (op, record)) in records(trace).enumerate() {
            while spans.get(begun).is_some_and(|span| span.start <= event) {
                open.push(begun);
                begun += 1;
            }
            while open.pop_if(|node| spans[*node].end <= event).is_some() {}
            in_use.push(in_use[event].saturating_add(record.alloc_bytes));
            let owner = match op {
                Op::Allocate(index) => {
                    owners[index] = open.last().copied();
                    owners[index]
                }
                Op::Free(index) => owners[index].filter(|&node| event < spans[node].end),
                Op::EndStep => None,
            };
            if let Some(node) = owner {
                nodes[node].memory[0].add(record);
            }
        }
        for (node, span) in nodes.iter_mut().zip(spans) {
            node.memory[0].allocator_bytes_in_use = in_use[span.end];
        }
        let device = unused(trace).allocator_name;
        let device = DeviceStepStats { device, node_stats: nodes, ..DeviceStepStats::default() };
        Self { dev_stats: vec![device], ..Self::default() }
    }
}

/// Each node with no records yet, and its events.
fn nodes_of(trace: &Trace) -> Vec<(Range<usize>, NodeExecStats)> {
    let node = |node_name, events: Range<usize>, micros: Option<Range<u64>>| {
        let micros = micros.unwrap_or_else(|| trace.micros(events.start)..trace.micros(events.end));
        let duration = signed(micros.end.saturating_sub(micros.start));
        let node = NodeExecStats {
            node_name,
            all_start_micros: signed(micros.start),
            op_end_rel_micros: duration,
            all_end_rel_micros: duration,
            memory: vec![unused(trace)],
            ..NodeExecStats::default()
        };
        (events, node)
    };
    let details = &trace.details;
    if !details.regions.is_empty() {
        let name = |label: u32| details.names.text(label).to_owned();
        let regions = details.regions.iter();
        return regions
            .map(|it| node(name(it.name), it.events.clone(), it.micros.clone()))
            .collect();
    }
    let steps = trace.ops().split(|op| *op == Op::EndStep).take(trace.steps());
    let spans = steps.scan(0, |end, step| Some(std::mem::replace(end, *end + step.len())..*end));
    let mut spans: Vec<_> = spans.collect();
    // The frees after the last step belong to it.
    spans.last_mut().into_iter().for_each(|last| last.end = trace.ops().len() - trace.steps());
    spans
        .into_iter()
        .zip(1..)
        .map(|(events, number)| node(format!("step {number}"), events, None))
        .collect()
}
