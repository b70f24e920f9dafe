//! The two headers, each of which names a commit.

use super::directory::{MOST_BYTES, MOST_TENSORS};
use super::{ALIGNMENT, DATA_START, Fields, damaged};
use crate::file::FileError;

/// A page apart, so that a torn write to one cannot reach the other.
pub(crate) const SLOTS: [u64; 2] = [0, 4096];
pub(super) const SIZE: usize = 64;
const SIGNATURE: [u8; 8] = *b"\x89TENURE\n";
const VERSION: u32 = 1;
const CHECKED: usize = SIZE - size_of::<u32>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub tensors: u32,
    /// How many commits there have been.
    pub commits: u64,
    /// No part of the commit lies beyond this.
    pub length: u64,
    pub directory_offset: u64,
    pub directory_size: u64,
    pub directory_checksum: u32,
}

impl Header {
    pub(crate) const EMPTY: Self = Self {
        tensors: 0,
        commits: 0,
        length: DATA_START,
        directory_offset: 0,
        directory_size: 0,
        directory_checksum: 0,
    };

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = SIGNATURE.to_vec();
        bytes.extend([VERSION, self.tensors].into_iter().flat_map(u32::to_le_bytes));
        let wide = [self.commits, self.length, self.directory_offset, self.directory_size];
        bytes.extend(wide.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(self.directory_checksum.to_le_bytes());
        bytes.resize(CHECKED, 0);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` unless these are the very bytes that we would write, with every field in range.
    fn decode(bytes: &[u8; SIZE]) -> Option<Self> {
        let mut fields = Fields(&bytes[SIGNATURE.len() + size_of_val(&VERSION)..]);
        let header = Self {
            tensors: fields.u32()?,
            commits: fields.u64()?,
            length: fields.u64()?,
            directory_offset: fields.u64()?,
            directory_size: fields.u64()?,
            directory_checksum: fields.u32()?,
        };
        if header.encode() == bytes && header.is_in_range() { Some(header) } else { None }
    }

    /// Whether a tensor or the directory may lie there. What is empty has no place, and says 0.
    pub(crate) fn admits(&self, offset: u64, size: u64) -> bool {
        if size == 0 {
            return offset == 0;
        }
        offset >= DATA_START
            && offset.is_multiple_of(ALIGNMENT)
            && offset.checked_add(size).is_some_and(|end| end <= self.length)
    }

    fn is_in_range(&self) -> bool {
        self.length >= DATA_START
            && self.tensors as usize <= MOST_TENSORS
            && self.directory_size <= MOST_BYTES as u64
            && self.admits(self.directory_offset, self.directory_size)
    }
}

pub(super) fn has_signature(bytes: &[u8; SIZE]) -> bool {
    bytes.starts_with(&SIGNATURE)
}

fn is_whole(bytes: &[u8; SIZE]) -> bool {
    has_signature(bytes) && bytes[CHECKED..] == crc32fast::hash(&bytes[..CHECKED]).to_le_bytes()
}

/// The header of the last commit, and any slot that holds something else.
pub(super) fn newest(slots: &[[u8; SIZE]; 2]) -> Result<(Header, Option<usize>), FileError> {
    // A torn header's version counts only if there is nothing better to go by.
    let is_any_whole = slots.iter().any(is_whole);
    let is_believed = if is_any_whole { is_whole } else { has_signature };
    let version = |slot: &[u8; SIZE]| Fields(&slot[SIGNATURE.len()..]).u32();
    match slots.iter().filter(|slot| is_believed(slot)).filter_map(version).max() {
        None => return Err(FileError::NotAWorkspaceFile),
        Some(found) if found > VERSION => {
            return Err(FileError::NewerFormat { found, supported: VERSION });
        }
        Some(_) => {}
    }
    let read = |slot: usize| match Header::decode(&slots[slot]) {
        None if is_whole(&slots[slot]) => {
            Err(damaged(SLOTS[slot], "a field of the header is out of range"))
        }
        header => Ok(header),
    };
    match (read(0)?, read(1)?) {
        (None, None) => Err(damaged(0, "neither header matches its checksum")),
        (Some(first), Some(second)) if first == second => Ok((first, None)),
        (Some(first), Some(second)) if first.commits == second.commits => {
            Err(damaged(0, "the headers disagree about the same commit"))
        }
        (Some(first), Some(second)) if first.commits > second.commits => Ok((first, Some(1))),
        (Some(first), None) => Ok((first, Some(1))),
        (_, Some(second)) => Ok((second, Some(0))),
    }
}
