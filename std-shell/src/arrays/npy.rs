//! NumPy's `.npy`.

use std::io::Write;

use npyz::{Endianness, NpyHeader, Order};
use tenure_core::dtype::DType;

use super::cursor::Cursor;
use super::entry::{ByteOrder, Entry, checked_count, row_major_strides};
use super::{Array, ArrayError, Format, Position, Result};

pub(super) const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
pub(super) const LONGEST_HEADER: usize = 10_000;
pub(super) const ALIGNMENT: usize = 64;

const TYPES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

pub(super) fn read(cursor: &mut Cursor, name: String) -> Result<Entry> {
    let (at, mut text) = read_header_text(cursor)?;
    screen(&mut text, &at)?;
    let framed = [SIGNATURE, &[1, 0], &(text.len() as u16).to_le_bytes(), &text].concat();
    let header = NpyHeader::from_reader(&framed[..]).map_err(|error| at.clone().damaged(error))?;

    let unsupported = || at.clone().unsupported(format!("the type {}", header.dtype().descr()));
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(unsupported()) };
    let code = stored.to_string();
    let &(dtype, _) = TYPES.iter().find(|known| known.1 == &code[1..]).ok_or_else(unsupported)?;
    let order = match stored.endianness() {
        Endianness::Big => ByteOrder::Big,
        _ => ByteOrder::Little,
    };

    let shape: Vec<usize> = header.shape().iter().map(|&len| len as usize).collect();
    let count = checked_count(&shape).map_err(|cause| at.damaged(cause))?;
    let mut entry = Entry::row_major(name, shape, cursor.data(dtype, order, count)?);
    if header.order() == Order::Fortran {
        entry.strides = row_major_strides(&entry.shape.iter().rev().copied().collect::<Vec<_>>());
        entry.strides.reverse();
    }
    Ok(entry)
}

fn read_header_text(cursor: &mut Cursor) -> Result<(Position, Vec<u8>)> {
    let start = cursor.here();
    if cursor.fixed::<6>("the signature")? != SIGNATURE {
        return Err(start.damaged("the signature of a .npy array is missing"));
    }
    let at = cursor.here();
    let len = match cursor.fixed("the version")? {
        [1, 0] => u16::from_le_bytes(cursor.fixed("the header's length")?).into(),
        [2 | 3, 0] => u32::from_le_bytes(cursor.fixed("the header's length")?) as usize,
        [major, minor] => return Err(at.unsupported(format!("version {major}.{minor} of .npy"))),
    };
    let at = cursor.here();
    if len > LONGEST_HEADER {
        cursor.skip(len as u64, "the header")?;
        return Err(at.unsupported(format!("a header of {len} bytes, over {LONGEST_HEADER}")));
    }
    let mut text = vec![0; len];
    cursor.read(&mut text, "the header")?;
    Ok((at, text))
}

/// Lets through only a flat dictionary with one tuple of plain numbers. The parser backtracks
/// through nested brackets, and multiplies the dimensions unchecked.
fn screen(text: &mut [u8], at: &Position) -> Result<()> {
    let count = |wanted: u8| text.iter().filter(|&&byte| byte == wanted).count();
    if count(b'(') > 1 || count(b'{') > 1 {
        return Err(at.clone().unsupported("a structured type"));
    }
    if count(b'[') > 0 {
        return Err(at.clone().unsupported("a date or time type, or a list in the header"));
    }
    let Some(tuple) = text.split_mut(|byte| b"()".contains(byte)).nth(1) else {
        return Err(at.clone().damaged("the header has no shape"));
    };
    // Python 2 wrote long integers as `3L`.
    tuple.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let tuple = String::from_utf8_lossy(tuple);
    let dimensions = tuple.split(',').map(str::trim).filter(|len| !len.is_empty());
    let shape = dimensions.map(str::parse).collect::<std::result::Result<Vec<usize>, _>>();
    let shape = shape.map_err(|_| format!("the shape ({tuple}) overflows or is not of counts"));
    let count = shape.and_then(|shape| checked_count(&shape));
    let has_one_tuple =
        text.iter().position(|&byte| byte == b')') > text.iter().position(|&byte| byte == b'(');
    match count {
        Ok(_) if has_one_tuple => Ok(()),
        Ok(_) => Err(at.clone().damaged("the header's brackets do not match")),
        Err(cause) => Err(at.clone().damaged(cause)),
    }
}

pub(super) fn header(array: &Array, format: Format) -> Result<Vec<u8>> {
    let dtype = array.dtype();
    let Some((_, code)) = TYPES.iter().find(|known| known.0 == dtype) else {
        return Err(ArrayError::NoSuchType { format, name: array.name().to_owned(), dtype });
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let shape = match array.shape() {
        [len] => format!("{len},"),
        shape => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = SIGNATURE.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let text = format!("{text:<0$}\n", len - 1);
    Ok([SIGNATURE, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())
}

pub(super) fn write(out: &mut dyn Write, array: &Array) -> Result<()> {
    out.write_all(&header(array, Format::Npy)?)?;
    array.pieces()?.write_to(out, ByteOrder::Little)
}
