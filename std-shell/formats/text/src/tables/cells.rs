//! From a row to its cells, and from a cell to its number.

use std::borrow::Cow;
use std::str::FromStr;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::error::{LONGEST_LINE, TextError};

/// Cuts one row into trimmed cells.
pub(super) struct Cells {
    parser: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    written: usize,
    /// The bytes of the row so far.
    taken: usize,
    pub(super) count: usize,
}

impl Cells {
    pub(super) fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { parser, text: Vec::new(), ends: Vec::new(), written: 0, taken: 0, count: 0 }
    }

    /// Begins a row. After `OpenQuote` it can go on with [`Self::resume`].
    pub(super) fn split(&mut self, line: &[u8]) -> Result<(), TextError> {
        (self.written, self.taken, self.count) = (0, 0, 0);
        if line.is_empty() {
            return Ok(());
        }
        self.parser.reset();
        match self.resume(line) {
            // A line that held only a byte-order mark.
            Err(_) if self.written + self.count == 0 && !line.contains(&b'"') => Ok(()),
            result => result,
        }
    }

    /// Takes the next line of a quoted cell.
    pub(super) fn resume(&mut self, line: &[u8]) -> Result<(), TextError> {
        self.taken += line.len() + 1;
        let room = self.text.len().max(self.taken + 1);
        self.text.resize(room, 0);
        self.ends.resize(room, 0);
        // Empty input would tell the parser that the file has ended.
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (text, ends) = (&mut self.text[self.written..], &mut self.ends[self.count..]);
            let (result, _, written, ended) = self.parser.read_record(input, text, ends);
            self.written += written;
            self.count += ended;
            if result == ReadRecordResult::Record {
                return Ok(());
            }
        }
        Err(TextError::OpenQuote)
    }

    /// Whether the row is still within the length of a line.
    pub(super) fn may_resume(&self) -> bool {
        self.taken <= LONGEST_LINE
    }

    /// A cell past the end of the line is empty.
    pub(super) fn get(&self, column: usize) -> Cow<'_, str> {
        if column >= self.count {
            return "".into();
        }
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        match String::from_utf8_lossy(&self.text[start..self.ends[column]]) {
            Cow::Borrowed(text) => text.trim().into(),
            garbled => garbled,
        }
    }
}

/// A type that a cell can be read as.
pub trait Whole: FromStr {
    const RANGE: &str;
}

impl Whole for u64 {
    const RANGE: &str = "0 to 2^64 - 1";
}

impl Whole for i64 {
    const RANGE: &str = "-2^63 to 2^63 - 1";
}

/// Digits, or a form in which a spreadsheet or pandas writes them without losing any.
///
/// `4.000` and `4,096` mean different things in different countries, and `1.2E+10` is rounded.
pub fn whole_number<T: FromStr>(text: &str) -> Option<T> {
    let whole = [".0", ".00", ",0", ",00"].into_iter().find_map(|zeros| text.strip_suffix(zeros));
    whole.unwrap_or(text).parse().ok().or_else(|| with_every_digit(text))
}

/// Reads `4.096E+03`, whose fraction reaches the units.
fn with_every_digit<T: FromStr>(text: &str) -> Option<T> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (digits, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes().all(|digit| digit == b'0').then(|| [whole, digits].concat().parse().ok())?
}
