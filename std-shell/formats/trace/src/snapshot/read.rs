//! From a snapshot's lists and dicts to a trace.

use std::collections::BTreeMap;

use super::dict::{Dict, Result};
use super::frames::Origins;
use super::pickle::{Pickle, Value};
use super::write::END_OF_STEP;
use crate::marks::{Marks, Steps};
use crate::timeline::Timeline;
use crate::{Cause, Format, MAX_ROWS, Trace, TraceError};

/// What a snapshot has on one device.
#[derive(Default)]
struct Device<'p> {
    entries: &'p [Value],
    segments: Vec<Dict<'p>>,
}

pub(crate) fn read(bytes: &[u8], device: Option<usize>) -> Result<Trace> {
    let (pickle, root) = Pickle::read(bytes)?;
    let refuse = |cause| TraceError::at_byte(0, cause);
    let not_one = || refuse(Cause::Snapshot("it has no `segments` or `device_traces`".into()));
    let (Value::Dict(index) | Value::List(index)) = root else { return Err(not_one()) };
    let top = Dict { pickle: &pickle, index };
    let (segments, traces) = match root {
        // What `torch.cuda.memory_snapshot()` returns.
        Value::List(_) => (pickle.items(index), &[][..]),
        _ if top.get("segments").or(top.get("device_traces")).is_none() => return Err(not_one()),
        _ => (top.list("segments")?, top.list("device_traces")?),
    };

    let mut devices: BTreeMap<usize, Device> = BTreeMap::new();
    for (number, &trace) in traces.iter().enumerate() {
        if let entries @ [_, ..] = top.as_list("device_traces", trace)? {
            devices.entry(number).or_default().entries = entries;
        }
    }
    for segment in top.dicts("segments", segments)? {
        let number = segment.optional_number("device")?.unwrap_or(0) as usize;
        devices.entry(number).or_default().segments.push(segment);
    }
    let busiest = devices.iter().rev().max_by_key(|(_, on)| (on.entries.len(), on.segments.len()));
    let number = device.or(busiest.map(|(&number, _)| number)).unwrap_or(0);
    let used: Vec<usize> = devices.keys().copied().take(64).collect();
    if device.is_some() && !devices.contains_key(&number) {
        return Err(refuse(Cause::NoSuchDevice { device: number, used }));
    }

    let mut reader =
        Reader { timeline: Timeline::new(Format::PyTorch), origins: Origins::default() };
    reader.timeline.name(&format!("cuda:{number}"));
    if device.is_none() && used.len() > 1 {
        reader.timeline.note(format!("Of the devices {used:?}, this is the busiest: {number}."));
    }
    let Device { entries, segments } = devices.remove(&number).unwrap_or_default();
    // A request has one entry, and a free two.
    if entries.len() as u64 > 2 * MAX_ROWS {
        return Err(refuse(Cause::TooManyEvents));
    }
    if entries.is_empty() {
        let note = "The snapshot has no history: call torch.cuda.memory._record_memory_history().";
        reader.timeline.note(note.into());
    }
    let mut marks = Marks::default();
    if matches!(root, Value::Dict(_)) {
        marks = annotations(top, number)?;
        note_pinned_memory(top, &mut reader.timeline)?;
    }
    reader.replay(&top.dicts("device_traces", entries)?, &segments, marks.steps())?;
    reader.add_survivors(&segments, bytes.len())?;
    reader.timeline.finish().map_err(refuse)
}

/// What `record_function` marked. Each entry names the device that was current on its thread, which
/// for a program that never sets one is not where its tensors are.
fn annotations(top: Dict, device: usize) -> Result<Marks> {
    const KEY: &str = "external_annotations";
    let mut entries = top.dicts(KEY, top.list(KEY)?)?;
    let is_here =
        |it: &Dict| matches!(it.get("device"), Some(Value::Integer(on)) if on == device as i64);
    if entries.iter().any(is_here) {
        entries.retain(is_here);
    }
    let mut marks = Marks::default();
    for entry in entries {
        match (entry.bytes("stage"), entry.get("time_us")) {
            (Some(b"START"), Some(Value::Integer(time))) => marks.start(&entry.text("name"), time),
            (Some(b"END"), Some(Value::Integer(time))) => marks.end(&entry.text("name"), time),
            _ => {}
        }
    }
    Ok(marks)
}

