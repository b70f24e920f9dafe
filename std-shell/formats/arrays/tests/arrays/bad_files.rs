//! Files that must be refused, with the cause and the place.

use tenure::arrays::{ArrayError, ArrayFile, Format};
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::*;

#[track_caller]
fn assert_refused(bytes: &[u8], offset: usize, cause: &str) {
    let error = ArrayFile::from_bytes(bytes).unwrap_err();
    let (ArrayError::Damaged { position, .. } | ArrayError::Unsupported { position, .. }) = &error
    else {
        panic!("no position: {error}");
    };
    assert!(position.offset == offset as u64 && error.to_string().contains(cause), "{error}");
}

fn find(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).rposition(|window| window == part).unwrap()
}

#[test]
fn a_file_cut_off_anywhere_is_refused() {
    let one = npy("'<u2'", false, "(2,)", &[1, 0, 2, 0]);
    for whole in [
        nd4j("JAVACPP", &[2, 3], &[3, 1], 6),
        nd4j(CURRENT, &[2, 3], &[3, 1], 6),
        [vec![3], nd4j(CURRENT, &[1], &[1], 1).repeat(2)].concat(),
        safetensors(r#"{"x":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}"#, &[1, 2]),
        zipped(Deflated, &[("x.npy", &one)]),
        one,
    ] {
        ArrayFile::from_bytes(&whole).unwrap();
        for len in 0..whole.len() {
            match ArrayFile::from_bytes(&whole[..len]) {
                Err(ArrayError::UnknownFormat) if len < 9 => {}
                Err(error @ ArrayError::Damaged { .. })
                    if error.to_string().contains("cut off") => {}
                other => panic!("at {len} of {}: {other:?}", whole.len()),
            }
        }
    }
}

#[test]
fn nd4j_counts_types_shapes_and_strides_are_checked() {
    assert_refused(&buffer(CURRENT, 1 << 26, "FLOAT", &[0; 4]), 33, "cut off");
    // On 32 bits the count itself is too large, and otherwise the bytes that it stands for.
    let overflow = if usize::BITS < 64 { 18 } else { 33 };
    assert_refused(&buffer(CURRENT, i64::MAX, "FLOAT", &[0; 4]), overflow, "overflows");
    assert_refused(&buffer("HEAP", -1, "FLOAT", &[]), 6, "negative");
    assert_refused(&buffer("STACK", 0, "FLOAT", &[]), 0, "\"STACK\" is not a mode");
    assert_refused(&buffer(CURRENT, 1, "UTF8", &[]), 26, "UTF8");
    assert_refused(&buffer(CURRENT, 1, "COMPRESSED", &string("GZIP")), 26, "GZIP");
    for (shape, strides, cause) in [
        ([2, 3], [4, 1], "reach outside"),
        ([2, 3], [-3, 1], "reach outside"),
        ([2, 3], [1, i64::MAX], "reach outside"),
        ([1 << 13, 1 << 13], [0, 0], "elements, the data 6"),
        ([1 << 32, 1 << 32], [0, 0], "overflows"),
        ([0, i64::MAX], [0, 0], "overflows"),
        ([-2, -3], [3, 1], "negative"),
    ] {
        assert_refused(&nd4j(CURRENT, &shape, &strides, 6), 32, cause);
    }
    for (numbers, cause) in [
        ([1, 1, 1, 0x4000, 1, 99], "flags"),
        ([1, 1, 1, FLOAT_FLAG | 2, 1, 99], "sparse"),
        ([2, 1, 1, FLOAT_FLAG, 1, 99], "not a valid shape buffer"),
    ] {
        assert_refused(&[shape_buffer(CURRENT, &numbers), floats(CURRENT, 1)].concat(), 32, cause);
    }
    let whole = nd4j(CURRENT, &[1], &[1], 1);
    assert_refused(&[&whole[..], b"junk"].concat(), whole.len(), "too long");
}

#[test]
fn npy_headers_are_checked() {
    let nested = format!("{}1{}", "(".repeat(2000), ")".repeat(2000));
    for (descr, shape, offset, cause) in [
        ("'<f4'", "(1000000,)", 128, "cut off"),
        ("'<f4'", "(4294967296, 4294967296)", 10, "overflows"),
        ("'<f4'", "(0xffffffffff, 0xffffffffff)", 10, "not of counts"),
        ("'<f4'", "(-1,)", 10, "not of counts"),
        ("'<f4'", &nested, 10, "structured"),
        ("'<c8'", "(1,)", 10, "<c8"),
        ("'|O'", "(1,)", 10, "|O"),
        ("'<M8[ns]'", "(1,)", 10, "date"),
        ("[('a', '<f4')]", "(1,)", 10, "structured"),
    ] {
        assert_refused(&npy(descr, false, shape, &[0; 8]), offset, cause);
    }
    assert_refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", 12, "cut off");
    assert_refused(b"\x93NUMPY\x09\x00", 6, "version 9.0");
}

#[test]
fn safetensors_headers_are_checked() {
    let file = |dtype: &str, shape: &str, offsets: &str| {
        let fields = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}"#);
        safetensors(&format!("{:<92}", format!(r#"{{"x":{{{fields}}}}}"#)), &[0; 4])
    };
    assert_refused(&file("U8", "[400]", "[0,400]"), 100, "cut off");
    assert_refused(&file("U8", "[3]", "[0,3]"), 103, "follow the last array");
    assert_refused(&file("F8_E4M3", "[2]", "[0,4]"), 8, "do not match its shape");
    assert_refused(&file("U8", "[3]", "[1,4]"), 8, "offset");
    assert_refused(&file("U8", "[4294967295,4294967295,2]", "[0,4]"), 8, "overflow");
    assert_refused(&safetensors("{\n\"x\" 1}", &[]), 14, "expected `:`");
}

#[test]
fn a_zip_cannot_claim_more_than_it_holds() {
    let member = npy("'|u1'", false, "(4,)", &[1, 2, 3, 4]);
    let mut inflated = zipped(Deflated, &[("x.npy", &member)]);
    let size = find(&inflated, b"PK\x01\x02") + 24;
    inflated[size..][..4].copy_from_slice(&(1u32 << 30).to_le_bytes());
    assert_refused(&inflated, 0, "cannot unpack to 1073741824");

    let mut shared = zipped(Stored, &[("x.npy", &member), ("y.npy", &member)]);
    let start = find(&shared, b"PK\x01\x02") + 42;
    shared[start..][..4].fill(0);
    assert!(matches!(ArrayFile::from_bytes(&shared), Err(ArrayError::Damaged { .. })));

    let short = zipped(Deflated, &[("x.npy", &member[..130])]);
    assert_refused(&short, 128, "byte 128 of member \"x.npy\": it is cut off");
    let other = zipped(Stored, &[("notes.txt", b"")]);
    assert_refused(&other, find(&other, b"PK\x01\x02"), "neither");
}

#[test]
fn a_wrong_checksum_stops_a_save_and_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.npy");
    std::fs::write(&path, "old").unwrap();
    for (method, fortran) in [(Stored, false), (Stored, true), (Deflated, false), (Deflated, true)]
    {
        let mut bytes = zipped(method, &[("x.npy", &npy("'|u1'", fortran, "(2, 2)", &[0; 4]))]);
        let checksum = find(&bytes, b"PK\x01\x02") + 16;
        bytes[checksum] ^= 1;
        let file = ArrayFile::from_bytes(&bytes).unwrap();
        assert_eq!(file.format(), Format::Npz);
        let error = tenure::arrays::save(&path, &[file.get("x").unwrap()]).unwrap_err();
        assert!(error.to_string().contains("does not match its checksum"), "{error}");

        let mut partial = Vec::new();
        tenure::arrays::write(&mut partial, Format::Npz, &[file.get("x").unwrap()]).unwrap_err();
        assert!(ArrayFile::from_bytes(&partial).is_err());
    }
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn damage_that_would_hide_a_zip_member_is_refused() {
    let refusal = |bytes: &[u8]| {
        tenure::arrays::ArrayFile::from_bytes(bytes).map(drop).unwrap_err().to_string()
    };
    let last = |bytes: &[u8], text: &[u8]| {
        bytes.windows(text.len()).rposition(|found| found == text).unwrap()
    };
    let member = npy("'|u1'", false, "(1,)", &[7]);
    let clean = zipped(zip::CompressionMethod::Stored, &[("a.npy", &member), ("b.npy", &member)]);
    assert_eq!(names(&clean), ["a", "b"]);

    let (mut miscounted, end) = (clean.clone(), clean.len());
    (miscounted[end - 14], miscounted[end - 12]) = (1, 1);
    assert!(refusal(&miscounted).contains("more members than it counts"));
    for letter in [0, 4] {
        let mut renamed = clean.clone();
        renamed[last(&clean, b"b.npy") + letter] ^= 1;
        assert!(refusal(&renamed).contains("disagree on its name"));
    }

    let weights = nd4j("MIXED_DATA_TYPES", &[2], &[1], 2);
    let normalizer = [
        &string("NORMALIZER")[..],
        &[0, 0, 0, 1],
        &string("STANDARDIZE"),
        &[0],
        &weights,
        &weights,
    ]
    .concat();
    let mut model = zipped(
        zip::CompressionMethod::Stored,
        &[("coefficients.bin", &weights), ("normalizer.bin", &normalizer)],
    );
    assert_eq!(names(&model).len(), 3);
    let kind = last(&model, b"STANDARDIZE");
    model[kind] ^= 1;
    assert!(refusal(&model).contains("does not match its checksum"));
}
