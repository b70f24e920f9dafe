//! The matrix itself, and the checks that make its arrays well formed.

use std::borrow::Cow;

use crate::matrix::form::Form;
use crate::matrix::{Float, Layout, MatrixError, Result};

/// A dense or sparse matrix on the host, which owns its arrays or borrows them.
///
/// A sparse one is in CSR form, with each row's columns ascending and none repeated.
///
/// ```
/// use tenure_cuda::matrix::HostMatrix;
///
/// let matrix = HostMatrix::from_entries([2, 3], [(1, 2, 4.0), (0, 1, 1.0), (1, 2, 0.5)])?;
/// assert_eq!(matrix.indices(), Some((&[0, 1, 2][..], &[1, 2][..])));
/// assert_eq!(matrix.get(1, 2), Some(4.5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct HostMatrix<'a, T: Float> {
    pub(super) form: Form,
    pub(super) values: Cow<'a, [T]>,
    /// Both are empty in a dense matrix.
    pub(super) columns: Cow<'a, [i32]>,
    pub(super) offsets: Cow<'a, [i32]>,
}

pub(super) fn malformed<T>(cause: String) -> Result<T> {
    Err(MatrixError::Malformed(cause))
}

pub(crate) fn zeros<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| MatrixError::HostFull {
        requested: len as u64 * size_of::<T>() as u64,
        cause: "the system has no more memory to give".to_owned(),
    })
}

impl<'a, T: Float> HostMatrix<'a, T> {
    /// A dense matrix of `[rows, columns]`.
    ///
    /// # Errors
    /// `Malformed` if the values do not match the shape, or the size overflows.
    pub fn dense(
        shape: [usize; 2],
        layout: Layout,
        values: impl Into<Cow<'a, [T]>>,
    ) -> Result<Self> {
        let (form, values) = (Form::dense(T::DTYPE, shape, layout)?, values.into());
        if values.len() != form.stored {
            let (rows, cols, given) = (form.rows, form.cols, values.len());
            return malformed(format!("{rows} x {cols} needs {} values, not {given}", form.stored));
        }
        Ok(Self { form, values, columns: Cow::default(), offsets: Cow::default() })
    }

    /// A sparse matrix. Row `r` has the `columns` and `values` from `offsets[r]` up to
    /// `offsets[r + 1]`, counted from 0. Unsorted columns are sorted, and repeated ones added up.
    ///
    /// # Errors
    /// `Malformed` with what is wrong in the arrays, or `TooLarge` for 2^31 rows, columns or
    /// entries.
    pub fn csr(
        shape: [usize; 2],
        offsets: impl Into<Cow<'a, [i32]>>,
        columns: impl Into<Cow<'a, [i32]>>,
        values: impl Into<Cow<'a, [T]>>,
    ) -> Result<Self> {
        let (offsets, columns, values) = (offsets.into(), columns.into(), values.into());
        let form = Form::sparse(T::DTYPE, shape, values.len())?;
        let mut matrix = Self { form, values, columns, offsets };
        matrix.check_offsets()?;
        if !matrix.check_columns()? {
            matrix.sort_and_merge();
        }
        Ok(matrix)
    }

    fn check_offsets(&self) -> Result {
        let (Form { rows, stored, .. }, offsets) = (self.form, &self.offsets);
        if offsets.len() != rows + 1 {
            malformed(format!("{rows} rows need {} offsets, not {}", rows + 1, offsets.len()))
        } else if self.columns.len() != stored {
            malformed(format!("there are {} columns for {stored} values", self.columns.len()))
        } else if offsets[0] != 0 {
            malformed(format!("the first offset is {}; indices count from 0", offsets[0]))
        } else if let Some(row) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            malformed(format!("row {row} ends at {}, before its start", offsets[row + 1]))
        } else if offsets[rows] as usize != stored {
            malformed(format!(
                "the last offset is {}, but there are {stored} values",
                offsets[rows]
            ))
        } else {
            Ok(())
        }
    }

    /// Whether every row ascends.
    fn check_columns(&self) -> Result<bool> {
        let (mut ascends, cols) = (true, self.form.cols);
        for row in 0..self.form.rows {
            let columns = &self.columns[self.span(row)];
            if let Some(col) = columns.iter().find(|&col| !(0..cols as i32).contains(col)) {
                return malformed(format!(
                    "row {row} names column {col}, of {cols} counted from 0"
                ));
            }
            ascends &= columns.is_sorted_by(|one, next| one < next);
        }
        Ok(ascends)
    }

    fn sort_and_merge(&mut self) {
        let (offsets, columns, values) =
            (self.offsets.to_mut(), self.columns.to_mut(), self.values.to_mut());
        let (mut row, mut start, mut kept) = (Vec::new(), 0, 0);
        for end in &mut offsets[1..] {
            row.clear();
            row.extend((start..*end as usize).map(|at| (columns[at], values[at].widen())));
            // Stable, so that repeats are added in the order given.
            row.sort_by_key(|&(col, _)| col);
            for repeats in row.chunk_by(|one, next| one.0 == next.0) {
                columns[kept] = repeats[0].0;
                values[kept] = T::nearest(repeats.iter().map(|&(_, value)| value).sum());
                kept += 1;
            }
            start = std::mem::replace(end, kept as i32) as usize;
        }
        columns.truncate(kept);
        values.truncate(kept);
        self.form.stored = kept;
    }

    pub(crate) fn form(&self) -> Form {
        self.form
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.form.shape()
    }

    /// The order of its values, or `None` if it is sparse.
    pub fn layout(&self) -> Option<Layout> {
        self.form.layout
    }

    /// The values that it stores.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The row offsets and the columns, if it is sparse.
    pub fn indices(&self) -> Option<(&[i32], &[i32])> {
        self.form.is_sparse().then_some((&self.offsets, &self.columns))
    }

    /// How many values are not zero.
    pub fn nnz(&self) -> usize {
        self.values.iter().filter(|value| value.widen() != 0.0).count()
    }

    /// The same matrix, borrowing nothing.
    pub(crate) fn into_owned(self) -> HostMatrix<'static, T> {
        let Self { form, values, columns, offsets } = self;
        let [columns, offsets] = [columns, offsets].map(|indices| indices.into_owned().into());
        HostMatrix { form, values: values.into_owned().into(), columns, offsets }
    }

    /// The same matrix with each value rounded to another type.
    ///
    /// # Errors
    /// `HostFull` if there is no memory for the values.
    pub fn convert<U: Float>(&self) -> Result<HostMatrix<'_, U>> {
        let mut values = zeros(self.values.len())?;
        values.iter_mut().zip(self.values()).for_each(|(to, from)| *to = U::nearest(from.widen()));
        Ok(HostMatrix {
            form: Form { dtype: U::DTYPE, ..self.form },
            values: values.into(),
            columns: Cow::Borrowed(&self.columns),
            offsets: Cow::Borrowed(&self.offsets),
        })
    }
}
