//! Every way in which a sound file may lay out its arrays.

use tenure::Workspace;
use tenure::arrays::{Array, ArrayError, ArrayFile};
use tenure::dtype::DType;
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::*;

const TRANSPOSED: [f32; 6] = [0.0, 2.0, 4.0, 1.0, 3.0, 5.0];

#[test]
fn nd4j_is_indexed_through_its_strides_in_every_mode() {
    for mode in ["HEAP", "DIRECT", "JAVACPP", "LONG_SHAPE", CURRENT] {
        assert_eq!(only(&nd4j(mode, &[2, 3], &[1, 2], 6)), (vec![2, 3], TRANSPOSED.to_vec()));
        assert_eq!(only::<f32>(&nd4j(mode, &[1, 2], &[-7, 3], 5)).1, [0.0, 3.0]);
        assert_eq!(only(&floats(mode, 2)), (vec![2], vec![0f32, 1.0]));
    }
    let numbers = [2, 2, 3, 1, 2].map(i32::to_be_bytes).concat();
    let of_2015 = [numbers, string("float"), string("real"), floats("HEAP", 6)].concat();
    assert_eq!(only(&of_2015), (vec![2, 3], TRANSPOSED.to_vec()));
}

#[test]
fn nd4j_scalars_empty_arrays_and_booleans_are_read() {
    let array = |numbers: &[i64], count| [shape_buffer(CURRENT, numbers), floats(CURRENT, count)];
    assert_eq!(only(&array(&[0, FLOAT_FLAG, 1, 99], 1).concat()), (vec![], vec![0f32]));
    assert_eq!(only(&array(&[0, 0, 1, FLOAT_FLAG, 1, 99], 1).concat()), (vec![], vec![0f32]));
    assert_eq!(only::<f32>(&array(&[0, FLOAT_FLAG | 8, 1, 99], 0).concat()), (vec![0], vec![]));
    assert_eq!(only::<f32>(&nd4j(CURRENT, &[0, 3], &[0, 0], 0)), (vec![0, 3], vec![]));
    assert_eq!(only::<bool>(&buffer(CURRENT, 3, "BOOL", &[0, 1, 200])).1, [false, true, true]);
    assert_eq!(only::<i64>(&shape_buffer(CURRENT, &[1, 2, 3, 4])).1, [1, 2, 3, 4]);
}

#[test]
fn nd4j_containers_name_their_arrays() {
    let arrays = |count| nd4j("JAVACPP", &[2], &[1], 2).repeat(count);
    let normalizer = |kind, rest: &[u8]| {
        [&string("NORMALIZER"), &[0, 0, 0, 1][..], &string(kind), rest].concat()
    };
    assert_eq!(names(&arrays(2)), ["arr_0", "arr_1"]);
    assert_eq!(
        names(&[vec![1 | 4 | 8], arrays(2)].concat()),
        ["features", "labels", "features_mask"]
    );
    assert_eq!(names(&[vec![3 | 32], arrays(2), vec![9]].concat()), ["features", "labels"]);
    let statistics = normalizer("STANDARDIZE", &[vec![1], arrays(4)].concat());
    let of_statistics = ["features_mean", "features_std", "labels_mean", "labels_std"];
    assert_eq!(names(&statistics), of_statistics);

    let weights = nd4j(CURRENT, &[2, 3], &[1, 2], 6);
    for method in [Stored, Deflated] {
        let model = |normalizer| {
            let members = [
                ("configuration.json", &b"{}"[..]),
                ("coefficients.bin", &weights),
                ("updaterState.bin", &[]),
                ("normalizer.bin", normalizer),
            ];
            zipped(method, &members)
        };
        let whole = model(&statistics);
        assert_eq!(names(&whole)[1..], of_statistics);
        let file = ArrayFile::from_bytes(&whole).unwrap();
        assert_eq!(values::<f32>(&file.get("coefficients").unwrap()), TRANSPOSED);
        assert_eq!(values::<f32>(&file.get("labels_std").unwrap()), [0.0, 1.0]);
        assert!(matches!(file.get("labels"), Err(ArrayError::NoSuchArray(_))));
        assert_eq!(names(&model(&normalizer("MIN_MAX", &[0; 20]))), ["coefficients"]);
    }
}

