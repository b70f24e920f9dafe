//! The matrix in a `.npz` that `scipy.sparse.save_npz` wrote.

use std::io;

use tenure_core::dtype::{DType, Element};

use crate::data::Encoding;
use crate::{Array, ArrayError, ArrayFile, Result};

/// A sparse matrix, in memory in proportion to its entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SparseMatrix {
    /// Its rows and columns, each fewer than 2^31.
    pub shape: [usize; 2],
    /// The type of its values in the file.
    pub dtype: DType,
    /// `(row, column, value)` counted from 0, in row-major order, with repeats added up.
    pub entries: Vec<(u32, u32, f64)>,
}

impl ArrayFile<'_> {
    /// The matrix, if this is SciPy's file of one in CSR, CSC, COO, BSR or DIA form.
    ///
    /// # Errors
    /// `BadArray` if its arrays contradict each other or it has 2^31 rows or columns, `Unreadable`
    /// for complex values, `Io` if it does not fit in memory, and those of reading its arrays.
    pub fn sparse_matrix(&self) -> Result<Option<SparseMatrix>> {
        let Some(Encoding::Unreadable { word: Some(form), .. }) =
            self.entry("format").map(|it| &it.data.encoding)
        else {
            return Ok(None);
        };
        let read = match form.as_str() {
            "csr" | "bsr" => Reader::by_rows,
            "csc" => Reader::by_columns,
            "coo" => Reader::by_coordinates,
            "dia" => Reader::by_diagonals,
            _ => return Ok(None),
        };
        let Some(shape) = self.get("shape").ok().filter(|shape| shape.shape() == [2]) else {
            return Ok(None);
        };
        let shape: [i64; 2] = all(&shape)?.try_into().expect("two numbers");
        if shape.iter().any(|&len| !(0..=i32::MAX.into()).contains(&len)) {
            return Err(ArrayError::bad_array(
                "shape",
                format!("{shape:?} is beyond a 32-bit index"),
            ));
        }
        let data = self.get("data")?;
        let mut reader = Reader { file: self, shape, entries: Vec::new() };
        read(&mut reader, data.shape(), &all(&data)?)?;
        let mut entries = reader.entries;
        entries.sort_unstable_by_key(|&(row, col, _)| (row, col));
        entries.dedup_by(|repeat, first| {
            let is_repeat = (repeat.0, repeat.1) == (first.0, first.1);
            if is_repeat {
                first.2 += repeat.2;
            }
            is_repeat
        });
        Ok(Some(SparseMatrix {
            shape: shape.map(|len| len as usize),
            dtype: data.dtype(),
            entries,
        }))
    }
}

fn each<T: Element>(array: &Array, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut pieces = array.clone().with_dtype(T::DTYPE).pieces()?;
    while let Some(piece) = pieces.next_piece()? {
        let values = T::slice_from_bytes(piece).expect("a piece is aligned and valid");
        values.iter().try_for_each(|&value| visit(value))?;
    }
    Ok(())
}

fn all<T: Element>(array: &Array) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(array.len()).map_err(io::Error::from)?;
    each(array, |value| {
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

fn require(holds: bool, name: &str, cause: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(ArrayError::bad_array(name, cause)) }
}

struct Reader<'f> {
    file: &'f ArrayFile<'f>,
    shape: [i64; 2],
    entries: Vec<(u32, u32, f64)>,
}

impl Reader<'_> {
    fn push(&mut self, [row, col]: [i64; 2], value: f64) -> Result<()> {
        let [rows, cols] = self.shape;
        if !(0..rows).contains(&row) || !(0..cols).contains(&col) {
            let cause = format!("({row}, {col}) is outside {rows} x {cols}, counted from 0");
            return Err(ArrayError::bad_array("data", cause));
        }
        self.entries.try_reserve(1).map_err(io::Error::from)?;
        self.entries.push((row as u32, col as u32, value));
        Ok(())
    }

    fn by_rows(&mut self, data_shape: &[usize], values: &[f64]) -> Result<()> {
        self.compressed(0, data_shape, values)
    }

    fn by_columns(&mut self, data_shape: &[usize], values: &[f64]) -> Result<()> {
        require(data_shape.len() == 1, "data", "it must have one dimension")?;
        self.compressed(1, data_shape, values)
    }

    /// CSR and CSC are BSR with blocks of one value. `indptr` is streamed, since it has a number
    /// for each line, however empty.
    fn compressed(&mut self, axis: usize, data_shape: &[usize], values: &[f64]) -> Result<()> {
        let (blocks, height, width) = match *data_shape {
            [count] => (count, 1, 1),
            [count, height @ (1..), width @ (1..)] => (count, height, width),
            _ => {
                return Err(ArrayError::bad_array("data", "it must be a list of values or blocks"));
            }
        };
        let (indices, ends) = (all::<i64>(&self.file.get("indices")?)?, self.file.get("indptr")?);
        require(indices.len() == blocks, "indices", "it must be as long as the data")?;
        let lines = self.shape[axis] as usize / height;
        require(ends.len() == lines + 1, "indptr", "its length does not suit the shape")?;
        let (mut line, mut done) = (-1, 0);
        each(&ends, |end: i64| {
            let most = if line < 0 { 0 } else { blocks as i64 };
            require(
                (done as i64..=most).contains(&end),
                "indptr",
                "it must rise from 0 within the data",
            )?;
            for block in done..end as usize {
                for (at, &value) in
                    values[block * height * width..][..height * width].iter().enumerate()
                {
                    let across = indices[block]
                        .saturating_mul(width as i64)
                        .saturating_add((at % width) as i64);
                    let mut place = [line * height as i64 + (at / width) as i64, across];
                    place.swap(0, axis);
                    self.push(place, value)?;
                }
            }
            (line, done) = (line + 1, end as usize);
            Ok(())
        })
    }

    fn by_coordinates(&mut self, _: &[usize], values: &[f64]) -> Result<()> {
        let places: Vec<i64> = match self.file.get("coords") {
            Ok(both) => all(&both)?,
            Err(_) => {
                let (rows, cols) = (self.file.get("row")?, self.file.get("col")?);
                require(rows.len() == cols.len(), "row", "it must be as long as `col`")?;
                [all(&rows)?, all(&cols)?].concat()
            }
        };
        require(
            places.len() == 2 * values.len(),
            "data",
            "each value must have a row and a column",
        )?;
        let (rows, cols) = places.split_at(values.len());
        (0..values.len()).try_for_each(|at| self.push([rows[at], cols[at]], values[at]))
    }

    /// A diagonal's values are stored by their column, and padded.
    fn by_diagonals(&mut self, data_shape: &[usize], values: &[f64]) -> Result<()> {
        let offsets: Vec<i64> = all(&self.file.get("offsets")?)?;
        let is_table = matches!(*data_shape, [count, _] if count == offsets.len());
        require(is_table, "data", "it must have a row for each of the offsets")?;
        for (at, &value) in values.iter().enumerate() {
            let col = (at % data_shape[1]) as i64;
            let row = col.saturating_sub(offsets[at / data_shape[1]]);
            if value != 0.0 && (0..self.shape[0]).contains(&row) && col < self.shape[1] {
                self.push([row, col], value)?;
            }
        }
        Ok(())
    }
}
