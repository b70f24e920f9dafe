//! NumPy's `.npy`.

use std::io::Write;

use npyz::{NpyHeader, Order};
use tenure_core::dtype::DType;

use crate::cursor::Cursor;
use crate::data::{ByteOrder, Data, Encoding, checked_count};
use crate::entry::{Entry, row_major_strides};
use crate::{Array, ArrayError, Format, Position, Result};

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

/// NumPy's void types, with a type of each size to stand in until the caller names one.
const RAW_TYPES: [(DType, &str); 4] =
    [(DType::U8, "V1"), (DType::U16, "V2"), (DType::U32, "V4"), (DType::U64, "V8")];

/// A member of a type that cannot be read is listed, so that it does not hide the others.
pub(super) fn read_member(mut cursor: Cursor, name: String) -> Result<Entry> {
    let cause = match read(&mut cursor, name.clone()) {
        Err(ArrayError::Unsupported { cause, .. }) => cause,
        entry => return entry.and_then(|entry| cursor.expect_end().map(|()| entry)),
    };
    let (mut letters, mut word) = ([0; 32], None);
    if let Some(letters) = letters.get_mut(..cursor.remaining().min(33) as usize) {
        cursor.read(letters, "the data")?;
        word =
            Some(letters.iter().filter(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect());
    }
    // Only the checksum tells another type from a damaged header.
    cursor.verify()?;
    Ok(Entry::unreadable(name, cause, word))
}

/// The header's `descr`, taken out by hand because the parser refuses the types of `ml_dtypes`.
fn type_code(header: &[u8]) -> Option<&str> {
    let mut quoted = str::from_utf8(header).ok()?.split(['\'', '"']).skip(1).step_by(2);
    quoted.find(|&word| word == "descr").and_then(|_| quoted.next())
}

fn about(code: &str) -> String {
    let kind = match code.trim_start_matches(['<', '>', '|', '=']).chars().next() {
        Some('S' | 'U' | 'a') => "text",
        Some('O') => "Python objects",
        Some('c') => "complex numbers",
        _ => return format!("the type {code}"),
    };
    format!("{kind}, of the type {code}")
}

pub(super) fn read(cursor: &mut Cursor, name: String) -> Result<Entry> {
    let (at, mut text) = read_header_text(cursor)?;
    screen(&mut text, &at)?;
    let code = type_code(&text).ok_or_else(|| at.clone().damaged("the header has no type"))?;
    let find =
        |types: &[(DType, &str)]| Some(types.iter().find(|it| Some(it.1) == code.get(1..))?.0);
    let (dtype, encoding) = match (find(&TYPES), find(&RAW_TYPES)) {
        (Some(dtype), _) => (dtype, Encoding::Plain),
        (_, Some(dtype)) => (dtype, Encoding::Untyped),
        _ => return Err(at.unsupported(about(code))),
    };
    let order = if code.starts_with('>') { ByteOrder::Big } else { ByteOrder::Little };
    let framed = [SIGNATURE, &[1, 0], &(text.len() as u16).to_le_bytes(), &text].concat();
    let header = NpyHeader::from_reader(&framed[..]).map_err(|error| at.clone().damaged(error))?;

    let shape: Vec<usize> = header.shape().iter().map(|&len| len as usize).collect();
    let count = checked_count(&shape).map_err(|cause| at.damaged(cause))?;
    let data = Data { encoding, ..cursor.data(dtype, order, count)? };
    let mut entry = Entry::row_major(name, shape, data);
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
