//! MiniMalloc's CSV: a row for each buffer, under the header `id,lower,upper,size`.
//!
//! ```
//! use tenure::plan::{Export, Planner, minimalloc};
//!
//! let problem = minimalloc::read("id,lower,upper,size\na,0,3,4\nb,3,9,4\n".as_bytes())?;
//! let plan = Planner::new().solve(&problem)?;
//! let mut csv = Vec::new();
//! Export::new(&problem, &plan)?.write_csv(&mut csv)?;
//! assert_eq!(csv, b"id,lower,upper,size,offset\na,0,3,4,0\nb,3,9,4,0\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io::Read;
use std::ops::Range;
use std::str::FromStr;

use tenure_core::plan::{Gap, Item, PlanError, Problem};
use tenure_text::{AtLine, Column, Row, Table, TextError, excerpt};

use crate::export::without_text_mark;

/// Leaves room for an empty line after each row.
const MOST_LINES: u64 = 2 * Problem::MAX_ITEMS as u64 + 100;

const COLUMNS: [Column; 10] = [
    Column::required(&["id", "buffer", "buffer_id"]),
    Column::required(&["lower", "begin", "start"]),
    Column::required(&["upper", "end"]),
    Column::required(&["size"]),
    Column::optional(&["alignment"]),
    Column::optional(&["hint"]),
    Column::optional(&["gaps"]),
    Column::optional(&["offset"]),
    Column::optional(&["overlaps"]),
    Column::optional(&["accesses"]),
];
const ID: usize = 0;
const LOWER: usize = 1;
const UPPER: usize = 2;
const SIZE: usize = 3;
const ALIGNMENT: usize = 4;
const HINT: usize = 5;
const GAPS: usize = 6;
const OFFSET: usize = 7;
const OVERLAPS: usize = 8;
const ACCESSES: usize = 9;

/// What is wrong in a CSV of buffers, and its line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct CsvError {
    /// The line, counted from 1.
    pub line: u64,
    /// What is wrong there.
    pub cause: Cause,
}

impl From<AtLine> for CsvError {
    fn from(AtLine(line, error): AtLine) -> Self {
        Self { line, cause: error.into() }
    }
}

/// What is wrong with a line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Cause {
    #[error(transparent)]
    Text(#[from] TextError),
    #[error(transparent)]
    Buffer(#[from] PlanError),
    #[error("the row has fewer fields than the header: it ends before `{0}`")]
    ShortRow(&'static str),
    #[error(
        "the gap {0:?} is not like `2-5` or `2-5@0:16`; in a spreadsheet, format the column as text"
    )]
    BadGap(String),
    #[error("`offset` is negative; leave it empty for a buffer that is not pinned")]
    NegativeOffset,
    #[error("an inclusive end must be below 2^63 - 1")]
    EndlessLife,
    #[error(
        "the row holds the totals of those above it; delete it, or rename it if it is a buffer"
    )]
    Totals,
    #[error("the overlap {0:?} is not like `3@64`: a row counted from 0, and a distance")]
    BadOverlap(String),
}

/// Reads the buffers in row order, also as a spreadsheet or Windows saves them. A row with an
/// `offset` is pinned there.
///
/// # Errors
/// The first line that is wrong, and why.
pub fn read(input: impl Read) -> Result<Problem, CsvError> {
    let mut table = Table::open(input, &COLUMNS, MOST_LINES)?.rows_may_start_with_hash();
    let ends_are_inclusive = table.name_of(UPPER) == Some("end");
    let mut problem = Problem::new();
    let (mut last_line, mut overlaps) = (0, Vec::new());
    while let Some((line, row)) = table.next_row()? {
        let added = item(row, ends_are_inclusive).and_then(|item| Ok(problem.push(item)?));
        added.map_err(|cause| CsvError { line, cause })?;
        last_line = line;
        // One more than can be allowed is enough to be refused.
        let room = Problem::MAX_OVERLAPS + 1 - overlaps.len();
        for text in row.text(OVERLAPS).split_whitespace().take(room) {
            let refusal = || CsvError { line, cause: Cause::BadOverlap(excerpt(text)) };
            let parts = text.split_once('@').ok_or_else(refusal)?;
            let overlap = parts.0.parse().ok().zip(parts.1.parse().ok()).ok_or_else(refusal)?;
            overlaps.push((line, problem.items().len() - 1, overlap));
        }
    }
    for (line, lower, (upper, distance)) in overlaps {
        let allowed = problem.allow_overlap(lower, upper, distance);
        allowed.map_err(|error| CsvError { line, cause: error.into() })?;
    }
    if ends_with_totals(problem.items()) {
        return Err(CsvError { line: last_line, cause: Cause::Totals });
    }
    Ok(problem)
}

/// A spreadsheet's row of sums would pass for one more buffer.
fn ends_with_totals(items: &[Item]) -> bool {
    let Some((last, above @ [_, _, ..])) = items.split_last() else { return false };
    let sum = |cell: fn(&Item) -> i128| above.iter().map(cell).sum::<i128>() == cell(last);
    ["total", "totals", "grand total"].iter().any(|label| last.name.eq_ignore_ascii_case(label))
        && sum(|item| item.size.into())
        && sum(|item| item.lifetime.start.into())
}

fn item(row: &Row, ends_are_inclusive: bool) -> Result<Item, Cause> {
    if let Some(column) = (0..COLUMNS.len()).find_map(|column| row.stops_short_of(column)) {
        return Err(Cause::ShortRow(column));
    }
    let half_open = |times: Range<i64>| {
        let end = times.end.checked_add(ends_are_inclusive.into());
        end.map(|end| times.start..end).ok_or(Cause::EndlessLife)
    };
    let lifetime = half_open(row.number(LOWER)?..row.number(UPPER)?)?;
    let mut item = Item::new(without_text_mark(&row.text(ID)), lifetime, row.number(SIZE)?);
    item.alignment = row.optional_number(ALIGNMENT)?.unwrap_or(1);
    item.accesses = row.optional_number(ACCESSES)?.unwrap_or(1);
    item.hint = row.optional_number::<i64>(HINT)?.and_then(|hint| hint.try_into().ok());
    let pin = row.optional_number::<i64>(OFFSET)?.map(u64::try_from);
    item.pinned = pin.transpose().map_err(|_| Cause::NegativeOffset)?;
    for text in row.text(GAPS).split_whitespace() {
        let (times, kept) = text.split_once('@').unwrap_or((text, "0:0"));
        let gap = range(times, '-').zip(range(kept, ':'));
        let (times, kept) = gap.ok_or_else(|| Cause::BadGap(excerpt(text)))?;
        item.gaps.push(Gap::new(half_open(times)?, kept));
    }
    Ok(item)
}

fn range<T: FromStr>(text: &str, separator: char) -> Option<Range<T>> {
    // The first character may be a minus sign.
    let middle = text.get(1..)?.find(separator)? + 1;
    Some(text[..middle].parse().ok()?..text[middle + 1..].parse().ok()?)
}
