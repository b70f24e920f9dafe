//! An array as a stream, in bounded memory whatever its layout.

use std::fmt;
use std::io::{self, Write};

use memmap2::Mmap;
use tenure_core::convert;
use tenure_core::dtype::DType;

use crate::Result;
use crate::cursor::Cursor;
use crate::data::{ByteOrder, Bytes, Data, Encoding};
use crate::entry::Entry;
use crate::gather::Gather;

/// The most elements in a piece: 4 MiB of the widest type.
const PIECE: usize = 1 << 19;
const WHOLE: &str = "a piece holds whole elements";

/// Gives out an [`Array`](super::Array)'s elements in row-major order.
pub struct Pieces<'f> {
    /// `None` after the end or an error.
    cursor: Option<Cursor<'f>>,
    strided: Option<(Gather, Bytes<'f>)>,
    data: Data,
    dtype: DType,
    done: usize,
    count: usize,
    // Words, for their alignment.
    stored: Vec<u64>,
    converted: Vec<u64>,
}

impl<'f> Pieces<'f> {
    pub(super) fn new(file: &'f [u8], entry: &Entry, dtype: DType) -> Result<Self> {
        let (data, count) = (entry.data.clone(), entry.count());
        let mut cursor = Cursor::at_data(file, &data);
        let strided = if entry.is_row_major() {
            None
        } else {
            let bytes = match cursor.in_place(data.size()) {
                Some(bytes) => Bytes::Borrowed(bytes),
                None => Bytes::Mapped(unpack(&mut cursor, data.size())?),
            };
            Some((Gather::new(entry), bytes))
        };
        let room = count.min(PIECE);
        let stored = words(room * data.dtype.size())?;
        let converted = words(if dtype == data.dtype { 0 } else { room * dtype.size() })?;
        Ok(Self { cursor: Some(cursor), strided, data, dtype, done: 0, count, stored, converted })
    }

    /// The next elements, or `None` after the last or after an error. They are aligned, valid and in
    /// this machine's byte order, as [`slice_from_bytes`](tenure_core::dtype::Element::slice_from_bytes)
    /// needs them. A zip file's checksum is compared before the last piece is given out.
    ///
    /// # Errors
    /// `Damaged` if compressed data cannot be unpacked or does not match its checksum.
    pub fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        self.next_in(ByteOrder::NATIVE)
    }

    pub(super) fn write_to(mut self, out: &mut dyn Write, order: ByteOrder) -> Result<()> {
        while let Some(piece) = self.next_in(order)? {
            out.write_all(piece)?;
        }
        Ok(())
    }

    fn next_in(&mut self, order: ByteOrder) -> Result<Option<&[u8]>> {
        let Some(mut cursor) = self.cursor.take() else { return Ok(None) };
        let (stored_type, room) = (self.data.dtype, self.count.min(PIECE));
        let stored = &mut bytemuck::cast_slice_mut(&mut self.stored)[..room * stored_type.size()];
        let count = match &self.strided {
            Some((gather, bytes)) => gather.copy(bytes.get(), self.done, stored),
            None => {
                let count = room.min(self.count - self.done);
                if let Encoding::Minifloat(kind) = self.data.encoding {
                    cursor.read(&mut stored[..kind.size_of(count)], "the data")?;
                    kind.widen(stored, count);
                } else {
                    cursor.read(&mut stored[..count * stored_type.size()], "the data")?;
                }
                count
            }
        };
        self.done += count;
        if self.done == self.count {
            cursor.verify()?;
        } else {
            self.cursor = Some(cursor);
        }

        let mut piece = &mut stored[..count * stored_type.size()];
        if stored_type == DType::Bool {
            piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        let mut current = self.data.order;
        if self.dtype != stored_type {
            if self.data.is_swapped() {
                convert::swap_bytes(stored_type, piece).expect(WHOLE);
            }
            let converted = bytemuck::cast_slice_mut(&mut self.converted);
            let converted = &mut converted[..count * self.dtype.size()];
            convert::bytes(stored_type, piece, self.dtype, converted).expect(WHOLE);
            (piece, current) = (converted, ByteOrder::NATIVE);
        }
        if current != order {
            convert::swap_bytes(self.dtype, piece).expect(WHOLE);
        }
        Ok((count > 0).then_some(piece))
    }
}

impl fmt::Debug for Pieces<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pieces({} of {} elements read)", self.done, self.count)
    }
}

fn words(size: usize) -> io::Result<Vec<u64>> {
    let (mut words, len) = (Vec::new(), size.div_ceil(size_of::<u64>()));
    words.try_reserve_exact(len)?;
    words.resize(len, 0);
    Ok(words)
}

/// Compressed bytes can be read only in order, so strides need them unpacked. Disk takes them all.
fn unpack(cursor: &mut Cursor, size: usize) -> Result<Mmap> {
    let explain = |error: io::Error| {
        let folder = std::env::temp_dir();
        let cause = format!("cannot unpack {size} bytes into {}: {error}", folder.display());
        io::Error::new(error.kind(), cause)
    };
    let mut file = tempfile::tempfile().map_err(explain)?;
    let mut buffer = words(size.min(PIECE))?;
    for start in (0..size).step_by(PIECE) {
        let bytes = &mut bytemuck::cast_slice_mut(&mut buffer)[..PIECE.min(size - start)];
        cursor.read(bytes, "the data")?;
        file.write_all(bytes).map_err(explain)?;
    }
    // SAFETY: the file has no name, and its only handle is closed on return.
    Ok(unsafe { Mmap::map(&file) }.map_err(explain)?)
}
