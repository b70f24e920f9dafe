//! Why a trace was refused.

use tenure_text::{AtLine, TextError};

/// What is wrong with a trace, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", byte.map_or(format!("line {line}"), |byte| format!("byte {byte}")))]
#[non_exhaustive]
pub struct TraceError {
    /// The line, counted from 1. A file that is not text is all line 1.
    pub line: u64,
    /// In a file that is not text, the byte, counted from 0.
    pub byte: Option<u64>,
    /// What is wrong there.
    pub cause: Cause,
}

impl TraceError {
    pub(super) fn at(line: u64, cause: Cause) -> Self {
        Self { line, byte: None, cause }
    }

    pub(crate) fn at_byte(byte: u64, cause: Cause) -> Self {
        Self { line: 1, byte: Some(byte), cause }
    }
}

impl From<AtLine> for TraceError {
    fn from(AtLine(line, error): AtLine) -> Self {
        Self::at(line, error.into())
    }
}

/// What is wrong with a trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Cause {
    #[error(transparent)]
    Text(#[from] TextError),
    #[error("the operation is {0:?}; it must be a, f or s")]
    UnknownOp(String),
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
    #[error("it has more than {} requests, frees, steps and regions", super::limits::MAX_ROWS)]
    TooManyEvents,
    #[error("it is larger than 1 GiB")]
    TooLarge,
    #[error("it is a zip file, or is gzipped twice; unpack it first")]
    Compressed,
    #[error("the action is {0:?}; it must be allocate, free or allocate failure")]
    UnknownAction(String),
    #[error("the pointer is {0:?}; it must be like 0x7f00, or (nil)")]
    BadPointer(String),
    #[error("the row ends before `{0}`; if the program was cut off there, remove the row")]
    CutShort(&'static str),
    #[error("{0}")]
    Dump(&'static str),
    #[error("the pickle is damaged: {0}")]
    Pickle(&'static str),
    #[error("the pickle builds Python objects, which is never done here; a snapshot is plain data")]
    PickledCode,
    #[error("the pickle is not a PyTorch memory snapshot: {0}")]
    Snapshot(String),
    #[error("a snapshot must be a pickle of protocol 2 to 5, as `_dump_snapshot` writes it")]
    SnapshotForm,
    #[error("the file has nothing on device {device}; it uses {used:?}")]
    #[non_exhaustive]
    NoSuchDevice { device: usize, used: Vec<usize> },
    #[error("a device can be chosen only in a PyTorch snapshot or profiler trace")]
    HasNoDevices,
    #[error("the CPU can be chosen only in a profiler trace that recorded its memory")]
    HasNoCpu,
    #[error("it is not a trace from torch.profiler: {0}")]
    Profiler(String),
    #[error("the profiler recorded no memory; run it with `profile_memory=True`")]
    NoMemoryEvents,
}
