//! Numbered lines of bounded length, so that no input can fill memory with one field.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;

use super::error::{AtLine, LONGEST_LINE, TextError};

pub struct Lines<R> {
    text: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: Vec<u8>,
    after_carriage_return: bool,
    number: u64,
    most_lines: u64,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, most_lines: u64) -> Self {
        let text = BufReader::new(DecodeReaderBytes::new(input));
        Self { text, line: Vec::new(), after_carriage_return: false, number: 0, most_lines }
    }

    /// The next line and its number. It may have ended in LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<(u64, &[u8])>, AtLine> {
        self.line.clear();
        let number = self.number + 1;
        let refuse = |problem| AtLine(number, problem);
        loop {
            let bytes = self.text.fill_buf().map_err(|error| refuse(TextError::Io(error)))?;
            if std::mem::take(&mut self.after_carriage_return) && bytes.starts_with(b"\n") {
                self.text.consume(1);
                continue;
            }
            if bytes.is_empty() && self.line.is_empty() {
                return Ok(None);
            }
            let end = bytes.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            self.after_carriage_return = end.is_some_and(|end| bytes[end] == b'\r');
            let (is_whole, used) =
                (end.is_some() || bytes.is_empty(), end.map_or(bytes.len(), |end| end + 1));
            self.text.consume(used);
            if self.line.len() > LONGEST_LINE {
                return Err(refuse(TextError::LineTooLong));
            }
            if is_whole {
                self.number = number;
                return if number > self.most_lines {
                    Err(refuse(TextError::TooManyLines(self.most_lines)))
                } else {
                    Ok(Some((number, &self.line)))
                };
            }
        }
    }
}