fn note_pinned_memory(top: Dict, timeline: &mut Timeline) -> Result<()> {
    const KEY: &str = "host_segments";
    let segments = top.dicts(KEY, top.list(KEY)?)?;
    if segments.is_empty() && top.list("host_traces")?.is_empty() {
        return Ok(());
    }
    let mut bytes = 0u64;
    for segment in segments {
        let size = segment.optional_number("total_size")?.or(segment.optional_number("size")?);
        bytes = bytes.saturating_add(size.unwrap_or(0));
    }
    timeline.note(format!(
        "The snapshot also holds page-locked (pinned) host memory, which is left out: {bytes} bytes at its end."
    ));
    Ok(())
}

struct Reader {
    timeline: Timeline,
    origins: Origins,
}

/// How an entry changes the bytes that the allocator holds.
fn growth(entry: Dict) -> Result<i128> {
    Ok(match entry.word("action")? {
        b"segment_alloc" | b"segment_map" => entry.number("size")?.into(),
        b"segment_free" | b"segment_unmap" => -i128::from(entry.number("size")?),
        _ => 0,
    })
}

impl Reader {
    fn replay(&mut self, entries: &[Dict], segments: &[Dict], mut steps: Steps) -> Result<()> {
        // The segments are the state at the end, so the start is found by going back.
        let sizes = segments.iter().map(|segment| segment.number("total_size").map(i128::from));
        let growths: Vec<i128> = entries.iter().map(|&it| growth(it)).collect::<Result<_>>()?;
        // Even without them, what the log gives back must have been held.
        let (total, lowest) = growths
            .iter()
            .fold((0, 0), |(sum, lowest), growth| (sum + growth, lowest.min(sum + growth)));
        let mut held = (sizes.sum::<Result<i128>>()? - total).max(-lowest);
        let tells_held = !segments.is_empty() || growths.iter().any(|&growth| growth != 0);
        let mut tell_held = |timeline: &mut Timeline, growth: i128| {
            held += growth;
            if tells_held {
                timeline.held(held.clamp(0, u64::MAX.into()) as u64);
            }
        };
        tell_held(&mut self.timeline, 0);
        // A block can be reused only once its free has completed.
        let completes = entries.iter().any(|it| it.bytes("action") == Some(b"free_completed"));
        let free: &[u8] = if completes { b"free_completed" } else { b"free_requested" };

        for (&entry, growth) in entries.iter().zip(growths) {
            if let Some(Value::Integer(micros @ 0..)) = entry.get("time_us") {
                steps.reach(micros, &mut self.timeline);
                self.timeline.time(micros as u64);
            }
            match entry.word("action")? {
                b"alloc" => {
                    let origin = self.origins.of(entry, &mut self.timeline.names)?;
                    self.timeline.allocate(entry.number("addr")?, entry.number("size")?, origin);
                }
                action if action == free || action == b"free" => {
                    self.timeline.free(entry.number("addr")?, entry.number("size")?);
                }
                b"oom" => {
                    let label = self.origins.of(entry, &mut self.timeline.names)?.label;
                    let free = entry.optional_number("device_free")?;
                    self.timeline.refused(entry.number("size")?, label, free);
                }
                b"snapshot" if entry.text("user_metadata") == END_OF_STEP => {
                    self.timeline.end_step()
                }
                _ => tell_held(&mut self.timeline, growth),
            }
            self.timeline.check_length().map_err(|cause| entry.refuse(cause))?;
        }
        // Without a clock, the annotations cannot be placed among the entries.
        if entries.iter().any(|entry| entry.get("time_us").is_some()) {
            steps.finish(&mut self.timeline);
        }
        Ok(())
    }

    /// Adds the blocks that are alive at the end, and that no entry made.
    fn add_survivors(&mut self, segments: &[Dict], mut most_blocks: usize) -> Result<()> {
        for &segment in segments {
            let blocks = segment.list("blocks")?;
            most_blocks = (most_blocks.checked_sub(blocks.len()))
                .ok_or_else(|| segment.wrong("segments share their blocks".into()))?;
            let mut address = segment.number("address")?;
            for block in segment.dicts("blocks", blocks)? {
                let size = block.number("size")?;
                if block.word("state")?.starts_with(b"active") {
                    let bytes = block.optional_number("requested_size")?.unwrap_or(size);
                    let origin = self.origins.of(block, &mut self.timeline.names)?;
                    let start = block.optional_number("address")?.unwrap_or(address);
                    self.timeline.was_alive(start, bytes, origin);
                    self.timeline.check_length().map_err(|cause| block.refuse(cause))?;
                }
                address = address.saturating_add(size);
            }
        }
        Ok(())
    }
}
