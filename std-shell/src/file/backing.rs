//! A mapped file as a backing.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tenure_core::backing::{Backing, Geometry, Host, Paging, Preferences};
use tenure_core::{BackingError, MIB};

use super::disk::DiskFile;
use super::error::backing_error;
use super::mapping::{Mapping, PAGE};
use super::{FileError, format, os};

/// Below this limit, whole pages of the usual size would waste too much of it.
const LEAST_LIMIT_FOR_LARGE_PAGES: u64 = 32 * MIB;

/// A file as a workspace's memory, which can then be larger than RAM.
///
/// The file grows as the workspace needs it, and live data never moves. Disk space is secured before
/// it is given out, so a full disk is an error from the request, which [`FileError::from`] turns into
/// [`FileError::NoSpace`].
///
/// ```
/// use tenure::file::MappedFile;
/// use tenure::{Config, workspace::Workspace};
///
/// let file = MappedFile::temporary(std::env::temp_dir())?;
/// let mut workspace = Workspace::with_backing(file, Config::new())?;
/// let sum = workspace.scope(|scope| scope.copied(&[1, 2, 3]).map(|all| all.iter().sum::<i32>()))?;
/// assert_eq!(sum, 6);
/// # Ok::<(), tenure::file::FileError>(())
/// ```
///
/// It grows by 1 MiB at a time, or by one system page under a small limit.
#[derive(Debug)]
pub struct MappedFile {
    mapping: Arc<Mapping>,
    page_size: Option<u64>,
    left_out: Range<u64>,
}

impl MappedFile {
    /// A file in `folder` that has no name, and is gone when the process ends in any way.
    ///
    /// # Errors
    /// The file cannot be created in `folder` or mapped, or the system is not supported.
    pub fn temporary(folder: impl AsRef<Path>) -> Result<Self, FileError> {
        Ok(Self::over(Arc::new(Mapping::growable(DiskFile::temporary(folder.as_ref())?)?)))
    }

    /// Opens a file as plain bytes, and creates it if it is missing. The workspace's first block
    /// starts at the file's first byte. The file is lengthened as needed, and never erased.
    ///
    /// # Errors
    /// [`FileError::SecondWriter`] if another writer has the file open, [`FileError::HoldsTensors`]
    /// if it holds named tensors, and [`FileError::Io`] if it cannot be opened or mapped.
    ///
    /// # Safety
    ///
    /// Until this is dropped, nothing else may write to the file or shorten it. See
    /// [outside changes](super#outside-changes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let file = DiskFile::open_or_create(path.as_ref())?;
        if format::has_signature(&file)? {
            return Err(FileError::HoldsTensors);
        }
        Ok(Self::over(Arc::new(Mapping::growable(file)?)))
    }

    pub(super) fn over(mapping: Arc<Mapping>) -> Self {
        Self { mapping, page_size: None, left_out: 0..0 }
    }

    /// Commits will not secure this range. The caller does, before any of it is used.
    pub(super) fn leaving_out(self, left_out: Range<u64>) -> Self {
        Self { left_out, ..self }
    }

    /// The file's length in bytes.
    ///
    /// # Errors
    /// The operating system fails the call.
    pub fn size(&self) -> Result<u64, FileError> {
        Ok(self.mapping.file.length()?)
    }

    /// How large a new file in `folder` could grow now, if the system tells.
    pub fn available(folder: impl AsRef<Path>) -> Option<u64> {
        let folder = File::open(folder.as_ref().join(".")).ok()?;
        Some(os::free_space(&folder)?.min(os::size_limit()))
    }

    fn offsets(&self, pages: Range<u64>, call: &'static str) -> Result<Range<u64>, BackingError> {
        let (Range { start, end }, all) = (pages, self.mapping.addresses());
        let is_aligned = self.page_size.is_some_and(|size| (start | end).is_multiple_of(size));
        if is_aligned && all.start <= start && start < end && end <= all.end {
            return Ok(start - all.start..end - all.start);
        }
        Err(BackingError::new(call, "the addresses are not pages of this backing", 0))
    }
}

// SAFETY: the mapping is readable and writable, has its provenance exposed, and stays where it is
// while we share in it. Committed pages lie inside the file. A temporary file has no name to be opened
// by, and whoever opens a named one vouches for it.
unsafe impl Backing for MappedFile {
    type Place = Host;

    fn preferences(&self) -> Preferences {
        let mut preferences = Preferences::default();
        preferences.exact_initial_size = true;
        // If the size cannot be read, the first request fails and says why.
        preferences.existing_size = self.size().unwrap_or(0);
        preferences
    }

    fn reserve(&mut self, limit: Option<u64>) -> Result<Geometry, BackingError> {
        let is_large = limit.is_none_or(|limit| limit >= LEAST_LIMIT_FOR_LARGE_PAGES);
        let page_size =
            *self.page_size.get_or_insert(if is_large { PAGE } else { os::page_size() });
        Ok(Geometry::new(Paging::InPlace, self.mapping.addresses(), page_size, format::ALIGNMENT))
    }

    fn commit(&mut self, pages: Range<u64>) -> Result<(), BackingError> {
        let Range { start, end } = self.offsets(pages, "commit")?;
        self.mapping.secure(start..end.min(self.left_out.start))?;
        self.mapping.secure(start.max(self.left_out.end)..end)
    }

    fn release(&mut self, pages: Range<u64>) -> Result<(), BackingError> {
        let range = self.offsets(pages, "release")?;
        let result = self.mapping.file.give_back(range);
        result.map_err(|error| backing_error("freeing disk space", &error))
    }
}
