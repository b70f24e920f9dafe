//! What the tests share. Each test has a folder to itself, and changes a file by hand only while it
//! is closed, which is what makes the openers here sound.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tenure::file::{FileError, MappedFile};

pub type Outcome = Result<(), FileError>;

/// A folder, and a path in it where nothing is yet.
pub fn fresh_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.tenure");
    (folder, path)
}

pub fn open_plain(path: &Path) -> Result<MappedFile, FileError> {
    // SAFETY: see the top of the file.
    unsafe { MappedFile::open(path) }
}
