//! The fields of a message, with the errors of a model.

use tenure_text::protobuf::{self, Field as Wire, WireError};

use crate::ModelError;

type Result<T> = std::result::Result<T, ModelError>;

const CUT: ModelError = ModelError::Damaged("it is cut short, or is no ONNX model");
const MALFORMED: ModelError = ModelError::Damaged("a field is malformed, or it is no ONNX model");

fn damaged(error: WireError) -> ModelError {
    if matches!(error, WireError::Malformed(_)) { MALFORMED } else { CUT }
}

/// Calls `visit` with the number and the value of each field of a message.
pub(super) fn fields<'a>(
    mut rest: &'a [u8],
    mut visit: impl FnMut(u64, Field<'a>) -> Result<()>,
) -> Result<()> {
    while !rest.is_empty() {
        match protobuf::field(&mut rest).map_err(damaged)? {
            (_, Wire::Group) => return Err(MALFORMED),
            (number, field) => visit(number, Field(field))?,
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a>(Wire<'a>);

impl<'a> Field<'a> {
    pub(super) fn int(self) -> Result<i64> {
        let Wire::Varint(value) = self.0 else { return Err(MALFORMED) };
        Ok(value.cast_signed())
    }

    pub(super) fn bytes(self) -> Result<&'a [u8]> {
        let (Wire::Fixed(bytes) | Wire::Delimited(bytes)) = self.0 else { return Err(MALFORMED) };
        Ok(bytes)
    }

    pub(super) fn text(self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| MALFORMED)
    }

    /// Appends one integer or a packed run of them, and stops once `list` is longer than `most`.
    pub(super) fn ints_into(self, list: &mut Vec<i64>, most: usize) -> Result<()> {
        if let Wire::Varint(value) = self.0 {
            if list.len() <= most {
                list.push(value.cast_signed());
            }
            return Ok(());
        }
        let mut packed = self.bytes()?;
        while !packed.is_empty() && list.len() <= most {
            list.push(protobuf::varint(&mut packed).map_err(damaged)?.cast_signed());
        }
        Ok(())
    }
}
