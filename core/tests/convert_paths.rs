//! The bulk forms, which use vector code where there is some, give the bits that `cast` gives.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use tenure_core::convert::{self, cast};
use tenure_core::dtype::{DType, Element, bf16, f16};

const UNTOUCHED: u8 = 0xA5;

/// Seeded bit patterns. Many have long runs of equal bits, as ties, NaNs and small integers do.
fn sample(bytes: usize) -> Vec<u8> {
    let mut state = 0x7E_u64;
    let mut next = move || {
        state = state.wrapping_mul(0xD134_2543_DE82_EF95).wrapping_add(1);
        state ^ state >> 32
    };
    let words = (0..bytes.div_ceil(8)).map(|_| {
        let (bits, choice) = (next(), next());
        let run = u64::MAX >> (choice % 64) << (choice / 64 % 64);
        match choice >> 61 {
            0 | 1 => bits & !run,
            2 | 3 => bits | run,
            4 => bits >> (choice % 64),
            5 => !(bits >> (choice % 64)),
            _ => bits,
        }
    });
    words.flat_map(u64::to_ne_bytes).take(bytes).collect()
}

fn one_by_one<S: Element + Pod, D: Element>(source: &[u8]) -> Vec<u8> {
    let elements = source.chunks_exact(size_of::<S>());
    let converted: Vec<D> = elements.map(|bytes| cast::<S, D>(pod_read_unaligned(bytes))).collect();
    cast_slice(&converted).to_vec()
}

struct Pair {
    from: DType,
    to: DType,
    one_by_one: fn(&[u8]) -> Vec<u8>,
}

impl Pair {
    fn of<S: Element + Pod, D: Element>() -> Self {
        Self { from: S::DTYPE, to: D::DTYPE, one_by_one: one_by_one::<S, D> }
    }

    /// Converts to a place `offset` bytes past a cache line, and checks its surroundings too.
    fn check(&self, source: &[u8], offset: usize) {
        let Self { from, to, one_by_one } = *self;
        let expected = one_by_one(source);
        let mut memory = vec![UNTOUCHED; expected.len() + 256];
        let start = 64 + memory.as_ptr().align_offset(64) + offset;
        let (before, rest) = memory.split_at_mut(start);
        let (target, after) = rest.split_at_mut(expected.len());
        convert::bytes(from, source, to, target).unwrap();
        if *target != *expected {
            let index = target.iter().zip(&expected).position(|(a, b)| a != b).unwrap() / to.size();
            let input = &source[index * from.size()..][..from.size()];
            panic!("{from} {input:02X?} to {to} differs at element {index}, offset {offset}");
        }
        assert!(before.iter().chain(&*after).all(|&byte| byte == UNTOUCHED), "{from} to {to}");
    }
}

/// Every number to every float.
fn pairs() -> impl Iterator<Item = Pair> {
    macro_rules! from {
        ($($type:ty),*) => {[$(
            Pair::of::<$type, f16>(),
            Pair::of::<$type, bf16>(),
            Pair::of::<$type, f32>(),
            Pair::of::<$type, f64>(),
        )*]};
    }
    if !has_vector_code() {
        tenure_test_support::skip("this build has no vector code for this processor");
    }
    from!(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64).into_iter()
}

fn has_vector_code() -> bool {
    cfg_select! {
        all(target_arch = "x86_64", feature = "std") => {
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")
        }
        _ => {
            cfg!(any(all(target_feature = "avx2", target_feature = "f16c"), target_feature = "neon"))
        }
    }
}

#[test]
fn every_input_of_8_or_16_bits() {
    let source: Vec<u16> = (0..=u16::MAX).collect();
    pairs()
        .filter(|pair| pair.from.size() <= 2)
        .for_each(|pair| pair.check(cast_slice(&source), 0));
}

#[test]
fn a_sample_of_wider_inputs() {
    let source = sample(2 << 20);
    pairs().filter(|pair| pair.from.size() > 2).for_each(|pair| pair.check(&source, 0));
}

#[test]
fn every_f32_at_or_beside_a_16_bit_tie() {
    let around = |high: u32| [0, 1, 0xFFF].map(|low| high << 12 | low);
    let source: Vec<u32> = (0..1 << 20).flat_map(around).collect();
    pairs()
        .filter(|pair| pair.from == DType::F32)
        .for_each(|pair| pair.check(cast_slice(&source), 0));
}

