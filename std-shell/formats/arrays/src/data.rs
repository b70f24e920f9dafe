//! Where an array's bytes are, and how they are stored.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use memmap2::Mmap;
use tenure_core::dtype::DType;

use crate::minifloat::Minifloat;

const MOST_DIMENSIONS: usize = 64;

pub(super) enum Bytes<'b> {
    Borrowed(&'b [u8]),
    Mapped(Mmap),
}

impl Bytes<'_> {
    pub(super) fn get(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Mapped(mapping) => mapping,
        }
    }
}

pub(super) type Decoder<'f> = Box<dyn Read + Send + 'f>;

/// One file inside a zip file.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) packed: Range<usize>,
    /// Once unpacked.
    pub(super) len: u64,
    pub(super) checksum: u32,
    /// `None` if it is stored as it is.
    pub(super) decoder: Option<fn(&[u8]) -> Decoder<'_>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub(super) const NATIVE: Self =
        if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// How stored bytes stand for elements.
#[derive(Clone, Debug)]
pub(super) enum Encoding {
    Plain,
    /// They are read as `f32`, which holds each exactly.
    Minifloat(&'static Minifloat),
    /// The file gives only the size of an element, which is that of the data's type.
    Untyped,
    /// The data counts as empty.
    Unreadable {
        cause: String,
        /// What it says, if it is a few letters.
        word: Option<String>,
    },
}

/// A run of elements that lies wholly inside its file or member.
#[derive(Clone, Debug)]
pub(super) struct Data {
    pub(super) dtype: DType,
    pub(super) order: ByteOrder,
    pub(super) member: Option<Arc<Member>>,
    pub(super) start: u64,
    pub(super) count: usize,
    pub(super) encoding: Encoding,
}

impl Data {
    pub(super) fn size(&self) -> usize {
        match self.encoding {
            Encoding::Minifloat(kind) => kind.size_of(self.count),
            _ => self.count * self.dtype.size(),
        }
    }

    pub(super) fn is_swapped(&self) -> bool {
        self.order != ByteOrder::NATIVE && self.dtype.size() > 1
    }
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
