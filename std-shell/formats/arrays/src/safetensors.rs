//! `.safetensors`: the length of a JSON header, the header, and row-major little-endian data.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use tenure_core::dtype::DType;

use crate::cursor::Cursor;
use crate::data::{ByteOrder, Data, Encoding, checked_count};
use crate::entry::{Entry, Extras, MOST_ARRAYS};
use crate::minifloat::Minifloat;
use crate::{Array, ArrayError, Format, Position, Result};

/// The format's own limit.
const LONGEST_HEADER: usize = 100_000_000;
const HEADER_START: usize = size_of::<u64>();
const RESERVED_NAME: &str = "__metadata__";

const TYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// The crate's own reader refuses a whole file for one type that is newer than itself.
#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

#[derive(Default)]
struct Header {
    metadata: Option<HashMap<String, String>>,
    tensors: HashMap<String, Tensor>,
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(
        mut self,
        mut fields: A,
    ) -> std::result::Result<Self, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == RESERVED_NAME {
                self.metadata = fields.next_value()?;
            } else {
                self.tensors.insert(name, fields.next_value()?);
            }
        }
        Ok(self)
    }
}

fn dtype_named(name: &str) -> Option<Dtype> {
    Dtype::deserialize(StrDeserializer::<de::value::Error>::new(name)).ok()
}

pub(super) fn list(cursor: &mut Cursor, file: &[u8]) -> Result<Vec<Entry>> {
    let len = u64::from_le_bytes(cursor.fixed("the header's length")?);
    let at = cursor.here();
    cursor.skip(len, "the header")?;
    if len > LONGEST_HEADER as u64 {
        return Err(at.unsupported(format!("a header of {len} bytes, over {LONGEST_HEADER}")));
    }
    let Header { metadata, tensors } = parse(&file[HEADER_START..][..len as usize])?;
    let extras = metadata.map_or(Extras::None, |it| Extras::SafetensorsMetadata(Arc::new(it)));
    let mut tensors: Vec<_> = tensors.into_iter().collect();
    if tensors.len() > MOST_ARRAYS {
        return Err(at.unsupported(format!("more than {MOST_ARRAYS} arrays")));
    }
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let (mut entries, first) = (Vec::with_capacity(tensors.len()), cursor.offset());
    for (name, tensor) in tensors {
        let (start, end) = tensor.data_offsets;
        if start != cursor.offset() - first || end < start {
            return Err(at.damaged(format!("the offsets of array {name:?} leave a gap or overlap")));
        }
        entries.push(Entry { extras: extras.clone(), ..entry(cursor, name, tensor, &at)? });
    }
    cursor.expect_end().map(|()| entries)
}

fn entry(cursor: &mut Cursor, name: String, tensor: Tensor, at: &Position) -> Result<Entry> {
    let Tensor { dtype: type_name, shape, data_offsets: (start, end) } = tensor;
    let count = checked_count(&shape).map_err(|cause| at.clone().damaged(cause))?;
    let stored = dtype_named(&type_name);
    if stored.is_some_and(|it| count as u128 * it.bitsize() as u128 != u128::from(end - start) * 8)
    {
        return Err(at
            .clone()
            .damaged(format!("the offsets of array {name:?} do not match its shape")));
    }
    let data = if let Some(&(dtype, _)) = TYPES.iter().find(|known| Some(known.1) == stored) {
        cursor.data(dtype, ByteOrder::Little, count)?
    } else if let Some(kind) = stored.and(Minifloat::named(&type_name)) {
        let bytes = cursor.data(DType::U8, ByteOrder::NATIVE, kind.size_of(count))?;
        Data { dtype: DType::F32, count, encoding: Encoding::Minifloat(kind), ..bytes }
    } else {
        cursor.skip(end - start, "the data")?;
        return Ok(Entry::unreadable(name, format!("the type {type_name}"), None));
    };
    Ok(Entry::row_major(name, shape, data))
}

fn parse(json: &[u8]) -> Result<Header> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let header = parser.deserialize_map(Header::default());
    header.and_then(|header| parser.end().map(|()| header)).map_err(|error| {
        let lines =
            json.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
        let offset = lines.map(<[u8]>::len).sum::<usize>() + error.column().saturating_sub(1);
        Position::in_file((HEADER_START + offset) as u64).damaged(format!("bad header: {error}"))
    })
}

/// The type in which an array is written, and the bytes that it then takes.
fn written_as(array: &Array) -> Option<(Dtype, usize)> {
    if let Some(kind) = array.minifloat() {
        return Some((dtype_named(&kind.name.to_ascii_uppercase())?, kind.size_of(array.len())));
    }
    let known = TYPES.iter().find(|known| known.0 == array.dtype())?;
    Some((known.1, array.len() * array.dtype().size()))
}

fn write_data(out: &mut dyn Write, array: &Array) -> Result<()> {
    if array.minifloat().is_none() {
        return array.pieces()?.write_to(out, ByteOrder::Little);
    }
    let data = &array.entry.data;
    let codes = Cursor::at_data(array.file, data).in_place(data.size());
    Ok(out.write_all(codes.expect("only this format has them, and it is not compressed"))?)
}

pub(super) fn write(out: &mut dyn Write, arrays: &[Array]) -> Result<()> {
    // The format allows no padding, so only the widest first keeps every array aligned.
    let mut arrays: Vec<&Array> = arrays.iter().collect();
    arrays.sort_by_key(|array| Reverse(written_as(array).map(|(dtype, _)| dtype.bitsize())));
    let mut header = serde_json::to_vec(&header(&arrays)?).map_err(io::Error::from)?;
    header.resize(header.len().next_multiple_of(HEADER_START), b' ');
    if header.len() > LONGEST_HEADER {
        let cause = format!("the names and shapes need a header of over {LONGEST_HEADER} bytes");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
    }
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    arrays.iter().try_for_each(|array| write_data(out, array))
}

fn header(arrays: &[&Array]) -> Result<Metadata> {
    let (mut tensors, mut start) = (Vec::new(), 0usize);
    for array in arrays {
        let name = array.name().to_owned();
        if name == RESERVED_NAME {
            return Err(ArrayError::bad_array(&name, "safetensors reserves this name"));
        }
        let Some((dtype, size)) = written_as(array) else {
            let (format, dtype) = (Format::Safetensors, array.dtype());
            return Err(ArrayError::NoSuchType { format, name, dtype });
        };
        let end = start.checked_add(size);
        let end = end.ok_or_else(|| ArrayError::bad_array(&name, "the file's size overflows"))?;
        let shape = array.shape().to_vec();
        tensors.push((name, TensorInfo { dtype, shape, data_offsets: (start, end) }));
        start = end;
    }
    let metadata = arrays.iter().find_map(|array| match &array.entry.extras {
        Extras::SafetensorsMetadata(metadata) => Some((**metadata).clone()),
        _ => None,
    });
    Ok(Metadata::new(metadata, tensors).map_err(io::Error::other)?)
}
