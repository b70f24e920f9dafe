//! Systems that cannot map past a file's end, or lack the locks. Opening is refused before any of
//! these is called.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;

use memmap2::MmapRaw;

use super::Role;

pub(crate) const IS_SUPPORTED: bool = false;

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn page_size() -> u64 {
    64 * 1024
}

pub(crate) fn open_options() -> OpenOptions {
    File::options()
}

pub(crate) fn read_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    unsupported()
}

pub(crate) fn write_at(_: &File, _: &[u8], _: u64) -> io::Result<()> {
    unsupported()
}

pub(crate) fn size_limit() -> u64 {
    u64::MAX
}

pub(crate) fn free_space(_: &File) -> Option<u64> {
    None
}

pub(crate) fn allocate(_: &File, _: Range<u64>, _: u64) -> io::Result<()> {
    unsupported()
}

pub(crate) fn deallocate(_: &File, _: Range<u64>) -> io::Result<()> {
    unsupported()
}

pub(crate) unsafe fn shift_mapping(_: &MmapRaw, _: &File, _: usize) -> io::Result<()> {
    unsupported()
}

pub(crate) fn try_lock(_: &File, _: Role) -> io::Result<bool> {
    unsupported()
}

pub(crate) fn unlock(_: &File, _: Role) -> io::Result<()> {
    unsupported()
}

pub(crate) fn has_readers(_: &File) -> io::Result<bool> {
    unsupported()
}
