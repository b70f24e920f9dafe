//! Small floats, arrays with no type, and those that are only listed. `tests/python` compares every
//! code with `ml_dtypes`, and sparse files with SciPy's.

use tenure::arrays::{self, ArrayError, ArrayFile, Format};
use tenure::dtype::{DType, bf16};
use zip::CompressionMethod::Deflated;

use crate::support::*;

#[test]
fn small_floats_are_read_exactly_and_are_converted_only_when_asked() {
    let header = r#"{"w":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[0,3]},
        "packed":{"dtype":"F4","shape":[2,2],"data_offsets":[3,5]},
        "complex":{"dtype":"C64","shape":[1],"data_offsets":[5,13]},
        "future":{"dtype":"F3","shape":[8],"data_offsets":[13,16]}}"#;
    let bytes = safetensors(header, &[&[0x38, 0xb0, 0x7e, 0x71, 0x0a][..], &[0; 11]].concat());
    let file = ArrayFile::from_bytes(&bytes).unwrap();
    let (weights, packed) = (file.get("w").unwrap(), file.get("packed").unwrap());
    assert_eq!((weights.type_name(), values::<f32>(&weights)), ("f8_e4m3", vec![1.0, -0.5, 448.0]));
    assert_eq!(values::<f32>(&packed), [0.5, 6.0, -1.0, 0.0]);
    assert!(matches!(weights.view(), Err(ArrayError::NotViewable { .. })));
    let skipped: Vec<_> = file.skipped().map(|it| format!("{}: {}", it.name, it.cause)).collect();
    assert_eq!(skipped, ["complex: the type C64", "future: the type F3"]);
    assert!(matches!(file.get("future"), Err(ArrayError::Unreadable { .. })));

    assert!(rewritten(&bytes).ends_with(&[0x38, 0xb0, 0x7e, 0x71, 0x0a]));
    let refusal = arrays::write(Vec::new(), Format::Npy, std::slice::from_ref(&weights));
    assert!(matches!(refusal, Err(ArrayError::NeedsConversion { stored: "f8_e4m3", .. })));
    let widened = written(Format::Npy, &[weights.with_dtype(DType::F32)]);
    assert_eq!(only::<f32>(&widened).1, [1.0, -0.5, 448.0]);
}

#[test]
fn members_that_cannot_be_read_hide_no_others() {
    let members = [
        ("names.npy", npy("'<U1'", false, "(1,)", b"a\0\0\0")),
        ("objects.npy", npy("'|O'", false, "(1,)", b"any pickle")),
        ("records.npy", npy("[('a', '<f4')]", false, "(1,)", &[0; 4])),
        ("half.npy", npy("'<V2'", false, "(1,)", &[0xc0, 0x3f])),
        ("x.npy", npy("'|u1'", false, "(1,)", &[7])),
    ];
    let bytes = zipped(Deflated, &members.each_ref().map(|(name, bytes)| (*name, &bytes[..])));
    assert_eq!(only::<u8>(&bytes).1, [7]);
    let file = ArrayFile::from_bytes(&bytes).unwrap();
    assert_eq!(
        file.skipped().map(|it| it.raw_size).collect::<Vec<_>>(),
        [None, None, None, Some(2)]
    );
    let file = file.with_raw_dtype(DType::F32).with_raw_dtype(DType::BF16);
    assert_eq!(values::<bf16>(&file.get("half").unwrap()), [bf16::from_f32(1.5)]);
}

#[test]
fn a_sparse_file_is_checked() {
    let matrix = |ends: [u8; 3], columns: [u8; 2]| {
        let members = [
            ("format.npy", npy("'|S3'", false, "()", b"csr")),
            ("shape.npy", npy("'|u1'", false, "(2,)", &[2, 3])),
            ("indptr.npy", npy("'|u1'", false, "(3,)", &ends)),
            ("indices.npy", npy("'|u1'", false, "(2,)", &columns)),
            ("data.npy", npy("'|u1'", false, "(2,)", &[5, 6])),
        ];
        let bytes = zipped(Deflated, &members.each_ref().map(|(name, bytes)| (*name, &bytes[..])));
        let matrix = ArrayFile::from_bytes(&bytes).unwrap().sparse_matrix();
        matrix.map(|it| it.unwrap().entries).map_err(|error| error.to_string())
    };
    assert_eq!(matrix([0, 1, 2], [2, 0]).unwrap(), [(0, 2, 5.0), (1, 0, 6.0)]);
    assert_eq!(matrix([0, 2, 2], [1, 1]).unwrap(), [(0, 1, 11.0)]);
    assert!(matrix([0, 1, 2], [3, 0]).unwrap_err().contains("(0, 3) is outside 2 x 3"));
    for ends in [[0, 2, 1], [1, 1, 2], [0, 1, 3]] {
        assert!(matrix(ends, [0, 0]).unwrap_err().contains("indptr"));
    }
}
