//! From lines to their fields, and from a field to its number.

use std::io::Read;

use tenure_text::{AtLine, Lines, excerpt, whole_number};

use crate::Cause;

/// The lines after the banner that hold anything but a comment.
pub(super) struct Records<R> {
    lines: Lines<R>,
    /// The last line that was read.
    pub(super) line: u64,
}

impl<R: Read> Records<R> {
    pub(super) fn new(lines: Lines<R>, line: u64) -> Self {
        Self { lines, line }
    }

    /// What `parse` makes of the next record, which must have `count` fields, of three at most.
    pub(super) fn next<T>(
        &mut self,
        (count, expected): (usize, &'static str),
        parse: impl FnOnce([&str; 3]) -> Result<T, Cause>,
    ) -> Result<Option<T>, Cause> {
        loop {
            let line = match self.lines.next_line() {
                Ok(Some((number, line))) => {
                    self.line = number;
                    line
                }
                Ok(None) => return Ok(None),
                Err(AtLine(number, error)) => {
                    self.line = number;
                    return Err(error.into());
                }
            };
            let text =
                String::from_utf8_lossy(line.split(|&byte| byte == b'%').next().unwrap_or(line));
            let mut words = text.split_whitespace();
            let fields = [(); 3].map(|()| words.next().unwrap_or(""));
            match fields.iter().filter(|field| !field.is_empty()).count() + words.count() {
                0 => {}
                found if found == count => return parse(fields).map(Some),
                _ => return Err(Cause::WrongFields { expected, text: excerpt(&text) }),
            }
        }
    }
}

pub(super) fn count(text: &str) -> Result<u64, Cause> {
    let expected = "a whole number in plain digits";
    text.parse()
        .ok()
        .or_else(|| whole_number(text))
        .ok_or_else(|| Cause::BadNumber { text: excerpt(text), expected })
}

/// Fortran writes a double's exponent with a `D`.
pub(super) fn value(text: &str) -> Result<f64, Cause> {
    let expected = match text.parse::<f64>().or_else(|_| text.replace(['D', 'd'], "e").parse()) {
        Ok(value) if value.is_finite() || !text.contains(|c: char| c.is_ascii_digit()) => {
            return Ok(value);
        }
        Ok(_) => "within the range of f64",
        Err(_) => "a number such as -1234.5 or 1e-3, with a decimal point and no separators",
    };
    Err(Cause::BadNumber { text: excerpt(text), expected })
}
