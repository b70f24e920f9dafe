//! Reads exactly one array, in the layout of any version.

use tenure_core::dtype::DType;

use super::buffer::{Header, int, long, string};
use super::layout::{
    COLUMN_MAJOR, COMPRESSED, EMPTY, MOST_DIMENSIONS, ROW_MAJOR, SPARSE, TYPE_FLAGS, name_and_flags,
};
use crate::cursor::Cursor;
use crate::data::{Data, checked_count};
use crate::entry::{Entry, Extras};
use crate::{Position, Result};

/// The rank, the flags, the element-wise stride and the order.
const FIXED_ENTRIES: usize = 4;

pub(super) fn read(cursor: &mut Cursor, name: String) -> Result<Entry> {
    let is_first = cursor.offset() == 0;
    let header = match cursor.fixed("an array")? {
        // No mode has an empty name.
        [0, 0] => return read_2015(cursor, name),
        mode_len => Header::read_after(cursor, mode_len)?,
    };
    let at = cursor.here();
    let first = header.data(cursor)?;
    let is_alone = is_first && cursor.remaining() == 0;
    let numbers = read_numbers(cursor, &first)?;
    // An array that is cut off after its shape buffer must not pass for a buffer of integers.
    let Some((rank, flags)) = rank_and_flags(&numbers) else {
        if !is_alone {
            return Err(at.damaged("more follows a buffer that is not a valid shape buffer"));
        }
        let extras = if header.is_current { Extras::Nd4jBareBuffer } else { Extras::None };
        return Ok(Entry { extras, ..Entry::row_major(name, vec![first.count], first) });
    };

    // In older modes the slot held an offset, which a whole array does not have.
    if !header.is_current && flags != 0 {
        return Err(at.unsupported(format!("an array that starts at element {flags} of its data")));
    }
    if flags & (SPARSE | COMPRESSED) != 0 {
        let kind = if flags & SPARSE != 0 { "sparse" } else { "COMPRESSED" };
        return Err(at.unsupported(format!("a {kind} array")));
    }
    let data = Header::read(cursor)?.data(cursor)?;
    let type_flags = flags & TYPE_FLAGS;
    if type_flags != 0 && name_and_flags(data.dtype).is_none_or(|known| known.1 != type_flags) {
        return Err(at.damaged(format!("the flags {flags:#x} are not those of {}", data.dtype)));
    }
    let (shape, strides) = match numbers[1..][..2 * rank].split_at(rank) {
        ([], []) if flags & EMPTY != 0 => (&[0][..], &[1][..]),
        axes => axes,
    };
    let entry = strided(name, shape, strides, data, at)?;
    let extras = if header.is_current { Extras::Nd4jShapeBuffer(numbers) } else { Extras::None };
    Ok(Entry { extras, ..entry })
}

/// The elements of a buffer that was just passed, or none if it cannot be a shape buffer.
fn read_numbers(cursor: &mut Cursor, data: &Data) -> Result<Vec<i64>> {
    let number = match data.dtype {
        _ if data.count > 2 * MOST_DIMENSIONS + FIXED_ENTRIES => return Ok(Vec::new()),
        DType::I32 => int,
        DType::I64 => long,
        _ => return Ok(Vec::new()),
    };
    cursor.unskip(data);
    (0..data.count).map(|_| number(cursor, "the shape buffer")).collect()
}

fn rank_and_flags(numbers: &[i64]) -> Option<(usize, i64)> {
    let &[rank, ref axes @ .., flags, _, ROW_MAJOR | COLUMN_MAJOR] = numbers else { return None };
    let rank = usize::try_from(rank).ok()?;
    // A scalar's may be as long as a vector's.
    let fits = rank.checked_mul(2) == Some(axes.len()) || (rank == 0 && axes.len() <= 2);
    fits.then_some((rank, flags))
}

/// Bare numbers and two strings come before the data. The first two bytes have been read.
fn read_2015(cursor: &mut Cursor, name: String) -> Result<Entry> {
    let at = cursor.position(cursor.offset() - 2);
    let rank = usize::from(u16::from_be_bytes(cursor.fixed("the rank")?));
    if rank > MOST_DIMENSIONS {
        return Err(at.damaged(format!("a rank of {rank} is more than {MOST_DIMENSIONS}")));
    }
    let numbers: Vec<_> =
        (0..2 * rank).map(|_| int(cursor, "the shape and strides")).collect::<Result<_>>()?;
    let at_type = cursor.here();
    let (precision, kind) = (string(cursor, "the precision")?, string(cursor, "the kind")?);
    if !matches!((precision.as_str(), kind.as_str()), ("float" | "double", "real")) {
        return Err(at_type.unsupported(format!("the type {precision:?} {kind:?}")));
    }
    let data = Header::read(cursor)?.data(cursor)?;
    strided(name, &numbers[..rank], &numbers[rank..], data, at)
}

fn strided(
    name: String,
    shape: &[i64],
    strides: &[i64],
    data: Data,
    at: Position,
) -> Result<Entry> {
    let refuse = |cause: String| at.clone().damaged(cause);
    let lens: Option<Vec<usize>> = shape.iter().map(|&len| len.try_into().ok()).collect();
    let shape =
        lens.ok_or_else(|| refuse(format!("the shape {shape:?} is negative or overflows")))?;
    let (count, stored) = (checked_count(&shape).map_err(refuse)?, data.count);
    // Strides that repeat elements could otherwise make any amount of work from a few bytes.
    if count > stored {
        return Err(refuse(format!("the shape {shape:?} has {count} elements, the data {stored}")));
    }
    if count == 0 {
        return Ok(Entry::row_major(name, shape, data));
    }
    let axes = || shape.iter().zip(strides);
    let steps: Option<Vec<usize>> = axes()
        .map(|(&len, &stride)| if len == 1 { Some(1) } else { stride.try_into().ok() })
        .collect();
    let last = |steps: &[usize]| {
        let mut axes = shape.iter().zip(steps);
        axes.try_fold(0usize, |last, (len, &step)| last.checked_add(step.checked_mul(len - 1)?))
    };
    match steps.filter(|steps| last(steps).is_some_and(|last| last < stored)) {
        Some(strides) => Ok(Entry { name, shape, strides, data, extras: Extras::None }),
        None => Err(refuse(format!(
            "the strides {strides:?} of shape {shape:?} reach outside the {stored} elements of data"
        ))),
    }
}
