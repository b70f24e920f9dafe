//! The wire format of protocol buffers. Values borrow from the input, so weights are never copied.

/// Groups in groups, which only an unknown field can have.
const DEEPEST: usize = 100;
const HIGHEST_NUMBER: u64 = (1 << 29) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("a field runs past the end")]
    Cut,
    #[error("a length of {0} runs past the end")]
    TooLong(u64),
    #[error("{0}")]
    Malformed(&'static str),
}

/// The value of a field, by its wire type.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    Varint(u64),
    /// Four or eight bytes.
    Fixed(&'a [u8]),
    /// A text, a message or a packed list.
    Delimited(&'a [u8]),
    /// Passed over, with all that it holds.
    Group,
}

pub fn varint(rest: &mut &[u8]) -> Result<u64, WireError> {
    leb128::read::unsigned(rest).map_err(|error| match error {
        leb128::read::Error::IoError(_) => WireError::Cut,
        leb128::read::Error::Overflow => WireError::Malformed("invalid varint"),
    })
}

/// The bytes that follow their length.
pub fn delimited<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], WireError> {
    let len = varint(rest)?;
    usize::try_from(len).ok().and_then(|len| rest.split_off(..len)).ok_or(WireError::TooLong(len))
}

/// Takes the next field off `rest`, and returns its number and value.
pub fn field<'a>(rest: &mut &'a [u8]) -> Result<(u64, Field<'a>), WireError> {
    let mut open_groups = Vec::new();
    loop {
        let key = varint(rest)?;
        let number = key >> 3;
        match number {
            0 => return Err(WireError::Malformed("invalid tag value: 0")),
            1..=HIGHEST_NUMBER => {}
            _ => return Err(WireError::Malformed("invalid tag value: over 2^29 - 1")),
        }
        let value = match key & 7 {
            0 => Field::Varint(varint(rest)?),
            1 => Field::Fixed(rest.split_off(..8).ok_or(WireError::Cut)?),
            2 => Field::Delimited(delimited(rest)?),
            3 if open_groups.len() == DEEPEST => {
                return Err(WireError::Malformed("groups pass the recursion limit of 100"));
            }
            3 => {
                open_groups.push(number);
                Field::Group
            }
            4 if open_groups.pop() == Some(number) => Field::Group,
            4 => return Err(WireError::Malformed("unexpected end group tag")),
            5 => Field::Fixed(rest.split_off(..4).ok_or(WireError::Cut)?),
            _ => return Err(WireError::Malformed("invalid wire type")),
        };
        if open_groups.is_empty() {
            return Ok((number, value));
        }
    }
}

/// Appends to a message.
pub mod write {
    pub fn varint(value: u64, out: &mut Vec<u8>) {
        leb128::write::unsigned(out, value).expect("a list takes any bytes");
    }

    pub fn number_field(number: u64, value: u64, out: &mut Vec<u8>) {
        varint(number << 3, out);
        varint(value, out);
    }

    pub fn bytes_field(number: u64, bytes: &[u8], out: &mut Vec<u8>) {
        varint(number << 3 | 2, out);
        varint(bytes.len() as u64, out);
        out.extend_from_slice(bytes);
    }
}
