//! Reads the strings and the header of one buffer.

use tenure_core::dtype::DType;

use super::layout::{CURRENT_MODE, TYPES};
use crate::Result;
use crate::cursor::Cursor;
use crate::data::{ByteOrder, Data};

pub(super) struct Header {
    pub(super) is_current: bool,
    pub(super) dtype: DType,
    pub(super) count: usize,
}

impl Header {
    pub(super) fn read(cursor: &mut Cursor) -> Result<Self> {
        let len = cursor.fixed("a buffer's mode")?;
        Self::read_after(cursor, len)
    }

    /// For when the length of the mode's name has been read already.
    pub(super) fn read_after(cursor: &mut Cursor, mode_len: [u8; 2]) -> Result<Self> {
        let at_mode = cursor.position(cursor.offset() - 2);
        let mode = text(cursor, mode_len, "a buffer's mode")?;
        let at_count = cursor.here();
        let count = match mode.as_str() {
            "HEAP" | "DIRECT" | "JAVACPP" => int(cursor, "a buffer's count")?,
            "LONG_SHAPE" | CURRENT_MODE => long(cursor, "a buffer's count")?,
            _ => return Err(at_mode.damaged(format!("{mode:?} is not a mode of ND4J's"))),
        };
        let count = usize::try_from(count)
            .map_err(|_| at_count.damaged(format!("the count {count} is negative or overflows")))?;
        let at_type = cursor.here();
        let name = string(cursor, "a buffer's type")?;
        match TYPES.iter().find(|known| known.1 == name) {
            Some(&(dtype, ..)) => Ok(Self { is_current: mode == CURRENT_MODE, dtype, count }),
            None if name == "COMPRESSED" => {
                let codec = string(cursor, "the name of the compression")?;
                Err(at_type.unsupported(format!("a buffer COMPRESSED with {codec:?}")))
            }
            None => Err(at_type.unsupported(format!("the type {name:?}"))),
        }
    }

    pub(super) fn data(&self, cursor: &mut Cursor) -> Result<Data> {
        cursor.data(self.dtype, ByteOrder::Big, self.count)
    }
}

pub(super) fn int(cursor: &mut Cursor, what: &str) -> Result<i64> {
    Ok(i32::from_be_bytes(cursor.fixed(what)?).into())
}

pub(super) fn long(cursor: &mut Cursor, what: &str) -> Result<i64> {
    Ok(i64::from_be_bytes(cursor.fixed(what)?))
}

pub(super) fn string(cursor: &mut Cursor, what: &str) -> Result<String> {
    let len = cursor.fixed(what)?;
    text(cursor, len, what)
}

fn text(cursor: &mut Cursor, len: [u8; 2], what: &str) -> Result<String> {
    const LONGEST_NAME: usize = 64;
    let (len, mut bytes) = (usize::from(u16::from_be_bytes(len)), [0; LONGEST_NAME]);
    let Some(bytes) = bytes.get_mut(..len) else {
        let cause = format!("a name of {len} bytes is too long for {what} in an ND4J stream");
        return Err(cursor.position(cursor.offset() - 2).damaged(cause));
    };
    cursor.read(bytes, what)?;
    Ok(String::from_utf8_lossy(bytes).into_owned())
}
