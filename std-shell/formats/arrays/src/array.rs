//! One array, in a file or in memory.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;

use tenure_core::dtype::{DType, Element};
use tenure_core::view::AnyView;
use tenure_core::workspace::{Buffer, Scope};

use crate::cursor::Cursor;
use crate::data::{ByteOrder, Data, Encoding, checked_count};
use crate::entry::{Entry, Extras};
use crate::minifloat::Minifloat;
use crate::{ArrayError, Pieces, Result};

/// A named array that borrows its bytes. Nothing is read or converted until it is used.
#[derive(Clone)]
pub struct Array<'f> {
    pub(super) file: &'f [u8],
    pub(super) entry: Cow<'f, Entry>,
    dtype: DType,
    /// Whether the caller chose `dtype`.
    is_converted: bool,
}

impl<'f> Array<'f> {
    /// Row-major `values`, to be written.
    ///
    /// # Errors
    /// `BadArray` if the shape overflows, has more than 64 dimensions or does not match the values.
    pub fn new<T: Element>(name: &str, shape: &[usize], values: &'f [T]) -> Result<Self> {
        Self::from_bytes(name, T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// As [`new`](Self::new), from bytes in this machine's order.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_bytes(name: &str, dtype: DType, shape: &[usize], bytes: &'f [u8]) -> Result<Self> {
        let count = checked_count(shape).map_err(|cause| ArrayError::bad_array(name, cause))?;
        let data = Data {
            dtype,
            order: ByteOrder::NATIVE,
            member: None,
            start: 0,
            count,
            encoding: Encoding::Plain,
        };
        if data.size() != bytes.len() {
            let cause =
                format!("{shape:?} of {dtype} is {} bytes, not {}", data.size(), bytes.len());
            return Err(ArrayError::bad_array(name, cause));
        }
        let entry = Entry::row_major(name.to_owned(), shape.to_vec(), data);
        Ok(Self { file: bytes, entry: Cow::Owned(entry), dtype, is_converted: false })
    }

    pub(super) fn in_file(file: &'f [u8], entry: &'f Entry) -> Self {
        Self { file, entry: Cow::Borrowed(entry), dtype: entry.data.dtype, is_converted: false }
    }

    /// Its name, which may be any text.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// The type in which its elements are given out. Floats of 8 or 4 bits are given out as `f32`.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The type in which it is written: the name of its [`dtype`](Self::dtype), or one such as
    /// `f8_e4m3` for small floats that [`with_dtype`](Self::with_dtype) has not converted.
    pub fn type_name(&self) -> &'static str {
        self.minifloat().map_or(self.dtype.name(), |kind| kind.name)
    }

    pub(super) fn minifloat(&self) -> Option<&'static Minifloat> {
        match self.entry.data.encoding {
            Encoding::Minifloat(kind) if !self.is_converted => Some(kind),
            _ => None,
        }
    }

    /// Its dimensions, outermost first. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.entry.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.entry.count()
    }

    /// Whether a dimension is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same array, converted from the stored type as it is read, by the rules of
    /// [`convert`](tenure_core::convert).
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, is_converted: true, ..self }
    }

    /// The same elements with the axes permuted into the file's order, so that a column-major
    /// matrix becomes its transpose. It is the fastest to read where order does not matter.
    #[must_use]
    pub fn in_stored_order(mut self) -> Self {
        let Entry { shape, strides, extras, .. } = self.entry.to_mut();
        let mut axes: Vec<_> = shape.iter().copied().zip(strides.iter().copied()).collect();
        axes.sort_by_key(|&(_, stride)| Reverse(stride));
        (*shape, *strides) = axes.into_iter().unzip();
        *extras = Extras::None;
        self
    }

    /// All of the data as one dimension, whether the strides reach it or not.
    pub(super) fn flat_data(&self) -> Self {
        let data = self.entry.data.clone();
        let entry = Entry::row_major(self.entry.name.clone(), vec![data.count], data);
        Self { entry: Cow::Owned(entry), ..*self }
    }

    /// Reads the elements in row-major order, a few MiB at a time.
    ///
    /// A compressed array in another order is first unpacked into a temporary file.
    ///
    /// # Errors
    /// `Io` if there is no memory for the buffers or no room for that file, and `Damaged` if the
    /// data cannot be unpacked.
    pub fn pieces(&self) -> Result<Pieces<'f>> {
        Pieces::new(self.file, &self.entry, self.dtype)
    }

    /// Copies the elements into `scope`, in row-major order. `T` must be the array's
    /// [`dtype`](Self::dtype); to convert, call [`with_dtype`](Self::with_dtype) first.
    ///
    /// # Errors
    /// `WrongType` for another `T`, `Memory` if the scope has no room, and those of reading the
    /// [`pieces`](Self::pieces).
    pub fn load<'s, T: Element>(&self, scope: &Scope<'s>) -> Result<Buffer<'s, T>> {
        self.check_type::<T>()?;
        let mut pieces = self.pieces()?;
        let mut values = scope.zeroed::<T>(self.len())?;
        let mut filled = 0;
        while let Some(piece) = pieces.next_piece()? {
            let piece = T::slice_from_bytes(piece).expect("a piece is aligned and valid");
            values[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        }
        Ok(values)
    }

    /// The elements where they lie, with the file's strides and no copy. They must be uncompressed,
    /// aligned, and in this machine's byte order. A zip file's checksum is not compared.
    ///
    /// # Errors
    /// `NotViewable`, with what is in the way.
    pub fn view(&self) -> Result<AnyView<'f>> {
        let refuse = |cause: &str| self.not_viewable(cause);
        let Entry { shape, strides, data, .. } = &*self.entry;
        if data.dtype != self.dtype || !matches!(data.encoding, Encoding::Plain) {
            return Err(refuse("it has to be converted"));
        }
        if data.is_swapped() {
            return Err(refuse("its byte order is not this machine's"));
        }
        let bytes = Cursor::at_data(self.file, data).in_place(data.size());
        let bytes = bytes.ok_or_else(|| refuse("it is compressed"))?;
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(self.dtype.size()) {
            return Err(refuse("it is not aligned"));
        }
        AnyView::with_strides(self.dtype, bytes, 0, shape, strides)
            .map_err(|error| refuse(&error.to_string()))
    }

    /// As [`view`](Self::view), as a slice. The elements must also be stored in row-major order.
    ///
    /// # Errors
    /// `WrongType` for another `T`, and `NotViewable` with what is in the way.
    pub fn values<T: Element>(&self) -> Result<&'f [T]> {
        self.check_type::<T>()?;
        let view = self.view()?.typed().map_err(|error| self.not_viewable(error))?;
        view.as_slice().ok_or_else(|| self.not_viewable("it is not in row-major order"))
    }

    fn check_type<T: Element>(&self) -> Result<()> {
        let (stored, requested) = (self.dtype, T::DTYPE);
        match stored == requested {
            true => Ok(()),
            false => Err(ArrayError::WrongType { name: self.name().to_owned(), stored, requested }),
        }
    }

    fn not_viewable(&self, cause: impl ToString) -> ArrayError {
        ArrayError::NotViewable { name: self.name().to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({:?}, {}, {:?})", self.name(), self.type_name(), self.shape())
    }
}
