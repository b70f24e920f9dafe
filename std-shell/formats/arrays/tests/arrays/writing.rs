//! What the writers produce, and what they refuse.

use std::io::ErrorKind;

use tenure::arrays::{Array, ArrayError, ArrayFile, Format, save, write};
use tenure::dtype::{DType, bf16};

use crate::support::*;

const FORMATS: [Format; 4] = [Format::Nd4j, Format::Npy, Format::Npz, Format::Safetensors];

#[test]
fn every_type_and_shape_comes_back_from_every_format() {
    for (format, &dtype) in FORMATS.into_iter().flat_map(|f| DType::ALL.iter().map(move |t| (f, t)))
    {
        if dtype == DType::BF16 && matches!(format, Format::Npy | Format::Npz) {
            continue;
        }
        for shape in [&[][..], &[0], &[3, 0, 2], &[5], &[1, 4], &[2, 3, 4]] {
            let size = shape.iter().product::<usize>() * dtype.size();
            let byte = |n: usize| if dtype == DType::Bool { n as u8 % 2 } else { (n * 37) as u8 };
            let bytes: Vec<u8> = (0..size).map(byte).collect();
            let file = written(format, &[Array::from_bytes("x", dtype, shape, &bytes).unwrap()]);
            let file = ArrayFile::from_bytes(&file).unwrap();
            let array = file.iter().next().unwrap();
            assert_eq!((file.format(), array.dtype(), array.shape()), (format, dtype, shape));
            assert_eq!(array.pieces().unwrap().next_piece().unwrap().unwrap_or_default(), bytes);
        }
    }
}

#[test]
fn nd4j_gets_the_current_layout_and_keeps_it() {
    let array = Array::new("x", &[2], &[1u16, 0x0203]).unwrap();
    let shape = shape_buffer(CURRENT, &[1, 2, 1, 0x81_0000, 1, 99]);
    let expected = [shape, buffer(CURRENT, 2, "UINT16", &[0, 1, 2, 3])].concat();
    assert_eq!(written(Format::Nd4j, &[array]), expected);

    let with_gaps = nd4j(CURRENT, &[2, 2], &[1, 4], 8);
    for bytes in [&with_gaps, &floats(CURRENT, 3), &nd4j(CURRENT, &[2, 0], &[7, 7], 0)] {
        assert_eq!(&rewritten(bytes), bytes);
    }
    let file = ArrayFile::from_bytes(&with_gaps).unwrap();
    let narrowed = written(Format::Nd4j, &[file.get("arr_0").unwrap().with_dtype(DType::I8)]);
    assert_eq!(only::<i8>(&narrowed).1, [0, 4, 1, 5]);
}

#[test]
fn safetensors_keeps_its_metadata() {
    let header = r#"{"__metadata__":{"a":"b"},"x":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}"#;
    let bytes = safetensors(&format!("{header:<80}"), &[7]);
    assert_eq!(rewritten(&bytes), bytes);
}

#[test]
#[cfg(target_endian = "little")]
fn saved_arrays_keep_their_names_and_can_be_viewed_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let name = "层/\"0\"\n.npy";
    let arrays = [Array::new("odd", &[3], &[1u8; 3]), Array::new(name, &[2], &[0.5f64, 2.0])];
    let arrays = arrays.map(Result::unwrap);
    for path in ["a.npz", "a.SafeTensors"].map(|file| folder.path().join(file)) {
        save(&path, &arrays).unwrap();
        // SAFETY: the folder is this test's own, and the file is not written again.
        let file = unsafe { ArrayFile::open(&path) }.unwrap();
        let view = file.get(name).unwrap().view().unwrap().typed::<f64>().unwrap();
        assert!(view.iter().eq(&[0.5, 2.0]));
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_the_first_byte() {
    let byte = |name, rank| Array::new(name, &vec![1; rank], &[0u8]).unwrap();
    let brain = Array::new("b", &[], &[bf16::ONE]).unwrap();
    for (format, arrays, cause) in [
        (Format::Npy, vec![byte("a", 1), byte("b", 1)], "npy holds one array, not 2"),
        (Format::Nd4j, vec![], "nd4j holds one array, not 0"),
        (Format::Nd4j, vec![byte("a", 33)], "at most 32 dimensions"),
        (Format::Npz, vec![byte("a", 1), brain], "no type for the bf16"),
        (Format::Npz, vec![byte("a", 1), byte("a", 1)], "used twice"),
        (Format::Npz, vec![byte("a\0b", 1)], "NUL"),
        (Format::Safetensors, vec![byte("__metadata__", 1)], "reserves"),
    ] {
        let mut bytes = Vec::new();
        let error = write(&mut bytes, format, &arrays).unwrap_err().to_string();
        assert!(error.contains(cause) && bytes.is_empty(), "{error}");
    }
    assert!(matches!(Array::new("x", &[2, 2], &[0u8; 3]), Err(ArrayError::BadArray { .. })));
}

#[test]
fn running_out_of_room_at_any_byte_is_an_error() {
    let arrays = [Array::new("x", &[4], &[1.0f32; 4]).unwrap()];
    for format in FORMATS {
        for room in 0..written(format, &arrays).len() {
            let result = write(&mut vec![0; room][..], format, &arrays);
            assert!(matches!(result, Err(ArrayError::Io(e)) if e.kind() == ErrorKind::WriteZero));
        }
    }
}
