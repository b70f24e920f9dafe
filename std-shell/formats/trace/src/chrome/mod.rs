//! The Chrome trace that `torch.profiler` exports.
//!
//! With `profile_memory=True` it has an event named `[memory]` for each request and free, and the
//! operators around those become their labels.

mod events;
mod json;
mod origins;

use std::collections::BTreeMap;
use std::io::Read;

use crate::timeline::Timeline;
use crate::{Cause, Format, Trace, TraceError};
use events::{Device, Events, Memory};

/// Whose memory to read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    /// The busiest GPU, or the CPU if there is none.
    Busiest,
    Gpu(usize),
    Cpu,
}

pub(super) fn read(input: impl Read, wanted: Wanted) -> Result<Trace, TraceError> {
    let mut events = Events::default();
    json::read(input, |event| events.add(event))?;
    trace_of(events, wanted).map_err(|cause| TraceError::at(1, cause))
}

fn choose(memory: &[Memory], wanted: Wanted, timeline: &mut Timeline) -> Result<Device, Cause> {
    let mut counts: BTreeMap<Device, usize> = BTreeMap::new();
    memory.iter().for_each(|event| *counts.entry(event.device).or_default() += 1);
    let suits = |device: &Device| match wanted {
        Wanted::Busiest => true,
        Wanted::Gpu(number) => device.gpu() == Some(number),
        Wanted::Cpu => device.gpu().is_none(),
    };
    let suitable = counts.iter().rev().filter(|(device, _)| suits(device));
    let Some((&device, _)) =
        suitable.max_by_key(|(device, count)| (device.gpu().is_some(), **count))
    else {
        let used = counts.keys().filter_map(|device| device.gpu()).take(64).collect();
        return Err(match wanted {
            Wanted::Gpu(device) if !memory.is_empty() => Cause::NoSuchDevice { device, used },
            Wanted::Cpu if !memory.is_empty() => Cause::HasNoCpu,
            _ => Cause::NoMemoryEvents,
        });
    };
    if wanted == Wanted::Busiest && counts.len() > 1 {
        let all: Vec<_> = counts.keys().take(64).map(Device::to_string).collect();
        timeline.note(format!("Of the devices {}, this is {device}.", all.join(", ")));
    }
    timeline.name(&device.to_string());
    Ok(device)
}

fn trace_of(events: Events, wanted: Wanted) -> Result<Trace, Cause> {
    let Events { mut memory, spans, names, marks, .. } = events;
    let mut timeline = Timeline::new(Format::Profiler);
    let device = choose(&memory, wanted, &mut timeline)?;
    memory.retain(|event| event.device == device);
    memory.sort_by_key(|event| event.nanos);
    let origins = origins::of(&memory, spans, &names.names, &mut timeline.names);

    let mut steps = marks.steps();
    let tells_held = memory.iter().any(|event| event.reserved > 0);
    for (event, origin) in memory.iter().zip(origins) {
        steps.reach(event.nanos, &mut timeline);
        timeline.time(event.nanos.max(0) as u64 / 1000);
        if tells_held {
            timeline.held(event.reserved);
        }
        match (event.address, event.bytes) {
            (None, bytes) => timeline.refused(bytes.unsigned_abs(), origin.label, None),
            (Some(address), bytes @ 1..) => timeline.allocate(address, bytes as u64, origin),
            (Some(address), bytes @ ..0) => timeline.free(address, bytes.unsigned_abs()),
            (Some(_), 0) => {}
        }
        timeline.check_length()?;
    }
    steps.finish(&mut timeline);
    // Each event has the total after it, which on a GPU counts what was there before the profiler.
    if let Some(first) = memory.first() {
        let change = if first.address.is_some() { first.bytes } else { 0 };
        timeline.began_with(first.allocated.saturating_sub_signed(change));
    }
    timeline.finish()
}
