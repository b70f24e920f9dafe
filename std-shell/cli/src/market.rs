//! Opens Matrix Market files and SciPy's sparse `.npz`, and describes one for `tenure inspect`.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tenure::arrays::ArrayFile;
use tenure::cuda::matrix::HostMatrix;
use tenure::dtype::DType;
use tenure::matrix_market;

use crate::output::{Answer, progress_bar};

/// A row and a column counted from 0, and the value there.
pub type Entry = (u32, u32, f64);

pub enum Values {
    Sparse(Vec<Entry>),
    Dense(HostMatrix<'static, f64>),
}

pub struct MatrixFile {
    pub shape: [usize; 2],
    pub values: Values,
    /// `None` for Matrix Market, which is text.
    pub dtype: Option<DType>,
}

fn ends_in(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(extension))
}

pub fn is_gzipped(path: &Path) -> bool {
    ends_in(path, "gz")
}

pub fn has_extension(path: &Path) -> bool {
    let inner = if is_gzipped(path) { &path.with_extension("") } else { path };
    ends_in(inner, "mtx") || ends_in(inner, "mm")
}

/// `None` if it is some other kind of file.
pub fn read(path: &Path) -> Result<Option<MatrixFile>> {
    let name = path.display();
    let is_archive =
        ends_in(path, "tgz") || is_gzipped(path) && ends_in(&path.with_extension(""), "tar");
    ensure!(!is_archive, "{name} is an archive of files; take the .mtx out with `tar -xzf`");
    if !(has_extension(path)
        || path.is_file() && File::open(path).is_ok_and(matrix_market::has_banner))
    {
        return read_npz(path).with_context(|| name.to_string());
    }
    let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    let bar = progress_bar(file.metadata()?.len());
    let contents = matrix_market::read(bar.wrap_read(file)).with_context(|| name.to_string())?;
    let shape = contents.shape();
    let values = if contents.is_sparse() {
        Values::Sparse(contents.into_entries())
    } else {
        Values::Dense(contents.into_matrix().with_context(|| name.to_string())?)
    };
    Ok(Some(MatrixFile { shape, values, dtype: None }))
}

fn read_npz(path: &Path) -> Result<Option<MatrixFile>> {
    crate::mapped::note(path);
    // SAFETY: it is only read, and the manual says that nothing may change it meanwhile.
    let Ok(file) = (unsafe { ArrayFile::open(path) }) else { return Ok(None) };
    let Some(matrix) = file.sparse_matrix()? else { return Ok(None) };
    let values = Values::Sparse(matrix.entries);
    Ok(Some(MatrixFile { shape: matrix.shape, values, dtype: Some(matrix.dtype) }))
}

/// The square root of the sum of squares, which are scaled so that they cannot overflow or vanish.
pub fn frobenius(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().map(f64::abs).fold(0.0, f64::max);
    // A power of two, so that scaling rounds nothing.
    let scale = largest.log2().floor().clamp(-1000.0, 1000.0).exp2();
    values.fold(0.0, |sum, value| sum + (value / scale).powi(2)).sqrt() * scale
}

pub fn describe(path: &Path, matrix: &MatrixFile) -> Answer {
    let (entries, dense, is_sparse) = match &matrix.values {
        Values::Sparse(entries) => (&entries[..], &[][..], true),
        Values::Dense(dense) => (&[][..], dense.values(), false),
    };
    let values = entries.iter().map(|entry| entry.2).chain(dense.iter().copied());
    let (name, [rows, cols]) = (path.display().to_string(), matrix.shape);
    let (title, format) =
        if matrix.dtype.is_some() { ("SciPy's npz", "npz") } else { ("Matrix Market", "mtx") };
    let (stored, nnz) =
        (values.clone().count(), values.clone().filter(|&value| value != 0.0).count());
    let (sum, norm) = (values.clone().fold(0.0, |sum, value| sum + value), frobenius(values));
    let form = if is_sparse { "sparse" } else { "dense" };
    Answer {
        text: format!(
            "{name}: {title}, a {form} matrix of {rows} x {cols}\n\n\
             not zero   {nnz} of {stored} stored values\nsum        {sum:?}\nfrobenius  {norm:?}"
        ),
        json: json!({
            "file": name, "kind": "matrix", "format": format, "sparse": is_sparse,
            "rows": rows, "cols": cols, "nnz": nnz, "stored": stored, "sum": sum, "frobenius": norm,
        }),
    }
}
