//! The lines of data. Memory is taken as they arrive, never on the word of the header.

use std::io::Read;

use crate::Cause;
use crate::fields::{Records, count, value};
use crate::header::{Header, Symmetry, within_index};

/// A row and a column counted from 0, and the value there.
pub(super) type Entry = (u32, u32, f64);

/// Exactly as many records as the header states.
fn listed<T>(
    stated: u64,
    records: &mut Records<impl Read>,
    fields: (usize, &'static str),
    parse: impl Fn([&str; 3]) -> Result<T, Cause>,
) -> Result<Vec<T>, Cause> {
    let mut all = Vec::new();
    while let Some(record) = records.next(fields, &parse)? {
        if all.len() as u64 == stated {
            return Err(Cause::Surplus { stated });
        }
        all.try_reserve(1)?;
        all.push(record);
    }
    match all.len() as u64 {
        found if found < stated => Err(Cause::CutOff { found, stated }),
        _ => Ok(all),
    }
}

fn index(axis: &'static str, text: &str, len: usize) -> Result<u32, Cause> {
    match count(text)? {
        index if (1..=len as u64).contains(&index) => Ok(index as u32 - 1),
        index => Err(Cause::OutOfRange { axis, index, count: len }),
    }
}

pub(super) fn entries(
    header: Header,
    records: &mut Records<impl Read>,
) -> Result<Vec<Entry>, Cause> {
    let (Header { banner, shape: [rows, cols], .. }, symmetry) = (header, header.banner.symmetry);
    let fields = if banner.is_pattern {
        (2, "a row and a column, separated by spaces")
    } else {
        (3, "a row, a column and a value, separated by spaces")
    };
    let mut entries = listed(header.listed, records, fields, |[row, col, text]| {
        let (row, col) = (index("row", row, rows)?, index("column", col, cols)?);
        match if banner.is_pattern { 1.0 } else { value(text)? } {
            value if symmetry == Symmetry::Skew && row == col && value != 0.0 => {
                Err(Cause::SkewDiagonal)
            }
            value => Ok((row, col, value)),
        }
    })?;

    // An entry lands next to its repeats and its mirror image.
    let pair = |&(row, col, _): &Entry| (row.min(col), row.max(col), row < col);
    entries.sort_unstable_by_key(pair);
    entries.dedup_by(|repeat, first| {
        let is_repeat = pair(repeat) == pair(first);
        if is_repeat {
            first.2 += repeat.2;
        }
        is_repeat
    });
    if symmetry == Symmetry::General {
        return Ok(entries);
    }
    if let Some(both) = entries.windows(2).find(|two| (two[0].0, two[0].1) == (two[1].1, two[1].0))
    {
        return Err(Cause::BothTriangles { row: both[0].0 + 1, col: both[0].1 + 1 });
    }
    let mirrored = entries.iter().filter(|entry| entry.0 != entry.1).count();
    within_index("entries", entries.len() as u64 + mirrored as u64)?;
    entries.try_reserve_exact(mirrored)?;
    for at in 0..entries.len() {
        let (row, col, value) = entries[at];
        entries.extend((row != col).then(|| (col, row, symmetry.mirrored(value))));
    }
    Ok(entries)
}

pub(super) fn values(header: Header, records: &mut Records<impl Read>) -> Result<Vec<f64>, Cause> {
    let fields = (1, "one value, as an array runs down its columns");
    let mut values = listed(header.listed, records, fields, |[text, ..]| value(text))?;
    let (side, symmetry) = (header.shape[0], header.banner.symmetry);
    if symmetry == Symmetry::General {
        return Ok(values);
    }
    let triangle = std::mem::take(&mut values);
    let len = side.checked_mul(side).ok_or(Cause::OutOfMemory)?;
    values.try_reserve_exact(len)?;
    values.resize(len, 0.0);
    let below = usize::from(symmetry == Symmetry::Skew);
    let places = (0..side).flat_map(|col| (col + below..side).map(move |row| (row, col)));
    for ((row, col), value) in places.zip(triangle) {
        values[row * side + col] = symmetry.mirrored(value);
        values[col * side + row] = value;
    }
    Ok(values)
}
