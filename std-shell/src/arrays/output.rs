//! Writes arrays, and files that appear whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::entry::MOST_ARRAYS;
use super::{Array, ArrayError, Format, Result};

/// Writes a file in the format that its extension stands for, [whole or not at all](write_whole).
pub fn save(path: impl AsRef<Path>, arrays: &[Array]) -> Result<()> {
    let format = Format::from_path(&path).ok_or(ArrayError::UnknownFormat)?;
    write_whole(path, |out| write(out, format, arrays))
}

/// Streams arrays to `out`. What the format cannot hold is refused before the first byte.
pub fn write(mut out: impl Write, format: Format, arrays: &[Array]) -> Result<()> {
    let only_one = || match arrays {
        [array] => Ok(array),
        _ => Err(ArrayError::NotOneArray { format, count: arrays.len() }),
    };
    if let Some(array) = arrays.get(MOST_ARRAYS) {
        let cause = format!("a file holds at most {MOST_ARRAYS} arrays");
        return Err(ArrayError::bad_array(array.name(), cause));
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

/// Has `write` fill a draft beside `path`, syncs it and renames it into place. After an error the
/// draft is gone and an older file is untouched. A pipe or a device is written to directly.
pub fn write_whole<E: From<io::Error>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let path = path.as_ref();
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| Ok(buffered.flush()?))
    };
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&File::create(path)?);
    }
    if existing.is_none() && path.is_symlink() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "it is a link to nothing").into());
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    // A killed program leaves its draft behind, so the name says what it is.
    let mut drafts = tempfile::Builder::new();
    let draft = drafts
        .prefix("tenure-")
        .suffix(".partial")
        .make_in(folder, |path| File::create_new(path))?;
    if let Some(existing) = existing {
        // A private file stays private. File systems without permissions may refuse.
        let _ = draft.as_file().set_permissions(existing.permissions());
    }
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}
