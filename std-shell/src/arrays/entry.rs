//! What the headers say about an array.

use std::collections::HashMap;
use std::sync::Arc;

use tenure_core::dtype::DType;

use super::Result;
use super::cursor::{Cursor, Member};

pub(super) const MOST_DIMENSIONS: usize = 64;
pub(super) const MOST_ARRAYS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub(super) const NATIVE: Self =
        if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// A run of elements that lies wholly inside its file or member.
#[derive(Clone, Debug)]
pub(super) struct Data {
    pub(super) dtype: DType,
    pub(super) order: ByteOrder,
    pub(super) member: Option<Arc<Member>>,
    pub(super) start: u64,
    pub(super) count: usize,
}

impl Data {
    pub(super) fn size(&self) -> usize {
        self.count * self.dtype.size()
    }

    pub(super) fn is_swapped(&self) -> bool {
        self.order != ByteOrder::NATIVE && self.dtype.size() > 1
    }
}

/// What a format records beyond the values, kept for writing the same format again.
#[derive(Clone, Debug)]
pub(super) enum Extras {
    None,
    Nd4jBareBuffer,
    Nd4jShapeBuffer(Vec<i64>),
    SafetensorsMetadata(Arc<HashMap<String, String>>),
}

/// An array whose strides stay inside its data, and which has no more elements than that does.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
    /// In elements.
    pub(super) strides: Vec<usize>,
    pub(super) data: Data,
    pub(super) extras: Extras,
}

impl Entry {
    /// The shape must have exactly the data's count.
    pub(super) fn row_major(name: String, shape: Vec<usize>, data: Data) -> Self {
        Self { name, strides: row_major_strides(&shape), shape, data, extras: Extras::None }
    }

    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn is_row_major(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).zip(row_major_strides(&self.shape));
        self.count() == 0 || axes.all(|((&len, &stride), dense)| len == 1 || stride == dense)
    }
}

pub(super) fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1);
    }
    strides
}

/// The elements in a shape. A dimension of 0 does not excuse the others, whose products are strides.
pub(super) fn checked_count(shape: &[usize]) -> std::result::Result<usize, String> {
    if shape.len() > MOST_DIMENSIONS {
        return Err(format!("{} dimensions are more than {MOST_DIMENSIONS}", shape.len()));
    }
    // With room for the widest type, no conversion can make the size overflow either.
    let size = shape.iter().try_fold(DType::F64.size(), |size, &len| size.checked_mul(len.max(1)));
    match size.map(isize::try_from) {
        Some(Ok(_)) => Ok(shape.iter().product()),
        _ => Err(format!("the shape {shape:?} overflows")),
    }
}

/// Reads unnamed arrays up to the end, and names them as `numpy.savez` would.
pub(super) fn read_back_to_back(
    cursor: &mut Cursor,
    mut read: impl FnMut(&mut Cursor, String) -> Result<Entry>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while entries.is_empty() || cursor.remaining() > 0 {
        if entries.len() == MOST_ARRAYS {
            return Err(cursor.here().unsupported(format!("more than {MOST_ARRAYS} arrays")));
        }
        entries.push(read(cursor, format!("arr_{}", entries.len()))?);
    }
    Ok(entries)
}
