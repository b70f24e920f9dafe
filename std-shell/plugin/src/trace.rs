//! Writes what a pool is asked as an `op,id,bytes` trace.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use tenure::write_whole;
use tenure_text::rows::{Columns, MAX_ROWS, Row};

/// The rows gather in a file with no name, so a long run takes no memory and a crash leaves nothing.
pub struct Spool {
    rows: BufWriter<File>,
    count: u64,
    /// A request must not fail for the trace's sake, so this waits until the trace is saved.
    error: Option<io::Error>,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let mut rows = BufWriter::new(tempfile::tempfile()?);
        rows.write_all(Columns::Plain.header().as_bytes())?;
        Ok(Self { rows, count: 1, error: None })
    }

    /// Rows past the most that the reader accepts are left out.
    #[cold]
    pub fn add(&mut self, row: Row) {
        if self.error.is_none() && self.count < MAX_ROWS {
            let write = |line: &[&str]| {
                line.iter().try_for_each(|piece| self.rows.write_all(piece.as_bytes()))
            };
            self.error = Columns::Plain.write(row, || "", write).err();
            self.count += 1;
        }
    }

    pub fn save(&mut self, path: &Path) -> io::Result<()> {
        if let Some(error) = &self.error {
            return Err(io::Error::other(format!("its temporary file lost rows: {error}")));
        }
        self.rows.rewind()?;
        let saved = write_whole(path, |out| io::copy(self.rows.get_mut(), out).map(drop));
        self.error = self.rows.seek(io::SeekFrom::End(0)).err();
        saved
    }
}
