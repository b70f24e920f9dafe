//! The rules of conversion, checked against arithmetic that does not share their code.

use tenure_core::convert::{self, ConvertError, Scalar, cast, try_cast};
use tenure_core::dtype::{DType, Element, bf16, f16};

/// Tries each tie between neighbours of a 16-bit type, and the closest values on both sides of it.
fn rounds_once<D: Element>(infinity: u16, decode: fn(u16) -> f64, bits: fn(D) -> u16) {
    for low in 0..infinity {
        let high = low + 1;
        let even = high & !1;
        let step_from = low.min(infinity - 2);
        let tie = decode(low) + (decode(step_from + 1) - decode(step_from)) / 2.0;
        for (value, expected) in [(tie.next_down(), low), (tie, even), (tie.next_up(), high)] {
            assert_eq!(bits(cast(value)), expected, "{value:e}");
            assert_eq!(bits(cast(-value)), expected | 0x8000, "-{value:e}");
            assert_eq!(try_cast::<f64, D>(value).is_ok(), expected != infinity, "{value:e}");
        }
        let narrow = tie as f32;
        for (value, expected) in
            [(narrow.next_down(), low), (narrow, even), (narrow.next_up(), high)]
        {
            assert_eq!(bits(cast(value)), expected, "{value:e}");
            assert_eq!(try_cast::<f32, D>(-value).is_ok(), expected != infinity, "{value:e}");
        }
        if tie.fract() == 0.0 && tie < u64::MAX as f64 {
            let tie = tie as u64;
            for (value, expected) in [(tie - 1, low), (tie, even), (tie + 1, high)] {
                assert_eq!(bits(cast(value)), expected, "{value}");
                if let Ok(value) = i64::try_from(value) {
                    assert_eq!(bits(cast(-value)), expected | 0x8000, "-{value}");
                }
            }
        }
    }
    assert_eq!([f64::MAX, f64::MIN_POSITIVE].map(|value| bits(cast(value))), [infinity, 0]);
}

#[test]
fn the_16_bit_floats_are_rounded_once() {
    rounds_once(0x7C00, |bits| f16::from_bits(bits).to_f64(), f16::to_bits);
    rounds_once(0x7F80, |bits| bf16::from_bits(bits).to_f64(), bf16::to_bits);
    assert_eq!(cast::<i64, bf16>(i64::MIN).to_f64(), i64::MIN as f64);
    // Through `f64`, the last 1 would be lost and the tie would go down.
    assert_eq!(cast::<u64, f32>((1 << 60) + (1 << 36) + 1), ((1_u64 << 60) + (1 << 37)) as f32);
}

#[test]
fn integers_saturate_and_the_checked_form_refuses() {
    macro_rules! each_target {
        ($($type:ty),*) => {$({
            let (min, max) = (i128::from(<$type>::MIN), i128::from(<$type>::MAX));
            let outcome = |exact: i128| (exact.clamp(min, max) as $type, <$type>::try_from(exact).ok());
            for exact in [min - 1, min, min + 1, -1, 0, 1, max - 1, max, max + 1] {
                if let Ok(value) = i64::try_from(exact) {
                    assert_eq!((cast(value), try_cast(value).ok()), outcome(exact));
                }
                if let Ok(value) = u64::try_from(exact) {
                    assert_eq!((cast(value), try_cast(value).ok()), outcome(exact));
                }
                for value in [(exact as f64).next_down(), exact as f64, (exact as f64).next_up()] {
                    assert_eq!((cast(value), try_cast(value).ok()), outcome(value as i128), "{value}");
                    let value = value as f32;
                    assert_eq!((cast(value), try_cast(value).ok()), outcome(value as i128), "{value}");
                }
            }
            for (value, expected) in [(f32::NAN, 0), (f32::INFINITY, max), (f32::NEG_INFINITY, min)] {
                assert_eq!((cast(value), try_cast::<f32, $type>(value).ok()), (expected as $type, None));
            }
        })*};
    }
    each_target!(u8, u16, u32, u64, i8, i16, i32, i64);
}

#[test]
fn the_checked_form_refuses_only_what_becomes_infinite() {
    let tie = f64::from(f32::MAX) + (1_u128 << 103) as f64;
    assert_eq!((try_cast(tie.next_down()), cast(tie)), (Ok(f32::MAX), f32::INFINITY));
    assert!(try_cast::<f64, f32>(tie).is_err());
    assert_eq!(try_cast(f32::MAX), Ok(f32::MAX));
    assert_eq!(try_cast(65519_u16), Ok(f16::MAX));
    assert!(try_cast::<u16, f16>(65520).is_err());
    assert!(try_cast::<bf16, f16>(bf16::MAX).is_err());
    assert_eq!(try_cast(bf16::MAX), Ok(bf16::MAX));
}

