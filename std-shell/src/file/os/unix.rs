//! Linux and macOS.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

use memmap2::MmapRaw;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::Role;

pub(crate) const IS_SUPPORTED: bool = true;

pub(crate) fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// Options with which opening a named pipe by mistake does not wait for its other end.
pub(crate) fn open_options() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags(libc::O_NONBLOCK);
    options
}

pub(crate) fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    check_size_limit(offset + bytes.len() as u64)?;
    file.write_all_at(bytes, offset)
}

pub(crate) fn size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// Going past the limit would raise `SIGXFSZ`, which ends the process.
fn check_size_limit(end: u64) -> io::Result<()> {
    if end > size_limit() { Err(Errno::FBIG.into()) } else { Ok(()) }
}

/// The free bytes on the disk that `file` is on, if its file system counts them.
pub(crate) fn free_space(file: &File) -> Option<u64> {
    let figures = rustix::fs::fstatvfs(file).ok().filter(|figures| figures.f_blocks > 0)?;
    Some(figures.f_bavail.saturating_mul(figures.f_frsize))
}

/// Puts disk blocks behind `range` of a file of `length` bytes, and keeps what it holds. Nothing
/// may be writing to the range.
pub(crate) fn allocate(file: &File, range: Range<u64>, length: u64) -> io::Result<()> {
    check_size_limit(range.end)?;
    // A call that is bound to fail would first fill the disk under every other program.
    let growth = range.end.saturating_sub(length.max(range.start));
    let holes = (range.end - range.start).saturating_sub(file.metadata()?.blocks() * 512);
    if free_space(file).is_some_and(|free| growth.max(holes) > free) {
        return Err(Errno::NOSPC.into());
    }
    #[cfg(target_os = "linux")]
    match rustix::io::retry_on_intr(|| {
        let mode = rustix::fs::FallocateFlags::empty();
        rustix::fs::fallocate(file, mode, range.start, range.end - range.start)
    }) {
        Err(Errno::OPNOTSUPP) => {}
        result => return Ok(result?),
    }
    allocate_by_writing(file, range, length)
}

/// Only a part that reads as zeros can be a hole, so nothing else is written to.
fn allocate_by_writing(file: &File, range: Range<u64>, length: u64) -> io::Result<()> {
    const LEAST_HOLE: usize = 4096;
    let mut buffer = vec![0; 256 * LEAST_HOLE];
    for start in range.clone().step_by(buffer.len()) {
        let len = (range.end - start).min(buffer.len() as u64);
        let chunk = &mut buffer[..len as usize];
        let (old, new) = chunk.split_at_mut(length.saturating_sub(start).min(len) as usize);
        file.read_exact_at(old, start)?;
        new.fill(0);
        let mut offset = start;
        for part in old.chunks(LEAST_HOLE).chain([&*new]) {
            if part.iter().all(|&byte| byte == 0) {
                file.write_all_at(part, offset)?;
            }
            offset += part.len() as u64;
        }
    }
    // A network file system may report a lack of space only now.
    file.sync_data()
}

/// Gives the disk blocks behind `range` back, where the file system can.
#[cfg(target_os = "linux")]
pub(crate) fn deallocate(file: &File, range: Range<u64>) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    match rustix::io::retry_on_intr(|| fallocate(file, mode, range.start, range.end - range.start))
    {
        Err(Errno::OPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn deallocate(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

/// Maps `file` anew, so that its first byte lies `skip` bytes into `map`.
///
/// # Safety
/// Nothing may refer to the mapped bytes. `skip` must be whole pages, and less than the length.
pub(crate) unsafe fn shift_mapping(map: &MmapRaw, file: &File, skip: usize) -> io::Result<()> {
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
    // SAFETY: only addresses that `map` owns are replaced, and it unmaps them when it is dropped.
    unsafe {
        rustix::mm::mmap(
            map.as_mut_ptr().add(skip).cast(),
            map.len() - skip,
            access,
            flags,
            file,
            0,
        )?;
    }
    Ok(())
}

/// These locks belong to the open file and not to the process, so they also work between threads.
/// `File::try_lock` will not do: it is one lock for the whole file, and we need two.
fn lock_call(
    file: &File,
    command: libc::c_int,
    kind: libc::c_short,
    role: Role,
) -> io::Result<libc::flock> {
    // SAFETY: the structure holds only integers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (role as _, 1);
    // SAFETY: the file is open, and the lock commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}

/// `Ok(false)` means that someone else's lock is in the way.
pub(crate) fn try_lock(file: &File, role: Role) -> io::Result<bool> {
    let kind = if role == Role::Writer { libc::F_WRLCK } else { libc::F_RDLCK };
    match lock_call(file, libc::F_OFD_SETLK, kind as _, role) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        result => result.map(|_| true),
    }
}

pub(crate) fn unlock(file: &File, role: Role) -> io::Result<()> {
    lock_call(file, libc::F_OFD_SETLK, libc::F_UNLCK as _, role).map(drop)
}

pub(crate) fn has_readers(file: &File) -> io::Result<bool> {
    let obstacle = lock_call(file, libc::F_OFD_GETLK, libc::F_WRLCK as _, Role::Reader)?;
    Ok(obstacle.l_type != libc::F_UNLCK as libc::c_short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparse_file_larger_than_the_disk_is_refused_before_it_takes_any_block() -> io::Result<()> {
        let file = tempfile::tempfile()?;
        let length =
            free_space(&file).map(|free| 2 * free).filter(|&length| file.set_len(length).is_ok());
        let Some(length) = length else {
            tenure_test_support::skip("a sparse file cannot be made here");
            return Ok(());
        };
        assert_eq!(
            allocate(&file, 0..length, length).unwrap_err().kind(),
            io::ErrorKind::StorageFull
        );
        assert_eq!(file.metadata()?.blocks(), 0);
        Ok(())
    }

    #[test]
    fn allocating_by_writing_fills_holes_and_keeps_contents() -> io::Result<()> {
        const END: u64 = 3 << 20;
        let file = tempfile::tempfile()?;
        file.write_all_at(b"kept", 1_500_000)?;
        allocate_by_writing(&file, 0..END, 1_500_004)?;

        let mut expected = vec![0; END as usize];
        expected[1_500_000..][..4].copy_from_slice(b"kept");
        let mut found = vec![1; END as usize];
        file.read_exact_at(&mut found, 0)?;
        assert!(found == expected);
        assert!(file.metadata()?.blocks() * 512 >= END);
        Ok(())
    }
}