#[test]
fn every_f64_at_or_beside_a_16_bit_tie() {
    let around = |value: f64| [value.next_down(), value, value.next_up()];
    let values = (0..1 << 20).map(|high: u32| f64::from(f32::from_bits(high << 12)));
    // Those of `bf16` have 8 digits after the point; those of `f16` lie in a narrow range.
    let ties =
        values.filter(|value| value.to_bits() << 20 == 0 || (1e-8..1e5).contains(&value.abs()));
    let source: Vec<f64> = ties.flat_map(around).collect();
    pairs()
        .filter(|pair| pair.from == DType::F64)
        .for_each(|pair| pair.check(cast_slice(&source), 0));
}

#[test]
fn every_64_bit_integer_beside_a_tie() {
    let mut source = Vec::new();
    for top in 0..64 {
        for tie in 0..top {
            for low in 0..tie {
                let (tie, low) = (1_u64 << top | 1 << tie, 1 << low);
                source
                    .extend([tie, tie + low, tie - low].map(|value| [value, value.wrapping_neg()]));
            }
        }
    }
    pairs()
        .filter(|pair| pair.from.size() == 8)
        .for_each(|pair| pair.check(cast_slice(&source), 0));
}

#[test]
fn every_short_length_at_every_misalignment() {
    let source = sample(1024);
    for pair in pairs() {
        for length in 0..=97 {
            for offset in 0..32 {
                pair.check(&source[(offset + length) % 32..][..length * pair.from.size()], offset);
            }
        }
    }
}

#[test]
fn outputs_that_bypass_the_cache() {
    // With a target of half its size, this is just over the 16 MiB at which streaming begins.
    let source = sample(1 << 16).repeat(171);
    let cases = [
        (Pair::of::<f32, f16>(), 0),
        (Pair::of::<f32, f16>(), 1),
        (Pair::of::<f32, bf16>(), 2),
        (Pair::of::<f64, f32>(), 28),
        (Pair::of::<i64, f64>(), 40),
    ];
    for (pair, offset) in cases {
        pair.check(&source[8..], offset);
    }
}

#[test]
fn typed_slices_match_too() {
    fn check<S: Element + Pod, D: Element>() {
        let mut source = [S::zeroed(); 50];
        cast_slice_mut(&mut source).copy_from_slice(&sample(50 * size_of::<S>()));
        for length in 0..=source.len() {
            let mut target = vec![D::zeroed(); length];
            convert::slice(&source[..length], &mut target).unwrap();
            assert_eq!(
                cast_slice::<D, u8>(&target),
                one_by_one::<S, D>(cast_slice(&source[..length]))
            );
        }
    }
    check::<f32, f16>();
    check::<bf16, f32>();
    check::<u8, f64>();
    check::<f64, bf16>();
    check::<f32, f32>();
    check::<f32, i8>();
    check::<u8, bool>();
}

#[test]
fn swapping_reverses_each_element_and_nothing_else() {
    let original = sample(1024);
    for dtype in DType::ALL {
        for length in 0..=66 {
            for offset in 0..32 {
                let range = offset..offset + length * dtype.size();
                let (mut actual, mut expected) = (original.clone(), original.clone());
                convert::swap_bytes(*dtype, &mut actual[range.clone()]).unwrap();
                expected[range].chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
                assert_eq!(actual, expected, "{length} of {dtype} at {offset}");
            }
        }
    }
    let mut bytes = 1.5_f32.to_be_bytes();
    convert::swap_bytes(DType::F32, &mut bytes).unwrap();
    assert_eq!(bytes, bytes_of(&1.5_f32.to_bits().to_le()));
}

#[test]
#[ignore = "takes minutes: run it with --release"]
fn every_input_of_32_bits() {
    let pairs: Vec<_> =
        pairs().filter(|pair| pair.from.size() == 4 && pair.from != pair.to).collect();
    for high in 0..1_u32 << 20 {
        let source: [u32; 1 << 12] = std::array::from_fn(|low| high << 12 | low as u32);
        pairs.iter().for_each(|pair| pair.check(cast_slice(&source), 0));
    }
}
