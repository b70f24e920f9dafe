//! A matrix's shape and storage, and where its arrays lie in its one block of bytes.

use tenure_core::dtype::{DType, Element, bf16, f16};
use tenure_core::{Error, Pod};

use super::{MatrixError, Result};

/// Each array of a sparse matrix starts as well aligned as a block of its own would.
const ARRAY_ALIGNMENT: usize = 256;

/// An element type of matrices: `f32`, `f64`, and for dense ones `f16` and `bf16` too.
pub trait Float: Element + Pod {
    /// The same value.
    fn widen(self) -> f64;
    /// The nearest value of this type.
    fn nearest(value: f64) -> Self;
}

macro_rules! scalars {
    ($($type:ty: $nearest:expr),*) => {$(
        impl Float for $type {
            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    )*};
}

scalars!(f64: f64::from, f32: |value| value as f32, f16: f16::from_f64, bf16: bf16::from_f64);

/// Calls a generic function with the type that a form names.
macro_rules! for_type {
    ($form:expr, $function:ident($($argument:expr),*)) => {
        match $form.dtype {
            tenure_core::dtype::DType::F16 => $function::<tenure_core::dtype::f16>($($argument),*),
            tenure_core::dtype::DType::BF16 => $function::<tenure_core::dtype::bf16>($($argument),*),
            tenure_core::dtype::DType::F32 => $function::<f32>($($argument),*),
            _ => $function::<f64>($($argument),*),
        }
    };
}
pub(crate) use for_type;

/// The order of a dense matrix's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// One row after another, as in C and NumPy.
    RowMajor,
    /// One column after another, as in Fortran and cuBLAS.
    ColumnMajor,
}

impl Layout {
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::RowMajor => Self::ColumnMajor,
            Self::ColumnMajor => Self::RowMajor,
        }
    }

    #[inline]
    pub(crate) fn position(self, [rows, cols]: [usize; 2], row: usize, col: usize) -> usize {
        match self {
            Self::RowMajor => row * cols + col,
            Self::ColumnMajor => col * rows + row,
        }
    }
}

/// Every count that the libraries take as an `int` fits one, and the size fits an `isize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) dtype: DType,
    /// `None` for CSR.
    pub(crate) layout: Option<Layout>,
    pub(crate) stored: usize,
}

pub(crate) fn check_count(what: &'static str, count: u64) -> Result {
    if count > i32::MAX as u64 { Err(MatrixError::TooLarge { what, count }) } else { Ok(()) }
}

impl Form {
    pub(crate) fn dense(dtype: DType, [rows, cols]: [usize; 2], layout: Layout) -> Result<Self> {
        let stored = rows.saturating_mul(cols);
        Self { rows, cols, dtype, layout: Some(layout), stored }.checked()
    }

    pub(crate) fn sparse(dtype: DType, [rows, cols]: [usize; 2], stored: usize) -> Result<Self> {
        check_count("stored entries", stored as u64)?;
        Self { rows, cols, dtype, layout: None, stored }.checked()
    }

    fn checked(self) -> Result<Self> {
        check_count("rows", self.rows as u64)?;
        check_count("columns", self.cols as u64)?;
        // With room for the widest type and its index, no conversion can overflow either.
        let offsets = if self.is_sparse() { self.rows as u128 + 256 } else { 0 };
        match isize::try_from(12 * self.stored as u128 + 4 * offsets) {
            Ok(_) => Ok(self),
            Err(_) => Err(Error::SizeOverflow.into()),
        }
    }

    pub(crate) fn shape(self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    pub(crate) fn is_sparse(self) -> bool {
        self.layout.is_none()
    }

    /// cuBLAS can multiply these types, but has no transposing sum for them.
    pub(crate) fn is_half(self) -> bool {
        self.dtype.size() == 2
    }

    /// For a dense matrix, the same bytes read as its transpose.
    pub(crate) fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, layout: self.layout.map(Layout::flipped), ..self }
    }

    pub(crate) fn values_size(self) -> usize {
        self.stored * self.dtype.size()
    }

    pub(crate) fn columns_start(self) -> usize {
        self.values_size().next_multiple_of(ARRAY_ALIGNMENT)
    }

    pub(crate) fn offsets_start(self) -> usize {
        self.columns_start() + (4 * self.stored).next_multiple_of(ARRAY_ALIGNMENT)
    }

    pub(crate) fn offsets_size(self) -> usize {
        4 * (self.rows + 1)
    }

    /// A matrix that stores nothing has no bytes, not even row offsets.
    pub(crate) fn size(self) -> usize {
        if self.is_sparse() && self.stored > 0 {
            self.offsets_start() + self.offsets_size()
        } else {
            self.values_size()
        }
    }
}
