//! The list of a file's tensors.

use std::collections::BTreeMap;
use std::ops::Range;

use tenure_core::dtype::DType;

use super::{Fields, Header, damaged};
use crate::file::FileError;

pub(super) const MOST_TENSORS: usize = 1 << 20;
pub(super) const MOST_BYTES: usize = 64 << 20;
const LONGEST_NAME: usize = 1024;
const MOST_DIMENSIONS: usize = 64;
const FIXED_FIELDS: usize = 16;

/// A type's code is its place here, counted from 1. Files depend on this order.
const TYPES: [DType; 13] = {
    use DType::*;
    [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64]
};

#[derive(Debug)]
pub(crate) struct Entry {
    pub dtype: DType,
    pub shape: Box<[usize]>,
    pub offset: u64,
    pub size: usize,
    /// Of the data. `None` until a commit takes it.
    pub checksum: Option<u32>,
}

impl Entry {
    /// A tensor that has no place yet, or the limit that it breaks.
    pub(crate) fn new(name: &str, dtype: DType, shape: &[usize]) -> Result<Self, &'static str> {
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err("a tensor's name must have 1 to 1024 bytes");
        }
        if shape.len() > MOST_DIMENSIONS {
            return Err("a tensor can have at most 64 dimensions");
        }
        if !TYPES.contains(&dtype) {
            return Err("the format has no code for the element type");
        }
        // An empty tensor's other dimensions count too, so that no stride can overflow.
        let span = shape
            .iter()
            .try_fold(dtype.size(), |span, &dimension| span.checked_mul(dimension.max(1)))
            .filter(|&span| span <= isize::MAX as usize)
            .ok_or("a tensor's shape overflows")?;
        let size = if shape.contains(&0) { 0 } else { span };
        Ok(Self { dtype, shape: shape.into(), offset: 0, size, checksum: None })
    }

    pub(crate) fn extent(&self) -> Range<u64> {
        self.offset..self.offset + self.size as u64
    }

    fn encoded_size(&self, name: &str) -> usize {
        FIXED_FIELDS + self.shape.len() * size_of::<u64>() + name.len()
    }

    fn decode<'b>(fields: &mut Fields<'b>) -> Result<(&'b str, Self), &'static str> {
        let mut split = || {
            let (offset, checksum) = (fields.u64()?, fields.u32()?);
            let [code, rank] = fields.array()?;
            let name_len = u16::from_le_bytes(fields.array()?);
            let shape = fields.bytes(usize::from(rank) * size_of::<u64>())?;
            Some((offset, checksum, code, shape, fields.bytes(name_len.into())?))
        };
        let (offset, checksum, code, shape, name) =
            split().ok_or("the directory ends inside an entry")?;
        let name = str::from_utf8(name).map_err(|_| "a tensor's name is not UTF-8")?;
        let dtype = *TYPES.get(usize::from(code).wrapping_sub(1)).ok_or("unknown element type")?;
        let shape: Vec<usize> = (shape.as_chunks().0.iter())
            .map(|&dimension| u64::from_le_bytes(dimension).try_into().unwrap_or(usize::MAX))
            .collect();
        Ok((name, Self { offset, checksum: Some(checksum), ..Self::new(name, dtype, &shape)? }))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Directory {
    entries: BTreeMap<Box<str>, Entry>,
    encoded_size: usize,
}

impl Directory {
    pub(crate) fn get(&self, name: &str) -> Option<(&str, &Entry)> {
        self.entries.get_key_value(name).map(|(name, entry)| (&**name, entry))
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(name, entry)| (&**name, entry))
    }

    /// Refuses an entry with which the directory could not be read back.
    pub(crate) fn check_room(&self, name: &str, entry: &Entry) -> Result<(), &'static str> {
        let replaced = self.entries.get(name).map(|old| old.encoded_size(name));
        if replaced.is_none() && self.entries.len() == MOST_TENSORS {
            return Err("a file can hold at most 1,048,576 tensors");
        }
        if self.encoded_size - replaced.unwrap_or(0) + entry.encoded_size(name) > MOST_BYTES {
            return Err("a file's names and shapes can take at most 64 MiB");
        }
        Ok(())
    }

    /// Returns the entry that had the name before.
    pub(crate) fn insert(&mut self, name: &str, entry: Entry) -> Option<Entry> {
        self.encoded_size += entry.encoded_size(name);
        let old = self.entries.insert(name.into(), entry)?;
        self.encoded_size -= old.encoded_size(name);
        Some(old)
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Entry> {
        let old = self.entries.remove(name)?;
        self.encoded_size -= old.encoded_size(name);
        Some(old)
    }

    pub(crate) fn encoded_size(&self) -> usize {
        self.encoded_size
    }

    /// Encodes the directory for a commit. Entries with no checksum get one from `checksum`.
    pub(crate) fn seal(&mut self, checksum: impl Fn(&Entry) -> u32) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_size);
        for (name, entry) in &mut self.entries {
            let checksum = entry.checksum.unwrap_or_else(|| checksum(entry));
            entry.checksum = Some(checksum);
            let code = TYPES.iter().take_while(|&&dtype| dtype != entry.dtype).count() + 1;
            bytes.extend(entry.offset.to_le_bytes());
            bytes.extend(checksum.to_le_bytes());
            bytes.extend([code as u8, entry.shape.len() as u8]);
            bytes.extend((name.len() as u16).to_le_bytes());
            bytes.extend(entry.shape.iter().flat_map(|&length| (length as u64).to_le_bytes()));
            bytes.extend(name.as_bytes());
        }
        bytes
    }

    /// Every entry that it returns lies inside `header.length`, and apart from all else.
    pub(super) fn decode(bytes: &[u8], header: &Header) -> Result<Self, FileError> {
        let start = header.directory_offset;
        if crc32fast::hash(bytes) != header.directory_checksum {
            return Err(damaged(start, "the directory does not match its checksum"));
        }
        let (mut directory, mut fields, mut previous) = (Self::default(), Fields(bytes), "");
        for _ in 0..header.tensors {
            let position = start + directory.encoded_size as u64;
            let (name, entry) =
                Entry::decode(&mut fields).map_err(|cause| damaged(position, cause))?;
            if std::mem::replace(&mut previous, name) >= name {
                return Err(damaged(position, "a name is repeated or out of order"));
            }
            if !header.admits(entry.offset, entry.size as u64) {
                return Err(damaged(position, "a tensor is misaligned or out of bounds"));
            }
            directory.insert(name, entry);
        }
        if !fields.0.is_empty() {
            return Err(damaged(start, "the directory goes on after its last entry"));
        }
        match directory.extents(header).windows(2).find(|pair| pair[0].end > pair[1].start) {
            Some(pair) => Err(damaged(pair[1].start, "a tensor overlaps another or the directory")),
            None => Ok(directory),
        }
    }

    /// The places of the tensors and of the directory that `header` names, lowest first.
    pub(crate) fn extents(&self, header: &Header) -> Vec<Range<u64>> {
        let own = header.directory_offset..header.directory_offset + header.directory_size;
        let all = self.entries.values().map(Entry::extent).chain([own]);
        let mut extents: Vec<_> = all.filter(|extent| !extent.is_empty()).collect();
        extents.sort_unstable_by_key(|extent| extent.start);
        extents
    }
}
