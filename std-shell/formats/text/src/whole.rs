//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// No signal is answered during a sync, so each is kept short.
const BYTES_BETWEEN_SYNCS: usize = 64 << 20;

/// Has `write` fill a draft beside `path`, syncs it and renames it into place. After an error the
/// draft is gone and an older file is untouched. A pipe or a device is written to directly.
///
/// # Errors
/// Those of `write`, or the draft cannot be made, synced or renamed.
pub fn write_whole<E: From<io::Error>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    write_whole_observed(path, |_| {}, write)
}

/// As [`write_whole`], but gives `observe` the draft's path just before it is made, so that a
/// signal handler can remove it.
///
/// # Errors
/// As for [`write_whole`].
pub fn write_whole_observed<E: From<io::Error>>(
    path: impl AsRef<Path>,
    mut observe: impl FnMut(&Path),
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let path = path.as_ref();
    let fill = |file: &mut dyn Write| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| Ok(buffered.flush()?))
    };
    let existing = match path.metadata() {
        Ok(existing) if !existing.is_file() => return fill(&mut File::create(path)?),
        Ok(existing) => Some(existing),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        Err(_) if path.is_symlink() => {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it is a link to nothing").into());
        }
        Err(_) => None,
    };
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    // A killed program leaves its draft behind, so the name says what it is.
    let draft =
        tempfile::Builder::new().prefix("tenure-").suffix(".partial").make_in(folder, |path| {
            observe(path);
            File::create_new(path)
        })?;
    if let Some(existing) = existing {
        // A private file stays private. File systems without permissions may refuse.
        let _ = draft.as_file().set_permissions(existing.permissions());
    }
    fill(&mut Syncing { file: draft.as_file(), unsynced: 0 })?;
    draft.as_file().sync_all()?;
    draft.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}

struct Syncing<'a> {
    file: &'a File,
    unsynced: usize,
}

impl Write for Syncing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= BYTES_BETWEEN_SYNCS {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        let written = self.file.write(&bytes[..bytes.len().min(BYTES_BETWEEN_SYNCS)])?;
        self.unsynced += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
