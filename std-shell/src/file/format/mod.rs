//! The layout of a file of tensors, as in `docs/internals/formats.md`. Nothing read is trusted.

mod directory;
mod header;

use std::io;

pub(super) use directory::{Directory, Entry};
pub(super) use header::{Header, SLOTS};

use super::FileError;
use super::disk::DiskFile;

/// Of every tensor and of the directory: a cache line, and the widest vector.
pub(super) const ALIGNMENT: u64 = 64;
/// Where the headers' pages end.
pub(super) const DATA_START: u64 = 8192;
/// A writer that is busy with the headers can spoil a look at them, but not time after time.
const MOST_LOOKS: usize = 16;

/// A file's last commit, checked in all but the tensors' data.
pub(super) struct Commit {
    pub(super) header: Header,
    /// A slot that does not hold `header`.
    pub(super) outdated_slot: Option<usize>,
    pub(super) directory: Directory,
}

fn damaged(offset: u64, cause: &'static str) -> FileError {
    FileError::Damaged { offset, cause }
}

pub(super) fn check_byte_order() -> Result<(), FileError> {
    if cfg!(target_endian = "big") {
        return Err(FileError::Unsupported("files of tensors need a little-endian machine"));
    }
    Ok(())
}

/// A file with no tensors.
pub(super) fn empty_file() -> Vec<u8> {
    let mut bytes = vec![0; DATA_START as usize];
    for slot in SLOTS {
        bytes[slot as usize..][..header::SIZE].copy_from_slice(&Header::EMPTY.encode());
    }
    bytes
}

/// What lies past the file's end reads as zeros.
fn read_slots(file: &DiskFile) -> io::Result<[[u8; header::SIZE]; 2]> {
    let length = file.length()?;
    let mut slots = [[0; header::SIZE]; 2];
    for (bytes, offset) in slots.iter_mut().zip(SLOTS) {
        let present = length.saturating_sub(offset).min(header::SIZE as u64);
        file.read_at(&mut bytes[..present as usize], offset)?;
    }
    Ok(slots)
}

pub(super) fn has_signature(file: &DiskFile) -> io::Result<bool> {
    Ok(read_slots(file)?.iter().any(header::has_signature))
}

fn read_header(file: &DiskFile) -> Result<(Header, Option<usize>), FileError> {
    let mut slots = read_slots(file)?;
    for _ in 1..MOST_LOOKS {
        if let Ok(newest) = header::newest(&slots) {
            return Ok(newest);
        }
        if std::mem::replace(&mut slots, read_slots(file)?) == slots {
            break;
        }
    }
    match (header::newest(&slots), file.length()?) {
        (Err(FileError::Damaged { .. }), found @ ..DATA_START) => {
            Err(FileError::Shortened { found, needed: DATA_START })
        }
        (result, _) => result,
    }
}

pub(super) fn read_commit(file: &DiskFile) -> Result<Commit, FileError> {
    check_byte_order()?;
    let (header, outdated_slot) = read_header(file)?;
    // Asked only now, because a writer may have lengthened the file for this very header.
    let found = file.length()?;
    if found < header.length {
        return Err(FileError::Shortened { found, needed: header.length });
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(header.directory_size as usize).map_err(io::Error::from)?;
    bytes.resize(header.directory_size as usize, 0);
    file.read_at(&mut bytes, header.directory_offset)?;
    Ok(Commit { directory: Directory::decode(&bytes, &header)?, header, outdated_slot })
}

/// Takes fields off the start of some bytes. `None` means that too few are left.
struct Fields<'b>(&'b [u8]);

impl<'b> Fields<'b> {
    fn bytes(&mut self, len: usize) -> Option<&'b [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
