//! Views of a file's tensors.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tenure_core::dtype::{DType, Element};
use tenure_core::view::{AnyView, MAX_RANK};

use super::FileError;
use super::disk::DiskFile;
use super::format::{self, Directory, Entry, Header};
use super::mapping::Mapping;
use super::os::Role;

/// The named tensors of a file, viewed where they lie.
///
/// From [`open`](Self::open), they are those of the last commit at that moment, and stay so whatever
/// a [`TensorWriter`](super::TensorWriter) does afterwards. Open the file again to see later commits.
/// The [module](super) has an example.
pub struct Tensors {
    pub(super) mapping: Arc<Mapping>,
    pub(super) header: Header,
    /// Every entry lies inside the mapped file, apart from the others.
    pub(super) directory: Directory,
}

impl Tensors {
    /// Opens a file for reading. This checks the headers and the directory and reads no data, so its
    /// cost depends on the number of tensors and not on their size.
    ///
    /// # Errors
    /// The file cannot be opened or mapped, is not a file of tensors, has a newer format, or is
    /// shortened or damaged.
    ///
    /// # Safety
    ///
    /// Until this is dropped, nothing but a [`TensorWriter`](super::TensorWriter) may write to the
    /// file or shorten it. See [outside changes](super#outside-changes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        // With the lock taken first, no commit that we can see has its space reused.
        let file = DiskFile::open(path.as_ref(), Role::Reader)?;
        let format::Commit { header, directory, .. } = format::read_commit(&file)?;
        Ok(Self { mapping: Arc::new(Mapping::read_only(file, header.length)?), header, directory })
    }

    /// The tensor of this name.
    ///
    /// # Errors
    /// [`FileError::NoSuchTensor`] if there is none.
    pub fn get(&self, name: &str) -> Result<StoredTensor<'_>, FileError> {
        let (name, entry) =
            self.directory.get(name).ok_or_else(|| FileError::NoSuchTensor(name.to_owned()))?;
        Ok(StoredTensor { name, entry, mapping: &self.mapping })
    }

    /// Every tensor, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = StoredTensor<'_>> {
        let mapping = &*self.mapping;
        self.directory.iter().map(move |(name, entry)| StoredTensor { name, entry, mapping })
    }

    /// How many commits the file has had.
    pub fn commits(&self) -> u64 {
        self.header.commits
    }

    /// [Verifies](StoredTensor::verify) every tensor.
    ///
    /// # Errors
    /// [`FileError::DamagedTensor`] for the first one that is damaged.
    pub fn verify(&self) -> Result<(), FileError> {
        self.iter().try_for_each(|tensor| tensor.verify())
    }
}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// One tensor in a file.
#[derive(Clone, Copy)]
pub struct StoredTensor<'f> {
    name: &'f str,
    pub(super) entry: &'f Entry,
    mapping: &'f Mapping,
}

impl<'f> StoredTensor<'f> {
    /// Its name.
    pub fn name(&self) -> &'f str {
        self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.entry.dtype
    }

    /// Its dimensions, outermost first. A scalar has none.
    pub fn shape(&self) -> &'f [usize] {
        &self.entry.shape
    }

    /// Its elements in row-major order as little-endian bytes, aligned to 64.
    pub fn as_bytes(&self) -> &'f [u8] {
        // SAFETY: the entry is one of a `Tensors` that is borrowed for `'f`.
        unsafe { data(self.mapping, self.entry) }
    }

    /// Its elements in row-major order. This takes constant time, except that `bool`s are checked.
    ///
    /// # Errors
    /// [`FileError::WrongType`] if they are not of type `T`, and [`FileError::DamagedTensor`] if a
    /// `bool` is neither 0 nor 1.
    pub fn values<T: Element>(&self) -> Result<&'f [T], FileError> {
        self.check_type::<T>()?;
        T::slice_from_bytes(self.as_bytes())
            .ok_or_else(|| self.damaged("a bool is neither 0 nor 1"))
    }

    /// Its elements with their shape, whatever their type.
    ///
    /// # Errors
    /// [`FileError::OverLimit`] if a view cannot have its shape, and [`FileError::DamagedTensor`]
    /// if a `bool` is neither 0 nor 1.
    pub fn view(&self) -> Result<AnyView<'f>, FileError> {
        if self.shape().len() > MAX_RANK {
            return Err(FileError::OverLimit(
                "the tensor has more dimensions than a view can have",
            ));
        }
        if self.dtype() == DType::Bool {
            self.values::<bool>()?;
        }
        AnyView::from_bytes(self.dtype(), self.as_bytes(), self.shape())
            .map_err(|_| FileError::OverLimit("the tensor's dimensions are too large for a view"))
    }

    /// Reads all the data, and compares it with the checksum that was taken when it was committed.
    ///
    /// # Errors
    /// [`FileError::DamagedTensor`] if the checksum differs, or a `bool` is neither 0 nor 1.
    pub fn verify(&self) -> Result<(), FileError> {
        if self.entry.checksum.is_some_and(|checksum| checksum != crc32fast::hash(self.as_bytes()))
        {
            return Err(self.damaged("it does not match its checksum"));
        }
        if self.dtype() == DType::Bool { self.values::<bool>().map(drop) } else { Ok(()) }
    }

    pub(super) fn check_type<T: Element>(&self) -> Result<(), FileError> {
        let (stored, requested) = (self.dtype(), T::DTYPE);
        if stored != requested {
            return Err(FileError::WrongType { name: self.name.to_owned(), stored, requested });
        }
        Ok(())
    }

    fn damaged(&self, cause: &'static str) -> FileError {
        FileError::DamagedTensor { name: self.name.to_owned(), cause }
    }
}

impl fmt::Debug for StoredTensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredTensor({:?}, {}, {:?})", self.name, self.dtype(), self.shape())
    }
}

/// # Safety
/// The entry must lie inside the mapped file, and nothing may write to it while the slice lives.
pub(super) unsafe fn data<'m>(mapping: &'m Mapping, entry: &Entry) -> &'m [u8] {
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts(mapping.pointer(entry.offset), entry.size) }
}
