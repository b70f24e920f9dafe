//! Writes `.npz`. Members are stored and aligned, so that they can be viewed in place.

use std::cell::Cell;
use std::io::{self, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::{Array, ArrayError, Format, Result, npy};

const LONGEST_NAME: usize = u16::MAX as usize - ".npy".len();
/// Leaves room for the header below the 4 GiB that a member holds without Zip64.
const LARGEST_PLAIN: usize = u32::MAX as usize - npy::LONGEST_HEADER;

pub(super) fn write(out: &mut dyn Write, arrays: &[Array]) -> Result<()> {
    for array in arrays {
        npy::header(array, Format::Npz)?;
        if array.name().len() > LONGEST_NAME || array.name().contains('\0') {
            let cause = format!("a name in npz has at most {LONGEST_NAME} bytes, and no NUL");
            return Err(ArrayError::bad_array(array.name(), cause));
        }
    }
    let has_failed = Cell::new(false);
    let mut zip = ZipWriter::new_stream(UntilFailure { out, has_failed: &has_failed });
    let written = arrays.iter().try_for_each(|array| {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(npy::ALIGNMENT as u16)
            .large_file(array.len() * array.dtype().size() > LARGEST_PLAIN);
        zip.start_file(format!("{}.npy", array.name()), options).map_err(io::Error::from)?;
        npy::write(&mut zip, array)
    });
    written.inspect_err(|_| has_failed.set(true))?;
    zip.finish().map_err(io::Error::from)?;
    Ok(())
}

/// Discards what is written after a failure. A dropped `ZipWriter` would otherwise make the partial
/// archive look finished, or complain on standard error that it cannot.
struct UntilFailure<'a> {
    out: &'a mut dyn Write,
    has_failed: &'a Cell<bool>,
}

impl Write for UntilFailure<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.has_failed.get() {
            self.out.write_all(bytes).inspect_err(|_| self.has_failed.set(true))?;
        }
        Ok(bytes.len())
    }

    /// The caller flushes once, at the end.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
