//! Results on standard output and in files.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// A command's result, in both forms.
pub struct Answer {
    pub text: String,
    pub json: serde_json::Value,
}

impl Answer {
    pub fn print(self, as_json: bool) -> Result<()> {
        let text = if as_json { format!("{:#}", self.json) } else { self.text };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

/// A size for people, such as `353.7 MiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// Reads `4096`, `64KiB` or `1.5GiB`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.0).map_err(|_| "write a size like 4096, 64KiB or 1.5GiB".to_owned())
}

/// Writes a file that appears whole or not at all.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let result = if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        // A pipe or a terminal must be written to, not replaced.
        File::create(path).and_then(|file| fill(&file))
    } else {
        fs::canonicalize(path).or_else(|_| std::path::absolute(path)).and_then(|target| {
            let folder = target.parent().unwrap_or(&target);
            let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            fill(draft.as_file())?;
            draft.as_file().sync_all()?;
            draft.persist(&target).map(drop).map_err(|failure| failure.error)
        })
    };
    result.with_context(|| format!("cannot write {}", path.display()))
}
