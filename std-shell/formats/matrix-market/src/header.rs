//! The banner, and the line that gives the size.

use std::io::Read;

use tenure_text::{AtLine, Lines, excerpt};

use crate::fields::{Records, count};
use crate::{Cause, MarketError};

/// How far down the banner may be, below titles and notes.
const BANNER_WITHIN_LINES: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

impl Symmetry {
    /// The value across the diagonal from this one.
    pub(super) fn mirrored(self, value: f64) -> f64 {
        if self == Self::Skew { 0.0 - value } else { value }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub(super) is_sparse: bool,
    pub(super) is_pattern: bool,
    pub(super) symmetry: Symmetry,
}

impl Banner {
    /// Its line, and what follows `%%MatrixMarket` there, in lower case.
    pub(super) fn find(lines: &mut Lines<impl Read>) -> Result<(u64, String), MarketError> {
        let refuse = |AtLine(line, error)| MarketError { line, cause: error.into() };
        while let Some((number @ ..=BANNER_WITHIN_LINES, line)) =
            lines.next_line().map_err(refuse)?
        {
            let text = String::from_utf8_lossy(line).to_ascii_lowercase();
            let after =
                text.trim_start().strip_prefix('%').map(|rest| rest.trim_start_matches(['%', ' ']));
            if let Some(words) = after.and_then(|rest| rest.strip_prefix("matrixmarket")) {
                return Ok((number, words.to_owned()));
            }
        }
        Err(MarketError { line: 1, cause: Cause::NoBanner })
    }

    pub(super) fn parse(words: &str) -> Result<Self, Cause> {
        let mut words = words.split_whitespace();
        let [object, format, field, symmetry] = [(); 4].map(|()| words.next().unwrap_or(""));
        let refuse = |word, expected| Err(Cause::BadBanner { word: excerpt(word), expected });
        let is_sparse = match (object, format) {
            ("matrix", "coordinate") => true,
            ("matrix", "array") => false,
            ("matrix", _) => return refuse(format, "`coordinate` or `array`"),
            _ => return refuse(object, "`matrix`"),
        };
        let is_pattern = match field {
            "real" | "double" | "integer" | "unsigned-integer" => false,
            "pattern" if is_sparse => true,
            _ if is_sparse => return refuse(field, "`real`, `integer` or `pattern`"),
            _ => return refuse(field, "`real` or `integer`"),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return refuse(symmetry, "`general`, `symmetric` or `skew-symmetric`"),
        };
        Ok(Self { is_sparse, is_pattern, symmetry })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) banner: Banner,
    pub(super) shape: [usize; 2],
    /// How many lines of data follow.
    pub(super) listed: u64,
}

pub(super) fn within_index(what: &'static str, count: u64) -> Result<u64, Cause> {
    if count > i32::MAX as u64 { Err(Cause::TooLarge { what, count }) } else { Ok(count) }
}

impl Header {
    pub(super) fn read(banner: Banner, records: &mut Records<impl Read>) -> Result<Self, Cause> {
        let fields = match banner.is_sparse {
            true => (3, "the numbers of rows, columns and entries"),
            false => (2, "the numbers of rows and columns"),
        };
        let header = records.next(fields, |[rows, cols, entries]| {
            let (rows, cols) =
                (within_index("rows", count(rows)?)?, within_index("columns", count(cols)?)?);
            let shape = [rows as usize, cols as usize];
            let listed = match banner.symmetry {
                Symmetry::Symmetric | Symmetry::Skew if rows != cols => {
                    return Err(Cause::NotSquare { rows: shape[0], cols: shape[1] });
                }
                _ if banner.is_sparse => within_index("entries", count(entries)?)?,
                Symmetry::General => rows * cols,
                Symmetry::Symmetric => rows * (rows + 1) / 2,
                Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
            };
            Ok(Self { banner, shape, listed })
        });
        header?.ok_or(Cause::NoSize)
    }
}