#[test]
fn anything_but_zero_is_true() {
    assert_eq!([0.0, -0.0, -1e-300, f64::NAN].map(cast::<f64, bool>), [false, false, true, true]);
    assert_eq!([0, 256, -1].map(cast::<i32, bool>), [false, true, true]);
    assert_eq!([false, true].map(cast::<bool, f16>), [f16::ZERO, f16::ONE]);
    for to in [DType::Bool, DType::U8] {
        let mut target = [9; 3];
        convert::bytes(DType::Bool, &[0, 1, 200], to, &mut target).unwrap();
        assert_eq!(target, [0, 1, 1]);
    }
}

#[test]
fn a_nan_becomes_quiet_only_if_its_type_changes() {
    let signalling = f32::from_bits(0xFFA0_0001);
    assert_eq!(cast::<f32, f32>(signalling).to_bits(), 0xFFA0_0001);
    assert_eq!(cast::<f32, f16>(signalling).to_bits(), 0xFF00);
    assert_eq!(cast::<f32, bf16>(signalling).to_bits(), 0xFFE0);
    assert_eq!(cast::<f32, f64>(signalling).to_bits(), 0xFFFC_0000_2000_0000);
    assert_eq!(cast::<f64, f32>(f64::from_bits(0x7FF4_0000_2000_0001)).to_bits(), 0x7FE0_0001);
    assert!(try_cast::<f32, f16>(signalling).unwrap().is_nan());
    assert_eq!(try_cast(f64::INFINITY), Ok(f16::INFINITY));
}

#[test]
fn a_scalar_is_exact() {
    assert_eq!(Scalar::from(u64::MAX), Scalar::U64(u64::MAX));
    assert_eq!(Scalar::from(i64::MIN + 1).try_cast(), Ok(i64::MIN + 1));
    assert_eq!(Scalar::from(true), Scalar::Bool(true));
    assert_eq!(Scalar::from(f16::MIN_POSITIVE_SUBNORMAL), Scalar::F64(1.0 / 16_777_216.0));
}

#[test]
fn bytes_convert_between_every_pair_of_types_at_odd_addresses() {
    for &from in DType::ALL {
        for &to in DType::ALL {
            let (mut first, mut second, mut back) = ([0; 25], [0; 25], [9; 3]);
            let first = &mut first[1..][..3 * from.size()];
            let second = &mut second[1..][..3 * to.size()];
            convert::bytes(DType::U8, &[0, 1, 100], from, first).unwrap();
            convert::try_bytes(from, first, to, second).unwrap();
            convert::bytes(to, second, DType::U8, &mut back).unwrap();
            let last = if [from, to].contains(&DType::Bool) { 1 } else { 100 };
            assert_eq!(back, [0, 1, last], "{from} to {to}");
        }
    }
}

#[test]
fn a_refusal_says_why_and_writes_nothing() {
    let source = [1.0, f32::NAN, 1e9];
    let mut target = [7_u8; 3];
    let error = convert::try_slice(&source, &mut target).unwrap_err();
    assert_eq!(error.to_string(), "NaN does not fit in u8 (element 1)");
    let source_bytes = bytemuck::cast_slice(&source);
    assert_eq!(convert::try_bytes(DType::F32, source_bytes, DType::U8, &mut target), Err(error));

    let message = |result: Result<(), ConvertError>| result.unwrap_err().to_string();
    let too_few = "cannot convert 2 elements into room for 3";
    assert_eq!(message(convert::slice(&source[..2], &mut target)), too_few);
    assert_eq!(message(convert::try_slice(&source[..2], &mut target)), too_few);
    assert_eq!(message(convert::bytes(DType::U16, &[0; 4], DType::U8, &mut target)), too_few);
    let partial = "3 bytes are not a whole number of f16 elements";
    assert_eq!(message(convert::bytes(DType::F16, &[0; 3], DType::U8, &mut target)), partial);
    assert_eq!(message(convert::bytes(DType::U8, &[0], DType::F16, &mut target)), partial);
    assert_eq!(message(convert::swap_bytes(DType::F16, &mut target)), partial);
    assert_eq!(target, [7; 3]);
    assert_eq!(message(try_cast::<f64, f32>(1e300).map(drop)), "1e300 does not fit in f32");
}

#[test]
fn a_type_parses_from_its_name() {
    for &dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse(), Ok(dtype));
    }
    let message = "float".parse::<DType>().unwrap_err().to_string();
    assert!(message.starts_with("unknown element type: expected one of bool, u8,"), "{message}");
}
