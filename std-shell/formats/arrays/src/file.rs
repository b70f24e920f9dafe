//! A file of any format, opened for reading.

use std::fs::File;
use std::path::Path;
use std::{fmt, io};

use memmap2::Mmap;
use tenure_core::dtype::DType;

use crate::cursor::Cursor;
use crate::data::{Bytes, Encoding};
use crate::entry::Entry;
use crate::error::one_line;
use crate::{Array, ArrayError, Format, Result};

/// The arrays in a file. Opening checks every header against the file's size, and loads no data.
///
/// ```
/// # #[cfg(feature = "npy")] {
/// use tenure::arrays::{self, Array, ArrayFile, Format};
///
/// let mut bytes = Vec::new();
/// arrays::write(&mut bytes, Format::Npz, &[Array::new("bias", &[2], &[0.5f32, 1.0])?])?;
/// let file = ArrayFile::from_bytes(&bytes)?;
/// let bias = file.get("bias")?;
/// let sum = tenure::Workspace::new().scope(|scope| bias.load::<f32>(scope).map(|it| it[0] + it[1]))?;
/// assert_eq!(sum, 1.5);
/// # }
/// # Ok::<(), tenure::arrays::ArrayError>(())
/// ```
pub struct ArrayFile<'b> {
    bytes: Bytes<'b>,
    format: Format,
    entries: Vec<Entry>,
    by_name: Vec<usize>,
}

impl ArrayFile<'static> {
    /// Maps a file. Its first bytes decide the format, and its extension only if they do not.
    ///
    /// # Safety
    ///
    /// Nothing may write to the file or shorten it while this value lives. Renaming another file
    /// over it, as [`save`](super::save) does, is harmless.
    ///
    /// # Errors
    /// `Io` if it is not a regular file that can be mapped, and otherwise as for
    /// [`from_bytes`](Self::from_bytes).
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // Asked first, because opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file").into());
        }
        // SAFETY: the caller promises that the file does not change.
        let mapping = unsafe { Mmap::map(&File::open(path)?) }?;
        Self::new(Bytes::Mapped(mapping), Format::from_path(path))
    }
}

impl<'b> ArrayFile<'b> {
    /// Reads a file that is in memory already.
    ///
    /// # Errors
    /// `UnknownFormat`, or `Damaged` or `Unsupported` with the cause and its place.
    pub fn from_bytes(bytes: &'b [u8]) -> Result<Self> {
        Self::new(Bytes::Borrowed(bytes), None)
    }

    fn new(bytes: Bytes<'b>, named_as: Option<Format>) -> Result<Self> {
        let (format, entries) = list(bytes.get(), named_as)?;
        let mut by_name: Vec<usize> = (0..entries.len()).collect();
        by_name.sort_unstable_by_key(|&index| &entries[index].name);
        Ok(Self { bytes, format, entries, by_name })
    }

    /// Names the type of the arrays that NumPy saved with none, as it does `bfloat16`. Those whose
    /// elements have its size can then be read.
    #[must_use]
    pub fn with_raw_dtype(mut self, dtype: DType) -> Self {
        for Entry { data, .. } in &mut self.entries {
            if matches!(data.encoding, Encoding::Untyped) && data.dtype.size() == dtype.size() {
                (data.dtype, data.encoding) = (dtype, Encoding::Plain);
            }
        }
        self
    }

    /// The format that was found.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Every array that can be read, in the file's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Array<'_>> {
        let readable: Vec<_> = self.entries.iter().filter(|entry| entry.is_readable()).collect();
        readable.into_iter().map(|entry| Array::in_file(self.bytes.get(), entry))
    }

    /// The other arrays, such as those of text, objects or complex numbers.
    pub fn skipped(&self) -> impl Iterator<Item = Skipped> {
        self.entries.iter().filter_map(Skipped::of)
    }

    /// The array of this name. Where a format has no names, they are `arr_0`, `arr_1` and so on.
    ///
    /// # Errors
    /// `NoSuchArray`, or `Unreadable` for one that is [`skipped`](Self::skipped).
    pub fn get(&self, name: &str) -> Result<Array<'_>> {
        let entry = self.entry(name).ok_or_else(|| ArrayError::NoSuchArray(name.to_owned()))?;
        match Skipped::of(entry) {
            Some(Skipped { name, cause, .. }) => Err(ArrayError::Unreadable { name, cause }),
            None => Ok(Array::in_file(self.bytes.get(), entry)),
        }
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Entry> {
        let found = self.by_name.binary_search_by_key(&name, |&index| &self.entries[index].name);
        Some(&self.entries[self.by_name[found.ok()?]])
    }
}

/// An array that is listed, and whose elements cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub cause: String,
    /// The size of its elements, if it lacks only [a name for its type](ArrayFile::with_raw_dtype).
    pub raw_size: Option<usize>,
}

impl Skipped {
    fn of(entry: &Entry) -> Option<Self> {
        let size = entry.data.dtype.size();
        let (cause, raw_size) = match &entry.data.encoding {
            Encoding::Plain | Encoding::Minifloat(_) => return None,
            Encoding::Untyped if size == 2 => {
                ("2-byte elements of no type, which is how NumPy saves bfloat16".into(), Some(size))
            }
            Encoding::Untyped => (format!("{size}-byte elements of no type"), Some(size)),
            Encoding::Unreadable { cause, .. } => (one_line(cause), None),
        };
        Some(Self { name: entry.name.clone(), cause, raw_size })
    }
}

impl fmt::Debug for ArrayFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrayFile({}, {} arrays)", self.format, self.entries.len())
    }
}

fn list(file: &[u8], named_as: Option<Format>) -> Result<(Format, Vec<Entry>)> {
    let found = format_of(file);
    #[cfg(any(feature = "nd4j", feature = "npy"))]
    if found.is_none() && super::archive::is_zip(file) {
        return super::archive::list(file);
    }
    let format = found.or(named_as).ok_or(ArrayError::UnknownFormat)?;
    let cursor = &mut Cursor::new(file, None);
    let entries = match format {
        #[cfg(feature = "nd4j")]
        Format::Nd4j => super::nd4j::list(cursor, file),
        #[cfg(feature = "npy")]
        Format::Npy => super::entry::read_back_to_back(cursor, super::npy::read),
        #[cfg(feature = "npy")]
        Format::Npz => return super::archive::list(file),
        #[cfg(feature = "safetensors")]
        Format::Safetensors => super::safetensors::list(cursor, file),
    };
    Ok((format, entries?))
}

/// Tells a file that is not a zip by its first bytes. The surest signs are tried first.
fn format_of(bytes: &[u8]) -> Option<Format> {
    match bytes {
        #[cfg(feature = "npy")]
        _ if bytes.starts_with(super::npy::SIGNATURE) => Some(Format::Npy),
        #[cfg(feature = "nd4j")]
        _ if super::nd4j::starts_with_a_name(bytes) => Some(Format::Nd4j),
        #[cfg(feature = "safetensors")]
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Format::Safetensors),
        #[cfg(feature = "nd4j")]
        [0, 0, 0, 1..=32, ..] => Some(Format::Nd4j),
        _ => None,
    }
}
