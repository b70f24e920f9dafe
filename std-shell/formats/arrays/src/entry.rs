//! What the headers say about an array.

use std::collections::HashMap;
use std::sync::Arc;

use tenure_core::dtype::DType;

use crate::Result;
use crate::cursor::Cursor;
use crate::data::{ByteOrder, Data, Encoding};

pub(super) const MOST_ARRAYS: usize = 1 << 20;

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

    /// An array that is only listed.
    pub(super) fn unreadable(name: String, cause: String, word: Option<String>) -> Self {
        let (dtype, order, encoding) =
            (DType::U8, ByteOrder::NATIVE, Encoding::Unreadable { cause, word });
        Self::row_major(
            name,
            vec![0],
            Data { dtype, order, member: None, start: 0, count: 0, encoding },
        )
    }

    pub(super) fn is_readable(&self) -> bool {
        matches!(self.data.encoding, Encoding::Plain | Encoding::Minifloat(_))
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
