//! Tells from a program's file whether the loader will preload anything into it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache};

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("is statically linked")]
    Static,
    #[error("is set-user-ID or set-group-ID")]
    Privileged,
    #[error("is not built for 64-bit glibc")]
    Foreign,
}

/// `None` also for a script, and for a file that cannot be read.
pub fn obstacle(path: &Path) -> Option<Obstacle> {
    if path.metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Some(Obstacle::Privileged);
    }
    let file = &ReadCache::new(File::open(path).ok()?);
    if FileKind::parse(file).ok()? == FileKind::Elf32 {
        return Some(Obstacle::Foreign);
    }
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, file).ok()?;
    match segments.iter().find_map(|segment| segment.interpreter(endian, file).ok()?) {
        None => Some(Obstacle::Static),
        Some(loader) if String::from_utf8_lossy(loader).contains("musl") => Some(Obstacle::Foreign),
        Some(_) => None,
    }
}
