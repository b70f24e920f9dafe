//! The CSV that RMM's `logging_resource_adaptor` writes.

use std::collections::HashMap;
use std::io::Read;

use tenure_text::{Column, Row, Table, excerpt};

use crate::names::Origin;
use crate::timeline::Timeline;
use crate::{Cause, Format, MAX_ROWS, Trace, TraceError};

pub(super) const COLUMNS: [Column; 5] = [
    Column::required(&["Action"]),
    Column::required(&["Pointer"]),
    Column::required(&["Size"]),
    Column::optional(&["Stream"]),
    Column::optional(&["Time"]),
];
const ACTION: usize = 0;
const POINTER: usize = 1;
const SIZE: usize = 2;
const STREAM: usize = 3;
const TIME: usize = 4;

const DAY: u64 = 86_400_000_000;

struct Log {
    timeline: Timeline,
    micros: u64,
    first_stream: Option<String>,
    has_many_streams: bool,
    /// The live empty blocks at each address. They are left out, since they may share it with any.
    empty: HashMap<u64, u64>,
}

pub(super) fn read(input: impl Read) -> Result<Trace, TraceError> {
    let mut table = Table::open(input, &COLUMNS, MAX_ROWS)?.rows_may_start_with_hash();
    let timeline = Timeline::new(Format::Rmm);
    let mut log = Log {
        timeline,
        micros: 0,
        first_stream: None,
        has_many_streams: false,
        empty: HashMap::new(),
    };
    let mut last_line = 1;
    while let Some((line, row)) = table.next_row()? {
        log.add(row).map_err(|cause| TraceError::at(line, cause))?;
        last_line = line;
    }
    if log.has_many_streams {
        log.timeline.note("The log's streams are taken as one, in the order of its rows.".into());
    }
    log.timeline.finish().map_err(|cause| TraceError::at(last_line, cause))
}

impl Log {
    fn add(&mut self, row: &Row) -> Result<(), Cause> {
        // The last line of a program that crashed may have lost digits of its size.
        if let Some(column) = row.stops_short_of(STREAM) {
            return Err(Cause::CutShort(column));
        }
        let stream = row.text(STREAM);
        self.has_many_streams |=
            *self.first_stream.get_or_insert_with(|| (*stream).into()) != stream;
        // Times only label the output, and a spreadsheet mangles them, so an odd one is no error.
        if let Some(of_day) = time_of_day(&row.text(TIME)) {
            // The clock starts again at midnight, and threads may be slightly out of order.
            let days = (self.micros + DAY / 2).saturating_sub(of_day) / DAY;
            self.micros = self.micros.max(days * DAY + of_day);
            self.timeline.time(self.micros);
        }
        let action = row.text(ACTION);
        let is = |name| action.eq_ignore_ascii_case(name);
        if is("allocate failure") {
            self.timeline.refused(row.number(SIZE)?, 0, None);
        } else if is("allocate") || is("free") {
            match (pointer(&row.text(POINTER))?, row.number(SIZE)?) {
                (0, _) => {}
                (address, 0) if is("allocate") => *self.empty.entry(address).or_default() += 1,
                (address, 0) if self.free_empty(address) => {}
                (address, bytes) if is("free") => self.timeline.free(address, bytes),
                (address, bytes) => self.timeline.allocate(address, bytes, Origin::default()),
            }
        } else {
            return Err(Cause::UnknownAction(excerpt(&action)));
        }
        self.timeline.check_length()
    }

    /// Whether there was an empty block to free. A caller may also free any block as 0 bytes.
    fn free_empty(&mut self, address: u64) -> bool {
        let alive = self.empty.get_mut(&address).filter(|alive| **alive > 0);
        alive.map(|alive| *alive -= 1).is_some()
    }
}

fn pointer(text: &str) -> Result<u64, Cause> {
    let address = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => (text == "0" || text.eq_ignore_ascii_case("(nil)")).then_some(0),
    };
    address.ok_or_else(|| Cause::BadPointer(excerpt(text)))
}

/// Reads `14:21:19.998533`. Older versions put a colon before the microseconds.
fn time_of_day(text: &str) -> Option<u64> {
    let mut parts = text.split([':', '.']);
    let mut part = |digits: usize, bound: u64| {
        let text = parts.next().filter(|text| text.len() == digits)?;
        text.parse().ok().filter(|&number: &u64| number < bound)
    };
    Some(((part(2, 24)? * 60 + part(2, 60)?) * 60 + part(2, 60)?) * 1_000_000 + part(6, 1_000_000)?)
}
