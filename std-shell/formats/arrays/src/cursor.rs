//! Reads forward through a file or a member of a zip file, and never past its end.

use std::io::{self, Read};
use std::sync::Arc;

use tenure_core::dtype::DType;

use crate::data::{ByteOrder, Data, Decoder, Encoding, Member, checked_count};
use crate::{Position, Result};

pub(super) struct Cursor<'f> {
    bytes: &'f [u8],
    member: Option<Arc<Member>>,
    unpacker: Option<Unpacker<'f>>,
    offset: u64,
    len: u64,
}

impl<'f> Cursor<'f> {
    pub(super) fn new(file: &'f [u8], member: Option<Arc<Member>>) -> Self {
        let (bytes, len, decoder) = match &member {
            Some(member) => (&file[member.packed.clone()], member.len, member.decoder),
            None => (file, file.len() as u64, None),
        };
        let unpacker = decoder.map(|decoder| Unpacker {
            decoder: decoder(bytes),
            offset: 0,
            checksum: crc32fast::Hasher::new(),
        });
        Self { bytes, member, unpacker, offset: 0, len }
    }

    pub(super) fn at_data(file: &'f [u8], data: &Data) -> Self {
        Self { offset: data.start, ..Self::new(file, data.member.clone()) }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn remaining(&self) -> u64 {
        self.len - self.offset
    }

    pub(super) fn position(&self, offset: u64) -> Position {
        Position { offset, member: self.member.as_ref().map(|member| member.name.clone()) }
    }

    pub(super) fn here(&self) -> Position {
        self.position(self.offset)
    }

    /// The next bytes where they lie, unless they are compressed. They must exist.
    pub(super) fn in_place(&self, size: usize) -> Option<&'f [u8]> {
        self.unpacker.is_none().then(|| &self.bytes[self.offset as usize..][..size])
    }

    /// Costs nothing: compressed bytes are passed only when something after them is read.
    pub(super) fn skip(&mut self, size: u64, what: &str) -> Result<()> {
        let left = self.remaining();
        if size > left {
            let cause = format!("it is cut off: {what} needs {size} bytes and {left} are left");
            return Err(self.here().damaged(cause));
        }
        self.offset += size;
        Ok(())
    }

    pub(super) fn read(&mut self, into: &mut [u8], what: &str) -> Result<()> {
        let start = self.offset;
        self.skip(into.len() as u64, what)?;
        let Some(unpacker) = &mut self.unpacker else {
            into.copy_from_slice(&self.bytes[start as usize..][..into.len()]);
            return Ok(());
        };
        let result = unpacker.pass(start).and_then(|()| unpacker.read_exact(into));
        let reached = unpacker.offset;
        result.map_err(|error| self.position(reached).damaged(format!("cannot unpack: {error}")))
    }

    pub(super) fn fixed<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(&mut bytes, what).map(|()| bytes)
    }

    /// Passes over `count` elements, and says where they are.
    pub(super) fn data(&mut self, dtype: DType, order: ByteOrder, count: usize) -> Result<Data> {
        checked_count(&[count])
            .map_err(|_| self.here().damaged(format!("a count of {count} overflows")))?;
        let data = Data {
            dtype,
            order,
            member: self.member.clone(),
            start: self.offset,
            count,
            encoding: Encoding::Plain,
        };
        self.skip(data.size() as u64, &format!("a count of {count} {dtype} elements"))?;
        Ok(data)
    }

    /// Goes back to the start of `data`. Nothing may have been read since it was passed.
    pub(super) fn unskip(&mut self, data: &Data) {
        self.offset = data.start;
    }

    pub(super) fn expect_end(&self) -> Result<()> {
        match self.remaining() {
            0 => Ok(()),
            left => Err(self.here().damaged(format!("{left} bytes follow the last array"))),
        }
    }

    /// Compares a whole member with its checksum. A plain file has none.
    pub(super) fn verify(mut self) -> Result<()> {
        let Some(expected) = self.member.as_ref().map(|member| member.checksum) else {
            return Ok(());
        };
        self.offset = self.len;
        self.read(&mut [], "the end")?;
        let found = match &self.unpacker {
            Some(unpacker) => unpacker.checksum.clone().finalize(),
            None => crc32fast::hash(self.bytes),
        };
        if found != expected {
            return Err(self.position(0).damaged("the member does not match its checksum"));
        }
        Ok(())
    }
}

struct Unpacker<'f> {
    decoder: Decoder<'f>,
    offset: u64,
    checksum: crc32fast::Hasher,
}

impl Unpacker<'_> {
    fn pass(&mut self, up_to: u64) -> io::Result<()> {
        let gap = up_to - self.offset;
        if io::copy(&mut self.take(gap), &mut io::sink())? < gap {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

impl Read for Unpacker<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let size = self.decoder.read(into)?;
        self.checksum.update(&into[..size]);
        self.offset += size as u64;
        Ok(size)
    }
}
