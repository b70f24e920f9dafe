//! Changes to a file of tensors, and the commit that makes them last.
//!
//! A commit goes in three stages, so that some header always names a whole commit:
//!
//! 1. New data and a new directory go to unused space, and are synced.
//! 2. One header is written and synced. The other still names the commit before.
//! 3. That other one is overwritten with a copy, and the next commit's first sync covers it. Without
//!    the copy, later damage to the new header would bring back a commit whose space is reused.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use tenure_core::Scope;
use tenure_core::dtype::Element;

use super::disk::DiskFile;
use super::format::{self, DATA_START, Entry, Header, SLOTS};
use super::mapping::Mapping;
use super::os::Role;
use super::space::Space;
use super::tensors::data;
use super::{FileError, Tensors};

/// The one writer of a file of named tensors.
///
/// Changes reach readers, and outlast the writer, only through [`commit`](Self::commit). The writer
/// dereferences to the [`Tensors`] as they stand, with those changes.
///
/// Any change can fail with [`FileError::CommitInDoubt`] after a failed write or sync, and with
/// [`FileError::Io`] in a forked child or when the operating system fails a call.
///
/// ```
/// use tenure::file::{TensorWriter, Tensors};
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("model.tenure");
/// # if cfg!(not(any(target_os = "linux", target_os = "macos"))) { return Ok(()); }
/// // SAFETY: nothing but Tenure touches the file.
/// let mut writer = unsafe { TensorWriter::create(&path)? };
/// writer.insert::<f32>("bias", &[2])?.fill(0.5);
/// writer.commit()?;
/// // SAFETY: as above.
/// let tensors = unsafe { Tensors::open(&path)? };
/// assert_eq!(tensors.get("bias")?.values::<f32>()?, [0.5, 0.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The file shrinks only at its end, when the writer is dropped.
pub struct TensorWriter {
    /// Built at the first change, so that opening is cheap and leaves the file alone.
    space: Option<Space>,
    tensors: Tensors,
    /// The header to write again before the first change.
    outdated_slot: Option<usize>,
    has_changes: bool,
    is_in_doubt: bool,
}

impl TensorWriter {
    /// Makes a new file with no tensors. It appears whole or not at all.
    ///
    /// # Errors
    /// The file exists already, or cannot be written or mapped.
    ///
    /// # Safety
    ///
    /// As for [`open`](Self::open).
    pub unsafe fn create(path: impl AsRef<Path>) -> Result<Self, FileError> {
        format::check_byte_order()?;
        Self::over(DiskFile::create(path.as_ref(), &format::empty_file())?)
    }

