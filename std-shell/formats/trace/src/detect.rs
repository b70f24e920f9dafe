//! Tells the formats apart by their first bytes.

use std::io::{self, Read};

use chrome::Wanted;
use encoding_rs_io::DecodeReaderBytes;
use tenure_core::stats::Records;
use tenure_text::{AtLine, Column, Table, TextError, unpacked};

use crate::{Cause, MAX_BYTES, Trace, TraceError, chrome, csv, rmm, snapshot};

/// Enough to hold a header and what may stand above it.
const START: u64 = 1 << 20;

impl Trace {
    /// Reads a trace in any [`Format`](super::Format) but TensorFlow's, plain or gzipped, and text
    /// also as a spreadsheet or Windows saves it. Of several GPUs it takes the busiest.
    /// [`notes`](Self::notes) says what it had to work out.
    ///
    /// # Errors
    /// The input cannot be read, is in no such format, contradicts itself or passes a limit.
    pub fn read(input: impl Read) -> Result<Self, TraceError> {
        read(input, Wanted::Busiest)
    }

    /// Reads one GPU of a PyTorch snapshot or profiler trace.
    ///
    /// # Errors
    /// As for [`read`](Self::read), or the input has no such device.
    pub fn read_device(input: impl Read, device: usize) -> Result<Self, TraceError> {
        read(input, Wanted::Gpu(device))
    }

    /// Reads the CPU's memory from a profiler trace that may have a GPU's too.
    ///
    /// # Errors
    /// As for [`read`](Self::read), or the input is not a profiler trace with the CPU's memory.
    pub fn read_cpu(input: impl Read) -> Result<Self, TraceError> {
        read(input, Wanted::Cpu)
    }
}

fn unreadable(error: io::Error) -> TraceError {
    TraceError::at(1, TextError::Io(error).into())
}

fn read(input: impl Read, wanted: Wanted) -> Result<Trace, TraceError> {
    let (mut input, mut start) = (unpacked(input).map_err(unreadable)?, Vec::new());
    input.by_ref().take(START).read_to_end(&mut start).map_err(unreadable)?;
    let refuse = |cause| Err(TraceError::at_byte(0, cause));
    let mentions = |word: &[u8]| start.windows(word.len()).any(|it| it == word);
    let names_a_snapshot = || mentions(b"device_traces") || mentions(b"segment_type");
    if opens_json(&start) && !names_a_snapshot() {
        return chrome::read(start.as_slice().chain(input), wanted);
    }
    let device = match wanted {
        Wanted::Busiest => None,
        Wanted::Gpu(number) => Some(number),
        Wanted::Cpu => return refuse(Cause::HasNoCpu),
    };
    if start.first() == Some(&0x80) {
        return snapshot::read(&whole(start, input)?, device);
    }
    if device.is_some() {
        return refuse(Cause::HasNoDevices);
    }
    if Records::is_dump(&start) {
        let dump = whole(start, input)?;
        let records = Records::from_dump(&dump)
            .map_err(|error| TraceError::at_byte(error.byte, Cause::Dump(error.cause)))?;
        return Trace::from_records(records);
    }
    if start.starts_with(b"\x1f\x8b") || start.starts_with(b"PK\x03\x04") {
        return refuse(Cause::Compressed);
    }
    let text = start.as_slice().chain(input);
    if has_header(&start, &csv::COLUMNS) {
        csv::read(text)
    } else if has_header(&start, &rmm::COLUMNS) {
        rmm::read(text)
    } else if names_a_snapshot() {
        refuse(Cause::SnapshotForm)
    } else {
        csv::read(text)
    }
}

/// Whether it starts with an object, or a list of them. A title such as `[run 3]` does not.
fn opens_json(start: &[u8]) -> bool {
    let mut text = Vec::new();
    let _ = DecodeReaderBytes::new(start).take(4096).read_to_end(&mut text);
    let mut marks = text.iter().filter(|byte| byte.is_ascii_graphic());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']'))
    )
}

/// A header with a fault counts, so that its own reader names the fault.
fn has_header(start: &[u8], columns: &'static [Column]) -> bool {
    !matches!(Table::open(start, columns, u64::MAX), Err(AtLine(_, TextError::NoHeader(_))))
}

fn whole(mut bytes: Vec<u8>, rest: impl Read) -> Result<Vec<u8>, TraceError> {
    rest.take(MAX_BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    match bytes.len() as u64 > MAX_BYTES {
        true => Err(TraceError::at_byte(MAX_BYTES, Cause::TooLarge)),
        false => Ok(bytes),
    }
}
