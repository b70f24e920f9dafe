//! What is wrong with a line of text.

use std::io;

pub(super) const LONGEST_LINE: usize = 64 * 1024;

/// What is wrong with a line of a text file, whatever its format.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum TextError {
    #[error("cannot read it: {0}")]
    Io(io::Error),
    #[error("the line is longer than {} bytes", LONGEST_LINE)]
    LineTooLong,
    #[error("the file has more than {0} lines")]
    TooManyLines(u64),
    #[error("no header was found; the file should start with `{0}`")]
    NoHeader(String),
    #[error("the header has no column named `{0}`")]
    MissingColumn(&'static str),
    #[error("the header has two columns named `{0}`")]
    RepeatedColumn(&'static str),
    #[error("the header has both `{0}` and `{1}`, which are names of one column")]
    RenamedColumn(&'static str, &'static str),
    #[error("a quote is opened and not closed")]
    OpenQuote,
    #[error("{0:?} is beyond the header's last column; write numbers without separators")]
    ExtraField(String),
    #[error("`{column}` is {text:?}; it must be a whole number from {range}, in plain digits")]
    #[non_exhaustive]
    BadNumber { column: &'static str, text: String, range: &'static str },
}

/// An error and its line, counted from 1. Each format converts it to its own error.
#[derive(Debug)]
pub struct AtLine(pub u64, pub TextError);

/// As much of a cell as a message should quote.
pub fn excerpt(text: &str) -> String {
    text.chars().take(40).collect()
}