    /// Opens a file at its last commit. Readers may have it open too.
    ///
    /// # Errors
    /// As for [`Tensors::open`], and [`FileError::SecondWriter`] if another writer has it open.
    ///
    /// # Safety
    ///
    /// Until this is dropped, nothing else may write to the file or shorten it. See
    /// [outside changes](super#outside-changes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::over(DiskFile::open(path.as_ref(), Role::Writer)?)
    }

    fn over(file: DiskFile) -> Result<Self, FileError> {
        let format::Commit { header, outdated_slot, directory } = format::read_commit(&file)?;
        let outdated_slot = outdated_slot.or(Some(1 - header.commits as usize % 2));
        let tensors = Tensors { mapping: Arc::new(Mapping::growable(file)?), header, directory };
        Ok(Self { space: None, tensors, outdated_slot, has_changes: false, is_in_doubt: false })
    }

    /// Makes a tensor of zeros to fill, in place of any that has this name.
    ///
    /// # Errors
    /// [`FileError::NoSpace`] if the file cannot grow. [`FileError::OverLimit`] if the name does
    /// not have 1 to 1024 bytes, the shape overflows or has more than 64 dimensions, or the
    /// directory is full.
    pub fn insert<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
    ) -> Result<&mut [T], FileError> {
        let entry = self.place::<T>(name, shape)?;
        self.list(name, entry);
        self.values_mut(name)
    }

    /// As [`insert`](Self::insert), for a tensor that is computed from others. `fill` gets the zeros,
    /// a [scope](Self::scope) and the tensors as they were, with any that is being replaced. If it
    /// fails or panics, they stay as they were.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert), or the error that `fill` returns.
    pub fn insert_with<T: Element, E: From<FileError>>(
        &mut self,
        name: &str,
        shape: &[usize],
        fill: impl FnOnce(&mut [T], &mut Scope<'_>, &Tensors) -> Result<(), E>,
    ) -> Result<(), E> {
        let entry = self.place::<T>(name, shape)?;
        // SAFETY: the block is new and holds zeros, which are valid. Nothing else refers to it, and
        // it stays taken until `fill` has returned.
        let values = unsafe { elements(&self.tensors.mapping, &entry).as_mut_unchecked() };
        let outcome = self.scope(|scope, tensors| fill(values, scope, tensors));
        match outcome {
            Ok(()) => self.list(name, entry),
            Err(_) => self.discard(&entry),
        }
        outcome
    }

    /// The elements of a tensor that is not committed yet.
    ///
    /// # Errors
    /// There is no such tensor, it is committed, or its elements are not of type `T`.
    pub fn values_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T], FileError> {
        self.tensors.mapping.file.check_process()?;
        let tensor = self.tensors.get(name)?;
        if tensor.entry.checksum.is_some() {
            return Err(FileError::Immutable(name.to_owned()));
        }
        tensor.check_type::<T>()?;
        // SAFETY: no reader knows of the block, and our own views borrow `self`. It has only ever
        // held zeros and values of this type.
        Ok(unsafe { elements(&self.tensors.mapping, tensor.entry).as_mut_unchecked() })
    }

    /// Removes a tensor.
    ///
    /// # Errors
    /// [`FileError::NoSuchTensor`] if there is none.
    pub fn remove(&mut self, name: &str) -> Result<(), FileError> {
        self.tensors.get(name)?;
        self.prepare()?;
        if let Some(entry) = self.tensors.directory.remove(name) {
            self.discard(&entry);
        }
        self.has_changes = true;
        Ok(())
    }

    /// Runs one cycle of a workspace whose scratch memory is the file's unused space.
    ///
    /// # Errors
    /// The error that `work` returns, or [`FileError::NoSpace`] if the disk is too full to begin.
    pub fn scope<R, E: From<FileError>>(
        &mut self,
        work: impl FnOnce(&mut Scope<'_>, &Tensors) -> Result<R, E>,
    ) -> Result<R, E> {
        let (space, tensors) = self.prepare()?;
        space.reclaim();
        space.secure_tail().map_err(FileError::from)?;
        space.workspace.scope(|scope| work(scope, tensors))
    }

    /// Makes all changes since the last commit durable, and visible to new readers, at once.
    ///
    /// # Errors
    /// If there is no room for the directory, nothing has changed and the call can be repeated. If
    /// a write or sync fails, the file holds this commit or the one before, whole, and the writer
    /// refuses further changes with [`FileError::CommitInDoubt`].
    pub fn commit(&mut self) -> Result<(), FileError> {
        if !self.has_changes {
            return Ok(());
        }
        let commits = self.tensors.header.commits.checked_add(1);
        let commits = commits.ok_or(FileError::OverLimit("the count of commits overflows"))?;
        let (space, tensors) = self.prepare()?;
        let directory_offset = space.take(tensors.directory.encoded_size())?;

        // After a failed sync the system may drop the pages, and a second try would wrongly succeed.
        self.is_in_doubt = true;
        let Tensors { mapping, directory, .. } = &mut self.tensors;
        // SAFETY: the entries lie inside the file, and every mutable view borrows `self`.
        let bytes = directory.seal(|entry| crc32fast::hash(unsafe { data(mapping, entry) }));
        let ends = directory.iter().map(|(_, entry)| entry.extent().end);
        let header = Header {
            tensors: ends.len() as u32,
            commits,
            length: ends.fold(DATA_START.max(directory_offset + bytes.len() as u64), u64::max),
            directory_offset,
            directory_size: bytes.len() as u64,
            directory_checksum: crc32fast::hash(&bytes),
        };
        let (slot, encoded) = (commits as usize % 2, header.encode());
        mapping.file.write_at(&bytes, directory_offset)?;
        mapping.sync()?;
        mapping.file.write_at(&encoded, SLOTS[slot])?;
        mapping.file.sync()?;
        mapping.file.write_at(&encoded, SLOTS[1 - slot])?;
        (self.is_in_doubt, self.has_changes) = (false, false);

        let (space, tensors) = self.prepare()?;
        space.free_after_commit(std::mem::replace(&mut tensors.header, header).directory_offset);
        space.committed();
        Ok(())
    }

    /// Gets ready for a change.
    fn prepare(&mut self) -> Result<(&mut Space, &mut Tensors), FileError> {
        if self.is_in_doubt {
            return Err(FileError::CommitInDoubt);
        }
        let Tensors { mapping, header, directory } = &self.tensors;
        mapping.file.check_process()?;
        if let Some(slot) = self.outdated_slot {
            // The header that we read may be only in the cache: the last writer may have been killed,
            // or its sync may have failed. One copy must be on the disk before old space is reused.
            self.is_in_doubt = true;
            mapping.file.sync()?;
            mapping.file.write_at(&header.encode(), SLOTS[slot])?;
            mapping.file.sync()?;
            (self.is_in_doubt, self.outdated_slot) = (false, None);
        }
        let space = match &mut self.space {
            Some(space) => space,
            none => none.insert(Space::rebuild(mapping.clone(), &directory.extents(header))?),
        };
        Ok((space, &mut self.tensors))
    }

    /// A tensor of zeros that is not in the directory yet.
    fn place<T: Element>(&mut self, name: &str, shape: &[usize]) -> Result<Entry, FileError> {
        let mut entry = Entry::new(name, T::DTYPE, shape).map_err(FileError::OverLimit)?;
        self.tensors.directory.check_room(name, &entry).map_err(FileError::OverLimit)?;
        let (space, Tensors { mapping, .. }) = self.prepare()?;
        let old_length = mapping.file.length()?;
        entry.offset = space.take(entry.size)?;
        // What the file has just grown by reads as zeros, and need not be brought into memory.
        let reused = old_length.saturating_sub(entry.offset).min(entry.size as u64);
        // SAFETY: the block was just taken, so it lies inside the file and nothing refers to it.
        unsafe { mapping.pointer(entry.offset).write_bytes(0, reused as usize) };
        Ok(entry)
    }

    fn list(&mut self, name: &str, entry: Entry) {
        if let Some(old) = self.tensors.directory.insert(name, entry) {
            self.discard(&old);
        }
        self.has_changes = true;
    }

    fn discard(&mut self, entry: &Entry) {
        let space = self.space.as_mut().expect("a change comes after `prepare`");
        match entry.checksum {
            Some(_) => space.free_after_commit(entry.offset),
            None => space.free(entry.offset),
        }
    }
}

fn elements<T>(mapping: &Mapping, entry: &Entry) -> *mut [T] {
    let start = mapping.pointer(entry.offset).cast();
    std::ptr::slice_from_raw_parts_mut(start, entry.size / size_of::<T>())
}

impl Deref for TensorWriter {
    type Target = Tensors;

    fn deref(&self) -> &Tensors {
        &self.tensors
    }
}

impl fmt::Debug for TensorWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorWriter").field(&self.tensors).finish()
    }
}

/// Cuts scratch space and uncommitted tensors off the end of the file.
impl Drop for TensorWriter {
    fn drop(&mut self) {
        let Some(mut space) = self.space.take() else { return };
        if self.is_in_doubt {
            return;
        }
        space.reclaim();
        let end = space.end_of_retired().max(self.tensors.header.length);
        drop(space);
        // A file that stays longer is as good.
        let _ = self.tensors.mapping.file.shorten_to(end);
    }
}
