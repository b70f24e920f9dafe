//! Writes the current layout. An array that was read from it keeps its strides and flags.

use std::io::{self, Write};

use super::layout::{CURRENT_MODE, EMPTY, MOST_DIMENSIONS, ROW_MAJOR, TYPE_FLAGS, name_and_flags};
use crate::data::ByteOrder;
use crate::entry::{Extras, row_major_strides};
use crate::{Array, ArrayError, Format, Result};

pub(crate) fn write(out: &mut dyn Write, array: &Array) -> Result<()> {
    let Some((type_name, type_flags)) = name_and_flags(array.dtype()) else {
        let (name, dtype) = (array.name().to_owned(), array.dtype());
        return Err(ArrayError::NoSuchType { format: Format::Nd4j, name, dtype });
    };
    let (shape_buffer, data) = match &array.entry.extras {
        Extras::Nd4jBareBuffer if array.dtype() == array.entry.data.dtype => (None, array.clone()),
        Extras::Nd4jShapeBuffer(numbers) => (Some(numbers.clone()), array.flat_data()),
        _ => (Some(row_major_shape_buffer(array)?), array.clone()),
    };
    if let Some(mut numbers) = shape_buffer {
        if let [.., flags, _, _] = &mut numbers[..] {
            *flags = *flags & !TYPE_FLAGS | type_flags;
        }
        write_header(out, numbers.len(), "LONG")?;
        numbers.iter().try_for_each(|number| out.write_all(&number.to_be_bytes()))?;
    }
    write_header(out, data.len(), type_name)?;
    data.pieces()?.write_to(out, ByteOrder::Big)
}

fn row_major_shape_buffer(array: &Array) -> Result<Vec<i64>> {
    let shape = array.shape();
    if shape.len() > MOST_DIMENSIONS {
        let cause = format!("ND4J has at most {MOST_DIMENSIONS} dimensions, not {}", shape.len());
        return Err(ArrayError::bad_array(array.name(), cause));
    }
    // ND4J gives a row vector these strides.
    let strides = if let [1, _] = shape { vec![1, 1] } else { row_major_strides(shape) };
    let mut numbers = vec![shape.len() as i64];
    numbers.extend(shape.iter().chain(&strides).map(|&number| number as i64));
    numbers.extend([if array.is_empty() { EMPTY } else { 0 }, 1, ROW_MAJOR]);
    Ok(numbers)
}

fn write_header(out: &mut dyn Write, count: usize, type_name: &str) -> io::Result<()> {
    let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    out.write_all(&string(CURRENT_MODE))?;
    out.write_all(&(count as u64).to_be_bytes())?;
    out.write_all(&string(type_name))
}
