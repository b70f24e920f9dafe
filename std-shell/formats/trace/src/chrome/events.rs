//! What is kept of the events: memory, operators and the marks of steps.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use super::json::{Event, Scalar};
use crate::marks::{Marks, is_profiler_step};
use crate::names::{Interner, Label};
use crate::{Cause, MAX_ROWS};

/// By the numbers of `c10::DeviceType`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Device {
    kind: u8,
    index: u16,
}

const CPU: u8 = 0;
const CUDA: u8 = 1;

impl Device {
    pub(super) fn gpu(self) -> Option<usize> {
        if self.kind == CPU { None } else { Some(self.index.into()) }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            CPU => f.write_str("cpu"),
            CUDA => write!(f, "cuda:{}", self.index),
            _ => write!(f, "device {}", self.index),
        }
    }
}

/// A request, a free or a failed request.
pub(super) struct Memory {
    pub(super) nanos: i64,
    pub(super) thread: u64,
    pub(super) device: Device,
    /// `None` if it failed.
    pub(super) address: Option<u64>,
    /// Negative for a free.
    pub(super) bytes: i64,
    pub(super) allocated: u64,
    pub(super) reserved: u64,
}

/// A run of an operator, an annotated region or a function of Python.
pub(super) struct Span {
    pub(super) nanos: RangeInclusive<i64>,
    pub(super) thread: u64,
    pub(super) name: Label,
}

#[derive(Default)]
pub(super) struct Events {
    pub(super) memory: Vec<Memory>,
    pub(super) spans: Vec<Span>,
    /// Of the spans, most of which never make a request.
    pub(super) names: Interner,
    pub(super) marks: Marks,
    kept: u64,
}

impl Events {
    pub(super) fn add(&mut self, event: Event) -> Result<(), Cause> {
        // The last three are what versions before 1.13 wrote.
        const SPANS: [&str; 6] =
            ["cpu_op", "user_annotation", "python_function", "Operator", "operator", "python_op"];
        match event.name.0.as_str() {
            "[memory]" => self.memory.push(memory(&event, true)?),
            "[OutOfMemory]" => self.memory.push(memory(&event, false)?),
            name if event.ph.0 == "X" && SPANS.contains(&event.cat.0.as_str()) => {
                let start = nanos(&event.ts, "ts")?;
                let end = start.saturating_add(nanos(&event.dur, "dur")?);
                self.marks.start(name, start);
                self.marks.end(name, end);
                if !is_profiler_step(name) {
                    let name = self.names.label(without_address(name));
                    self.spans.push(Span { nanos: start..=end, thread: thread(&event), name });
                }
            }
            _ => return Ok(()),
        }
        self.kept += 1;
        if self.kept > MAX_ROWS { Err(Cause::TooManyEvents) } else { Ok(()) }
    }
}

/// `<built-in method to of Tensor object at 0x7f00>` would be a new name at each call.
fn without_address(name: &str) -> &str {
    match name.strip_prefix("<built-in ").and_then(|rest| rest.split_once(" object at 0x")) {
        Some((method, _)) => method,
        None => name,
    }
}

fn thread(event: &Event) -> u64 {
    let mut hasher = DefaultHasher::new();
    for id in [&event.pid, &event.tid].into_iter().flatten() {
        match (whole(id), id) {
            (None, Scalar::Text(text)) => text.hash(&mut hasher),
            (number, _) => number.hash(&mut hasher),
        }
    }
    hasher.finish()
}

fn whole(value: &Scalar) -> Option<i128> {
    match value {
        Scalar::Whole(number) => Some(*number),
        Scalar::Real(number) if number.fract() == 0.0 => Some(*number as i128),
        Scalar::Real(_) => None,
        Scalar::Text(text) => text.parse().ok(),
    }
}

fn lacks(key: &str) -> Cause {
    Cause::Profiler(format!("an event's `{key}` is missing or out of range"))
}

fn number<T: TryFrom<i128>>(value: &Option<Scalar>, key: &str) -> Result<T, Cause> {
    value.as_ref().and_then(whole).and_then(|it| it.try_into().ok()).ok_or_else(|| lacks(key))
}

/// The file has microseconds.
fn nanos(value: &Option<Scalar>, key: &str) -> Result<i64, Cause> {
    match value {
        // In two parts, since the product would have more digits than a double.
        Some(Scalar::Real(micros)) => Ok((*micros as i64)
            .saturating_mul(1000)
            .saturating_add((micros.fract() * 1000.0).round() as i64)),
        Some(Scalar::Text(text)) if text.contains('.') => {
            nanos(&text.parse().ok().map(Scalar::Real), key)
        }
        _ => Ok(number::<i64>(value, key)?.saturating_mul(1000)),
    }
}

fn memory(event: &Event, was_served: bool) -> Result<Memory, Cause> {
    let arguments = event.args.as_ref().ok_or_else(|| lacks("args"))?;
    let kind = number(&arguments.device_type, "Device Type")?;
    let index =
        if kind == CPU { 0 } else { number(&arguments.device_id, "Device Id").unwrap_or(0) };
    let mut address = None;
    if was_served {
        // The profiler writes it as a signed number.
        address = Some(number::<i128>(&arguments.address, "Addr")? as u64);
    }
    Ok(Memory {
        nanos: nanos(&event.ts, "ts")?,
        thread: thread(event),
        device: Device { kind, index },
        address,
        bytes: number(&arguments.bytes, "Bytes")?,
        allocated: number(&arguments.allocated, "Total Allocated").unwrap_or(0),
        reserved: number(&arguments.reserved, "Total Reserved").unwrap_or(0),
    })
}
