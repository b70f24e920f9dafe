//! Messages on the wire. Unknown fields are kept as the bytes that they came in.

use tenure_text::protobuf::{self, Field, write};

/// The most bytes that are decoded at once.
pub const MAX_BYTES: usize = 1 << 30;
/// An empty message takes 2 bytes on the wire and about 100 in memory.
const MOST_MESSAGES: usize = 50_000_000;

/// Why bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("byte {byte}: {cause}")]
#[non_exhaustive]
pub struct DecodeError {
    /// Where the field starts, counted from 0.
    pub byte: u64,
    /// What is wrong with it.
    pub cause: String,
}

/// What can be done with each of the messages.
pub trait Message: Fields {
    /// Reads one message that takes all of `bytes`.
    ///
    /// # Errors
    /// The bytes are cut off or malformed, or pass a limit. The error says at which byte.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Decoder::new(bytes)?.message(bytes)
    }

    /// Reads messages that each follow their length.
    ///
    /// # Errors
    /// As for [`decode`](Self::decode).
    fn decode_delimited(mut bytes: &[u8]) -> Result<Vec<Self>, DecodeError> {
        let (mut decoder, mut messages) = (Decoder::new(bytes)?, Vec::new());
        while !bytes.is_empty() {
            let start = bytes;
            let body = protobuf::delimited(&mut bytes).map_err(|why| decoder.refuse(start, why))?;
            messages.push(decoder.message(body)?);
        }
        Ok(messages)
    }

    /// The known fields in the order of their numbers, and then the others.
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_fields(&mut bytes);
        bytes
    }

    /// The message after its length, so that others can follow it.
    fn encode_delimited(&self) -> Vec<u8> {
        let (mut bytes, body) = (Vec::new(), self.encode());
        write::varint(body.len() as u64, &mut bytes);
        [bytes, body].concat()
    }

    /// As if the two had been written one after the other: `other`'s numbers and texts win unless
    /// they are zero or empty, and its lists are appended.
    fn merge(&mut self, other: Self) {
        self.merge_fields(other);
    }
}

/// The part of a message that [`messages!`] writes.
pub trait Fields: Default {
    /// Says whether the field is a known one. `start` is where its key is.
    fn read_field(
        &mut self,
        number: u64,
        field: Field,
        decoder: &mut Decoder,
        start: &[u8],
    ) -> Result<bool, DecodeError>;
    fn write_fields(&self, out: &mut Vec<u8>);
    fn merge_fields(&mut self, other: Self);
    fn unknown(&mut self) -> &mut Vec<u8>;
}

#[derive(Debug)]
pub struct Decoder {
    first_address: usize,
    messages: usize,
}

impl Decoder {
    fn new(bytes: &[u8]) -> Result<Self, DecodeError> {
        let decoder = Self { first_address: bytes.as_ptr().addr(), messages: 0 };
        match bytes.get(MAX_BYTES..) {
            Some(beyond @ [_, ..]) => Err(decoder.refuse(beyond, "it is larger than 1 GiB")),
            _ => Ok(decoder),
        }
    }

    fn refuse(&self, start: &[u8], cause: impl ToString) -> DecodeError {
        let byte = (start.as_ptr().addr() - self.first_address) as u64;
        DecodeError { byte, cause: cause.to_string() }
    }

    fn message<M: Fields>(&mut self, mut rest: &[u8]) -> Result<M, DecodeError> {
        self.messages += 1;
        if self.messages > MOST_MESSAGES {
            return Err(self.refuse(rest, "it holds more than 50,000,000 messages"));
        }
        let mut message = M::default();
        while !rest.is_empty() {
            let start = rest;
            let (number, field) =
                protobuf::field(&mut rest).map_err(|why| self.refuse(start, why))?;
            if !message.read_field(number, field, self, start)? {
                message.unknown().extend_from_slice(&start[..start.len() - rest.len()]);
            }
        }
        Ok(message)
    }
}

/// The type of a field.
pub(super) trait Value {
    /// `false` for another wire type, which makes it an unknown field.
    fn read(&mut self, field: Field, by: &mut Decoder, start: &[u8]) -> Result<bool, DecodeError>;
    fn write(&self, number: u64, out: &mut Vec<u8>);
    fn merge(&mut self, other: Self);
}

impl Value for i64 {
    fn read(&mut self, field: Field, _: &mut Decoder, _: &[u8]) -> Result<bool, DecodeError> {
        let Field::Varint(value) = field else { return Ok(false) };
        *self = value.cast_signed();
        Ok(true)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        if *self != 0 {
            write::number_field(number, self.cast_unsigned(), out);
        }
    }

    fn merge(&mut self, other: Self) {
        *self = if other == 0 { *self } else { other };
    }
}

impl Value for String {
    fn read(&mut self, field: Field, by: &mut Decoder, start: &[u8]) -> Result<bool, DecodeError> {
        let Field::Delimited(bytes) = field else { return Ok(false) };
        *self =
            str::from_utf8(bytes).map_err(|_| by.refuse(start, "a name is not UTF-8"))?.to_owned();
        Ok(true)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        if !self.is_empty() {
            write::bytes_field(number, self.as_bytes(), out);
        }
    }

    fn merge(&mut self, other: Self) {
        if !other.is_empty() {
            *self = other;
        }
    }
}

impl<M: Fields> Value for Vec<M> {
    fn read(&mut self, field: Field, by: &mut Decoder, _: &[u8]) -> Result<bool, DecodeError> {
        let Field::Delimited(body) = field else { return Ok(false) };
        self.push(by.message(body)?);
        Ok(true)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        let mut body = Vec::new();
        for message in self {
            body.clear();
            message.write_fields(&mut body);
            write::bytes_field(number, &body, out);
        }
    }

    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

macro_rules! messages {
    ($(
        $(#[$about:meta])* $name:ident {
            $($(#[$meaning:meta])* $number:literal => $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$meaning])* pub $field: $type,)*
            pub(super) unknown: Vec<u8>,
        }

        impl Message for $name {}

        impl wire::Fields for $name {
            fn read_field(
                &mut self,
                number: u64,
                field: tenure_text::protobuf::Field,
                decoder: &mut wire::Decoder,
                start: &[u8],
            ) -> Result<bool, DecodeError> {
                match number {
                    $($number => wire::Value::read(&mut self.$field, field, decoder, start),)*
                    _ => Ok(false),
                }
            }

            fn write_fields(&self, out: &mut Vec<u8>) {
                $(wire::Value::write(&self.$field, $number, out);)*
                out.extend_from_slice(&self.unknown);
            }

            fn merge_fields(&mut self, other: Self) {
                $(wire::Value::merge(&mut self.$field, other.$field);)*
                self.unknown.extend(other.unknown);
            }

            fn unknown(&mut self) -> &mut Vec<u8> {
                &mut self.unknown
            }
        }
    )*};
}
pub(super) use messages;
