//! Why a trace was refused.

use std::io;

/// A problem with a trace, and its line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
#[non_exhaustive]
pub struct TraceError {
    /// The line, counted from 1.
    pub line: u64,
    /// What is wrong there.
    pub problem: Problem,
}

impl TraceError {
    pub(super) fn at(line: u64, problem: Problem) -> Self {
        Self { line, problem }
    }
}

/// What is wrong with a line of a trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Problem {
    #[error("cannot read it: {0}")]
    Io(io::Error),
    #[error("no header was found; a trace starts with `op,id,bytes`")]
    NoHeader,
    #[error("the header has no column named `{0}`")]
    MissingColumn(&'static str),
    #[error("the header has two columns named `{0}`")]
    RepeatedColumn(&'static str),
    #[error("the line is longer than {} bytes", super::lines::LONGEST_LINE)]
    LineTooLong,
    #[error("a quote is opened and not closed")]
    OpenQuote,
    #[error("the trace has more than {} rows", super::MOST_ROWS)]
    TooManyRows,
    #[error("{0:?} is beyond the header's last column; write numbers without separators")]
    ExtraField(String),
    #[error("the operation is {0:?}; it must be a, f or s")]
    UnknownOp(String),
    #[error(
        "`{column}` is {text:?}; it must be a whole number from 0 to 2^64 - 1, in plain digits"
    )]
    #[non_exhaustive]
    BadNumber { column: &'static str, text: String },
    #[error("block {id} was already allocated on line {first_line}; an id cannot be used again")]
    #[non_exhaustive]
    ReusedId { id: u64, first_line: u64 },
    #[error("block {id} is freed, but was never allocated")]
    #[non_exhaustive]
    UnknownId { id: u64 },
    #[error("block {id} was already freed on line {first_line}")]
    #[non_exhaustive]
    DoubleFree { id: u64, first_line: u64 },
    #[error("block {id} is freed as {freed} bytes, but was allocated as {allocated}")]
    #[non_exhaustive]
    WrongSize { id: u64, freed: u64, allocated: u64 },
    #[error("the live blocks add up to more than 2^64 bytes")]
    TooManyBytes,
}