#[test]
fn npy_is_read_in_either_byte_order_and_memory_order() {
    let little: Vec<u8> = (0..6i16).flat_map(i16::to_le_bytes).collect();
    let big: Vec<u8> = (0..6i16).flat_map(i16::to_be_bytes).collect();
    for (descr, data) in [("'<i2'", little), ("'>i2'", big)] {
        for (fortran, expected) in [(false, [0i16, 1, 2, 3, 4, 5]), (true, [0, 2, 4, 1, 3, 5])] {
            let file = npy(descr, fortran, "(2L, 3L)", &data);
            let members = [("x.npy", &file[..])];
            for bytes in [&file, &zipped(Stored, &members), &zipped(Deflated, &members)] {
                assert_eq!(only(bytes), (vec![2, 3], expected.to_vec()));
            }
            assert_eq!(names(&file.repeat(2)), ["arr_0", "arr_1"]);
        }
    }
}

#[test]
fn strided_arrays_keep_their_order_across_pieces() {
    for [a, b, c] in [[700, 5, 301], [2, 1, 600_001], [3, 800, 700]] {
        let data: Vec<u8> = (0..a * b * c).flat_map(u32::to_be_bytes).collect();
        let file = npy("'>u4'", true, &format!("({a}, {b}, {c})"), &data);
        let expected = (0..a * b * c).map(|n| n / (b * c) + n / c % b * a + n % c * a * b);
        assert!(only::<u32>(&file).1.into_iter().eq(expected));
    }
    let data: Vec<u8> = (0..1_200_000).map(|n| (n % 251) as u8).collect();
    let file = npy("'|u1'", true, "(1000, 1200)", &data);
    assert!(only::<u8>(&zipped(Deflated, &[("x.npy", &file)])) == only(&file));
}

#[test]
fn loading_converts_only_when_asked_and_reports_a_full_workspace() {
    let array = Array::new("x", &[3], &[1.5f32, -4.0, 300.0]).unwrap();
    let refused = Workspace::new().scope(|scope| array.load::<f64>(scope).map(drop));
    assert!(matches!(refused, Err(ArrayError::WrongType { stored: DType::F32, .. })));
    assert_eq!(values::<u8>(&array.with_dtype(DType::U8))[1..], [0, 255]);

    let bytes = vec![0u8; 4 << 20];
    let large = Array::new("large", &[bytes.len()], &bytes).unwrap();
    let mut workspace = Workspace::with_config(tenure::Config::new().limit(2 << 20)).unwrap();
    let refused = workspace.scope(|scope| large.load::<u8>(scope).map(drop));
    assert!(matches!(refused, Err(ArrayError::Memory(_))));
}

#[test]
#[cfg(target_endian = "little")]
fn a_view_lies_in_the_file_or_says_why_not() {
    let data: Vec<u8> = (0..6).flat_map(|value| (value as f32).to_le_bytes()).collect();
    let fortran = npy("'<f4'", true, "(2, 3)", &data);
    let mut words = vec![0u32; fortran.len() / 4 + 1];
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    room[..fortran.len()].copy_from_slice(&fortran);
    let file = ArrayFile::from_bytes(&room[..fortran.len()]).unwrap();
    let view = file.get("arr_0").unwrap().view().unwrap().typed::<f32>().unwrap();
    assert!(view.iter().eq(&TRANSPOSED));
    assert!(std::ptr::addr_eq(view.iter().next().unwrap(), &room[128]));
    let array = file.get("arr_0").unwrap();
    assert!(array.values::<f32>().unwrap_err().to_string().contains("not in row-major order"));
    assert!(array.values::<u32>().unwrap_err().to_string().contains("holds f32, not u32"));
    assert_eq!(array.in_stored_order().values::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);

    room[1..][..fortran.len()].copy_from_slice(&fortran);
    for (bytes, cause) in [
        (&room[1..][..fortran.len()], "align"),
        (&nd4j(CURRENT, &[2], &[1], 2), "byte order"),
        (&zipped(Deflated, &[("arr_0.npy", &fortran)]), "compressed"),
    ] {
        let file = ArrayFile::from_bytes(bytes).unwrap();
        let error = file.get("arr_0").unwrap().view().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_data_set_whose_labels_are_its_features_has_both() {
    let features = nd4j("MIXED_DATA_TYPES", &[2], &[1], 2);
    assert_eq!(names(&[&[1 | 4][..], &features].concat()), ["features", "labels"]);
    assert!(tenure::arrays::ArrayFile::from_bytes(&[&[4 | 8][..], &features].concat()).is_err());
}
