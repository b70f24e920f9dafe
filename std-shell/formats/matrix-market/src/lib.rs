//! Matrix Market files: coordinate or array; real, integer or pattern; general, symmetric or skew.
//!
//! ```
//! let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n";
//! let matrix = tenure::matrix_market::read(text.as_bytes())?.into_matrix()?;
//! assert_eq!(matrix.entries().collect::<Vec<_>>(), [(0, 0, 4.0), (0, 1, -1.0), (1, 0, -1.0)]);
//!
//! let mut written = Vec::new();
//! tenure::matrix_market::write(&mut written, &matrix)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Reading takes memory in proportion to the entries, and a line may have 64 KiB. Any line ending,
//! a byte-order mark, any case, comments, blank lines, lines above the banner and Fortran's `1.5D3`
//! are accepted, and entries may be unsorted or repeated. These are refused with their line:
//! complex values, too few or too many entries, an index out of range, a decimal comma, several
//! array values on one line, and a symmetric file that lists an entry on both sides of the
//! diagonal.
#![warn(unreachable_pub)]

mod body;
mod error;
mod fields;
mod header;

use std::io::{self, Read, Write};

use tenure_cuda::matrix::{Float, HostMatrix, Layout, MatrixError};
use tenure_text::{Lines, TextError, unpacked};

pub use error::{Cause, MarketError};

use body::Entry;
use fields::Records;
use header::{Banner, Header};

/// A file's whole matrix, with any mirrored half filled in and repeated entries added up. It takes
/// memory in proportion to the file, whatever the matrix's shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    shape: [usize; 2],
    is_sparse: bool,
    /// Of a coordinate file, in no particular order.
    entries: Vec<Entry>,
    /// Of an array file, column by column.
    values: Vec<f64>,
}

impl Contents {
    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Whether it is a coordinate file.
    pub fn is_sparse(&self) -> bool {
        self.is_sparse
    }

    /// The stored values, in no particular order. A pattern's entries are 1.
    pub fn values(&self) -> impl Iterator<Item = f64> + Clone {
        self.entries.iter().map(|entry| entry.2).chain(self.values.iter().copied())
    }

    /// A coordinate file's `(row, column, value)`, counted from 0 and in no particular order. An
    /// array file has none.
    pub fn into_entries(self) -> Vec<(u32, u32, f64)> {
        self.entries
    }

    /// A coordinate file in CSR form, or an array file as a column-major matrix.
    ///
    /// # Errors
    /// `HostFull` if there is no memory for it. CSR takes four bytes for each row, however empty.
    pub fn into_matrix(self) -> Result<HostMatrix<'static, f64>, MatrixError> {
        if !self.is_sparse {
            return HostMatrix::dense(self.shape, Layout::ColumnMajor, self.values);
        }
        let entries =
            self.entries.iter().map(|&(row, col, value)| (row as usize, col as usize, value));
        HostMatrix::from_entries(self.shape, entries)
    }
}

/// Whether the input starts as a Matrix Market file does.
pub fn has_banner(input: impl Read) -> bool {
    unpacked(input).is_ok_and(|input| Banner::find(&mut Lines::new(input, u64::MAX)).is_ok())
}

/// Reads a file, plain or gzipped, with any line ending and any byte-order mark.
///
/// # Errors
/// The input cannot be read, breaks the format or does not fit in memory. The error has the line.
pub fn read(input: impl Read) -> Result<Contents, MarketError> {
    let unreadable = |error| MarketError { line: 1, cause: TextError::Io(error).into() };
    let mut lines = Lines::new(unpacked(input).map_err(unreadable)?, u64::MAX);
    let (line, words) = Banner::find(&mut lines)?;
    let banner = Banner::parse(&words).map_err(|cause| MarketError { line, cause })?;
    let mut records = Records::new(lines, line);
    let contents = Header::read(banner, &mut records).and_then(|header| {
        let (entries, values) = match banner.is_sparse {
            true => (body::entries(header, &mut records)?, Vec::new()),
            false => (Vec::new(), body::values(header, &mut records)?),
        };
        Ok(Contents { shape: header.shape, is_sparse: banner.is_sparse, entries, values })
    });
    contents.map_err(|cause| MarketError { line: records.line, cause })
}

/// Writes a sparse matrix as a coordinate file and a dense one as an array, both real and general.
/// Every value reads back exactly. Give it a buffered writer.
///
/// # Errors
/// Those of `out`.
pub fn write<T: Float>(mut out: impl Write, matrix: &HostMatrix<T>) -> io::Result<()> {
    let [rows, cols] = matrix.shape();
    if matrix.layout().is_none() {
        return write_entries(out, [rows, cols], matrix.entries());
    }
    writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {cols}")?;
    for value in (0..rows * cols).filter_map(|at| matrix.get(at % rows, at / rows)) {
        writeln!(out, "{:?}", value.widen())?;
    }
    out.flush()
}

/// Writes `(row, column, value)`, counted from 0, as a coordinate file. Empty rows cost nothing.
///
/// # Errors
/// Those of `out`, or `InvalidInput` before the first byte if an entry is outside the shape.
pub fn write_entries<T: Float>(
    mut out: impl Write,
    [rows, cols]: [usize; 2],
    entries: impl Iterator<Item = (usize, usize, T)> + Clone,
) -> io::Result<()> {
    if let Some((row, col, _)) = entries.clone().find(|entry| entry.0 >= rows || entry.1 >= cols) {
        let cause = format!("({row}, {col}) is outside {rows} x {cols}, counted from 0");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    writeln!(out, "%%MatrixMarket matrix coordinate real general")?;
    writeln!(out, "{rows} {cols} {}", entries.clone().count())?;
    for (row, col, value) in entries {
        writeln!(out, "{} {} {:?}", row + 1, col + 1, value.widen())?;
    }
    out.flush()
}
