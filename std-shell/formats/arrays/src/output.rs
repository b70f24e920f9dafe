//! Writes arrays.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use tenure_text::write_whole;

use crate::entry::MOST_ARRAYS;
use crate::{Array, ArrayError, Format, Result};

/// Writes a file in the format that its extension stands for, [whole or not at all](write_whole).
///
/// # Errors
/// `UnknownFormat` for another extension, and otherwise as for [`write()`].
pub fn save(path: impl AsRef<Path>, arrays: &[Array]) -> Result<()> {
    let format = Format::from_path(&path).ok_or(ArrayError::UnknownFormat)?;
    write_whole(path, |out| write(out, format, arrays))
}

/// Streams arrays to `out`. What the format cannot hold is refused before the first byte.
///
/// A `.safetensors` file's `__metadata__` follows its arrays into another such file, and no other
/// format. An array in ND4J's current layout is written back byte for byte, strides included. Only
/// a `bool` byte above 1 changes, to 1.
///
/// # Errors
/// `NotOneArray`, `NoSuchType`, `NeedsConversion` or `BadArray` if the format cannot hold the
/// arrays, `Damaged` if one cannot be read, and `Io` from `out`.
pub fn write(mut out: impl Write, format: Format, arrays: &[Array]) -> Result<()> {
    let only_one = || match arrays {
        [array] => Ok(array),
        _ => Err(ArrayError::NotOneArray { format, count: arrays.len() }),
    };
    if let Some(array) = arrays.get(MOST_ARRAYS) {
        let cause = format!("a file holds at most {MOST_ARRAYS} arrays");
        return Err(ArrayError::bad_array(array.name(), cause));
    }
    if format.name() != "safetensors"
        && let Some(array) = arrays.iter().find(|array| array.minifloat().is_some())
    {
        let (name, stored) = (array.name().to_owned(), array.type_name());
        return Err(ArrayError::NeedsConversion { format, name, stored });
    }
    let mut names = HashSet::new();
    let unique = match arrays.iter().find(|array| !names.insert(array.name())) {
        Some(array) => Err(ArrayError::bad_array(array.name(), "its name is used twice")),
        None => Ok(arrays),
    };
    match format {
        #[cfg(feature = "nd4j")]
        Format::Nd4j => super::nd4j::write(&mut out, only_one()?),
        #[cfg(feature = "npy")]
        Format::Npy => super::npy::write(&mut out, only_one()?),
        #[cfg(feature = "npy")]
        Format::Npz => super::npz::write(&mut out, unique?),
        #[cfg(feature = "safetensors")]
        Format::Safetensors => super::safetensors::write(&mut out, unique?),
    }?;
    Ok(out.flush()?)
}
