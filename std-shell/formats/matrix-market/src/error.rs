//! Why a Matrix Market file was refused.

use tenure_text::TextError;

/// What is wrong with a file, and its line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct MarketError {
    /// The line, counted from 1. A fault of the whole file has the last.
    pub line: u64,
    /// What is wrong there.
    pub cause: Cause,
}

/// What is wrong with a line of a Matrix Market file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Cause {
    #[error(transparent)]
    Text(#[from] TextError),
    #[error(
        "a Matrix Market file starts with a line like `%%MatrixMarket matrix coordinate real general`"
    )]
    NoBanner,
    #[error("the banner has {word:?} where it should have {expected}")]
    #[non_exhaustive]
    BadBanner { word: String, expected: &'static str },
    #[error("the file ends before the line that gives its size")]
    NoSize,
    #[error("the line is {text:?}; it should hold {expected}")]
    #[non_exhaustive]
    WrongFields { expected: &'static str, text: String },
    #[error("{text:?} is not {expected}")]
    #[non_exhaustive]
    BadNumber { text: String, expected: &'static str },
    #[error("{count} {what} are too many: a 32-bit index counts up to {}", i32::MAX)]
    #[non_exhaustive]
    TooLarge { what: &'static str, count: u64 },
    #[error("a symmetric or skew-symmetric matrix is square, but this one is {rows} x {cols}")]
    #[non_exhaustive]
    NotSquare { rows: usize, cols: usize },
    #[error("there is no {axis} {index}: they count from 1 to {count}")]
    #[non_exhaustive]
    OutOfRange { axis: &'static str, index: u64, count: usize },
    #[error("a skew-symmetric matrix has only zeros on its diagonal")]
    SkewDiagonal,
    #[error(
        "both ({row}, {col}) and ({col}, {row}) are listed, though one implies the other; list one \
         triangle, or write `general` in the banner"
    )]
    #[non_exhaustive]
    BothTriangles { row: u32, col: u32 },
    #[error("the file ends after {found} of the {stated} entries that its size calls for")]
    #[non_exhaustive]
    CutOff { found: u64, stated: u64 },
    #[error("there are more than the {stated} entries that the file's size calls for")]
    #[non_exhaustive]
    Surplus { stated: u64 },
    #[error("there is not enough memory for the matrix")]
    OutOfMemory,
}

impl From<std::collections::TryReserveError> for Cause {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}
