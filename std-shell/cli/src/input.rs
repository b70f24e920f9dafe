//! Opens a file of arrays for `inspect` and `convert`, whatever its format.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tenure::arrays::{Array, ArrayError, ArrayFile, Format, Skipped};
use tenure::dtype::DType;
use tenure::file::{FileError, Tensors};

pub enum Input {
    Arrays(ArrayFile<'static>),
    Workspace(Tensors),
}

impl Input {
    /// `raw_dtype` is the type of arrays that the file stores with none.
    pub fn open(path: &Path, raw_dtype: Option<DType>) -> Result<Self> {
        crate::mapped::note(path);
        // SAFETY: these commands only read the file, and replace one by renaming. That nothing else
        // rewrites it meanwhile is up to the user, as the manual says.
        let input = match unsafe { ArrayFile::open(path) } {
            Ok(file) => typed(file, raw_dtype).map(Self::Arrays),
            Err(ArrayError::Io(error)) => Err(error.into()),
            // SAFETY: as above.
            Err(not_arrays) => match (unsafe { Tensors::open(path) }, not_arrays) {
                (Ok(tensors), _) => Ok(Self::Workspace(tensors)),
                (Err(FileError::NotAWorkspaceFile), ArrayError::UnknownFormat) => Err(anyhow!(
                    "not a Tenure workspace file, nor an ND4J, .npy, .npz or .safetensors file"
                )),
                (Err(error), ArrayError::UnknownFormat) => Err(error.into()),
                (Err(_), error) => Err(error.into()),
            },
        };
        input.with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        match self {
            Self::Arrays(file) => file.skipped().collect(),
            Self::Workspace(_) => Vec::new(),
        }
    }

    /// Lists the skipped arrays in both forms of a result.
    pub fn add_skipped(&self, text: &mut String, json: &mut Value) {
        let skipped = self.skipped();
        text.extend(skipped.iter().map(|it| format!("skipped {:?}: {}\n", it.name, why(it))));
        if !skipped.is_empty() {
            json["skipped"] =
                skipped.iter().map(|it| json!({ "name": it.name, "cause": why(it) })).collect();
        }
    }

    /// A workspace file's tensors are compared with their checksums first.
    pub fn arrays(&self) -> Result<Vec<Array<'_>>> {
        match self {
            Self::Arrays(file) => Ok(file.iter().collect()),
            Self::Workspace(tensors) => {
                tensors.verify()?;
                let arrays = tensors.iter().map(|tensor| {
                    Array::from_bytes(
                        tensor.name(),
                        tensor.dtype(),
                        tensor.shape(),
                        tensor.as_bytes(),
                    )
                });
                Ok(arrays.collect::<Result<_, _>>()?)
            }
        }
    }
}

fn typed(file: ArrayFile<'_>, raw_dtype: Option<DType>) -> Result<ArrayFile<'_>> {
    let file = raw_dtype.into_iter().fold(file, ArrayFile::with_raw_dtype);
    if file.format() == Format::Npy
        && file.iter().len() == 0
        && let Some(only) = file.skipped().next()
    {
        bail!("it holds {}", why(&only));
    }
    Ok(file)
}

pub fn why(Skipped { cause, raw_size, .. }: &Skipped) -> String {
    match raw_size {
        Some(2) => format!("{cause}; if that is what they are, add `--raw-dtype bf16`"),
        Some(_) => format!("{cause}; name one of that size with `--raw-dtype`"),
        None => cause.clone(),
    }
}

/// `--dtype bf16` alone says that a file of NumPy's is expected to hold that type.
pub fn raw_dtype(named: Option<DType>, wanted: Option<DType>) -> Option<DType> {
    if named.is_none() && wanted == Some(DType::BF16) { wanted } else { named }
}

/// The size of the arrays' elements, with no headers.
pub fn data_bytes(arrays: &[Array]) -> u64 {
    let bytes = |array: &Array| match array.type_name() {
        "f4" => array.len().div_ceil(2),
        name if name.starts_with("f8") => array.len(),
        _ => array.len() * array.dtype().size(),
    };
    arrays.iter().map(|array| bytes(array) as u64).sum()
}
