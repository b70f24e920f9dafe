//! Builds files byte by byte, with none of the writers under test.

use std::io::{Cursor, Write};

use tenure::Workspace;
use tenure::arrays::{Array, ArrayFile, Format};
use tenure::dtype::Element;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub const CURRENT: &str = "MIXED_DATA_TYPES";
pub const FLOAT_FLAG: i64 = 0x2000;

pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn is_wide(mode: &str) -> bool {
    matches!(mode, "LONG_SHAPE" | CURRENT)
}

pub fn buffer(mode: &str, count: i64, dtype: &str, payload: &[u8]) -> Vec<u8> {
    let count = &count.to_be_bytes()[if is_wide(mode) { 0 } else { 4 }..];
    [&string(mode), count, &string(dtype), payload].concat()
}

pub fn shape_buffer(mode: &str, numbers: &[i64]) -> Vec<u8> {
    let (dtype, unused) = if is_wide(mode) { ("LONG", 0) } else { ("INT", 4) };
    let payload = numbers.iter().flat_map(|number| number.to_be_bytes().into_iter().skip(unused));
    buffer(mode, numbers.len() as i64, dtype, &payload.collect::<Vec<_>>())
}

/// The floats 0, 1, 2 and so on.
pub fn floats(mode: &str, count: usize) -> Vec<u8> {
    let payload: Vec<u8> = (0..count).flat_map(|value| (value as f32).to_be_bytes()).collect();
    buffer(mode, count as i64, "FLOAT", &payload)
}

pub fn nd4j(mode: &str, shape: &[i64], strides: &[i64], count: usize) -> Vec<u8> {
    let flags = if mode == CURRENT { FLOAT_FLAG } else { 0 };
    let numbers = [&[shape.len() as i64], shape, strides, &[flags, 0, 99]].concat();
    [shape_buffer(mode, &numbers), floats(mode, count)].concat()
}

pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}");
    let text = format!("{text:<117}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

pub fn zipped(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn values<T: Element>(array: &Array) -> Vec<T> {
    Workspace::new().scope(|scope| array.load::<T>(scope).unwrap().to_vec())
}

/// The shape and the row-major values of a file's only array.
pub fn only<T: Element>(bytes: &[u8]) -> (Vec<usize>, Vec<T>) {
    let file = ArrayFile::from_bytes(bytes).unwrap();
    assert_eq!(file.iter().len(), 1);
    file.iter().map(|array| (array.shape().to_vec(), values(&array))).next().unwrap()
}

pub fn names(bytes: &[u8]) -> Vec<String> {
    ArrayFile::from_bytes(bytes).unwrap().iter().map(|array| array.name().to_owned()).collect()
}

pub fn written(format: Format, arrays: &[Array]) -> Vec<u8> {
    let mut bytes = Vec::new();
    tenure::arrays::write(&mut bytes, format, arrays).unwrap();
    bytes
}

pub fn rewritten(bytes: &[u8]) -> Vec<u8> {
    let file = ArrayFile::from_bytes(bytes).unwrap();
    written(file.format(), &file.iter().collect::<Vec<_>>())
}
