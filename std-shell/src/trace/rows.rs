//! From lines to rows: finds the header, and reads each cell.

use std::io::Read;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::lines::{LONGEST_LINE, Lines};
use super::{Problem, TraceError};

const COLUMNS: [&str; 3] = ["op", "id", "bytes"];
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const HEADER_WITHIN_LINES: u64 = 100;

pub(super) enum Row {
    Allocate { id: u64, bytes: u64 },
    Free { id: u64, bytes: Option<u64> },
    EndStep,
}

/// Cuts one line into trimmed cells.
struct Cells {
    parser: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Cells {
    fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { parser, text: vec![0; LONGEST_LINE + 2], ends: vec![0; LONGEST_LINE + 2], count: 0 }
    }

    fn split(&mut self, line: &[u8]) -> Result<(), Problem> {
        self.count = 0;
        if line.is_empty() {
            return Ok(());
        }
        self.parser.reset();
        let (_, _, written, ended) = self.parser.read_record(line, &mut self.text, &mut self.ends);
        match self.parser.read_record(b"\n", &mut self.text[written..], &mut self.ends[ended..]) {
            (ReadRecordResult::Record, _, _, last) => self.count = ended + last,
            // A line that held only a byte-order mark.
            _ if written + ended == 0 && !line.contains(&b'"') => {}
            _ => return Err(Problem::OpenQuote),
        }
        Ok(())
    }

    /// A cell past the end of the line is empty.
    fn get(&self, column: usize) -> std::borrow::Cow<'_, str> {
        if column >= self.count {
            return "".into();
        }
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        match String::from_utf8_lossy(&self.text[start..self.ends[column]]) {
            std::borrow::Cow::Borrowed(text) => text.trim().into(),
            garbled => garbled,
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        (0..self.count).filter(move |&column| self.get(column).eq_ignore_ascii_case(name))
    }

    /// Where `op`, `id` and `bytes` are, if this line is a header.
    fn as_header(&self) -> Result<Option<[usize; 3]>, Problem> {
        let [Some(op), Some(id), Some(bytes)] = COLUMNS.map(|name| self.named(name).next()) else {
            return Ok(None);
        };
        match COLUMNS.into_iter().find(|name| self.named(name).count() > 1) {
            Some(name) => Err(Problem::RepeatedColumn(name)),
            None => Ok(Some([op, id, bytes])),
        }
    }
}

pub(super) struct Rows<R> {
    lines: Lines<R>,
    cells: Cells,
    columns: [usize; 3],
    /// The header's width, up to its last named column.
    width: usize,
}

impl<R: Read> Rows<R> {
    /// The separator is the one that makes a line read as the header.
    pub(super) fn after_header(input: R) -> Result<Self, TraceError> {
        let mut lines = Lines::new(input);
        let mut candidates = Vec::from(SEPARATORS.map(Cells::new));
        let mut closest = TraceError::at(1, Problem::NoHeader);
        while let Some((number @ ..=HEADER_WITHIN_LINES, line)) = lines.next_line()? {
            for index in 0..candidates.len() {
                let cells = &mut candidates[index];
                if cells.split(line).is_err() {
                    continue;
                }
                let mut absent =
                    COLUMNS.into_iter().filter(|name| cells.named(name).next().is_none());
                if let (Some(name), None) = (absent.next(), absent.next()) {
                    closest = TraceError::at(number, Problem::MissingColumn(name));
                }
                if let Some(columns) =
                    cells.as_header().map_err(|problem| TraceError::at(number, problem))?
                {
                    let width = (0..cells.count)
                        .rfind(|&column| !cells.get(column).is_empty())
                        .map_or(0, |last| last + 1);
                    return Ok(Self {
                        lines,
                        cells: candidates.swap_remove(index),
                        columns,
                        width,
                    });
                }
            }
        }
        Err(closest)
    }

    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Row)>, TraceError> {
        while let Some((number, line)) = self.lines.next_line()? {
            if line.trim_ascii_start().starts_with(b"#") {
                continue;
            }
            let row = self.cells.split(line).and_then(|()| self.parse());
            if let Some(row) = row.map_err(|problem| TraceError::at(number, problem))? {
                return Ok(Some((number, row)));
            }
        }
        Ok(None)
    }

    /// `None` is a row that says nothing: an empty one, or the header again.
    fn parse(&self) -> Result<Option<Row>, Problem> {
        // An unquoted `4,096` would otherwise read as 4.
        if let Some(extra) = (self.width..self.cells.count)
            .map(|column| self.cells.get(column))
            .find(|cell| !cell.is_empty())
        {
            return Err(Problem::ExtraField(excerpt(&extra)));
        }
        let [op, id, bytes] = self.columns.map(|column| self.cells.get(column));
        Ok(Some(match &*op {
            "a" | "A" => Row::Allocate { id: number("id", &id)?, bytes: number("bytes", &bytes)? },
            "f" | "F" => {
                let bytes = (!bytes.is_empty()).then(|| number("bytes", &bytes)).transpose()?;
                Row::Free { id: number("id", &id)?, bytes }
            }
            "s" | "S" => Row::EndStep,
            "" if id.is_empty() && bytes.is_empty() => return Ok(None),
            _ if self.cells.as_header()? == Some(self.columns) => return Ok(None),
            _ => return Err(Problem::UnknownOp(excerpt(&op))),
        }))
    }
}

/// Digits, or a form in which a spreadsheet or pandas writes them without losing any.
///
/// `4.000` and `4,096` mean different things in different countries, and `1.2E+10` is rounded.
fn number(column: &'static str, text: &str) -> Result<u64, Problem> {
    let whole = [".0", ".00", ",0", ",00"].into_iter().find_map(|zeros| text.strip_suffix(zeros));
    let value = whole.unwrap_or(text).parse().ok().or_else(|| with_every_digit(text));
    value.ok_or_else(|| Problem::BadNumber { column, text: excerpt(text) })
}

/// Reads `4.096E+03`, whose fraction reaches the units.
fn with_every_digit(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (digits, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes().all(|digit| digit == b'0').then(|| [whole, digits].concat().parse().ok())?
}

fn excerpt(text: &str) -> String {
    text.chars().take(40).collect()
}
