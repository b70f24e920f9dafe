//! Input that may be gzipped.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

const SIGNATURE: &[u8] = b"\x1f\x8b";

/// Unpacks `input` as it is read, if its first bytes are gzip's.
pub fn unpacked<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
    let is_packed = start == SIGNATURE;
    let whole = io::Cursor::new(start).chain(input);
    Ok(if is_packed { Box::new(Unpacker(MultiGzDecoder::new(whole))) } else { Box::new(whole) })
}

/// Says that an error is about the packing.
struct Unpacker<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
                let cause = format!("the gzip data is cut off or damaged ({error})");
                io::Error::new(io::ErrorKind::InvalidData, cause)
            }
            _ => error,
        })
    }
}
