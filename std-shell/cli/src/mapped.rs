//! Notices an input that another program cuts short while it is mapped.
//!
//! Reading a page that is gone raises SIGBUS, which `ending` answers. But the rest of the last page
//! reads as zeros, and a system call fails with "bad address", so the lengths are checked too.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

struct Mapped {
    path: PathBuf,
    /// Open, because a file that is replaced by renaming stays whole.
    file: File,
    len: u64,
}

static MAPPED: Mutex<Vec<Mapped>> = Mutex::new(Vec::new());

/// Call this before mapping `path`. If it cannot be opened, mapping it will say why.
pub fn note(path: &Path) {
    if path.is_file()
        && let Ok(file) = File::open(path)
        && let Ok(metadata) = file.metadata()
    {
        let mapped = Mapped { path: path.to_owned(), file, len: metadata.len() };
        MAPPED.lock().unwrap_or_else(PoisonError::into_inner).push(mapped);
    }
}

/// Whether what was read from the files can be trusted.
pub fn check() -> io::Result<()> {
    for Mapped { path, file, len } in MAPPED.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        if file.metadata()?.len() < *len {
            let cause = format!("{} was cut short while it was being read", path.display());
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
        }
    }
    Ok(())
}
