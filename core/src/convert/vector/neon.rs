//! NEON. Every AArch64 target that has `std` has NEON too, so there is nothing to detect.

use core::arch::aarch64::*;

use super::blocks::{self, BEYOND_16_BITS, BEYOND_F64, BLOCK, exact_in_f32};
use crate::convert::round::QUIET_BIT;
use crate::dtype::{DType, Element};

const VECTOR: usize = size_of::<uint8x16_t>();

#[inline]
pub(crate) fn convert<S: Element, D: Element>(source: &[u8], target: &mut [u8]) -> bool {
    let usable = source.len() >= BLOCK * size_of::<S>();
    if usable {
        // SAFETY: this module is compiled only for targets that have the feature.
        unsafe { convert_all::<S, D>(source, target) };
    }
    usable
}

#[inline]
pub(crate) fn swap_bytes<const SIZE: usize>(bytes: &mut [u8]) -> &mut [u8] {
    // SAFETY: this module is compiled only for targets that have the feature.
    unsafe { swap_vectors::<SIZE>(bytes) }
}

#[target_feature(enable = "neon")]
fn swap_vectors<const SIZE: usize>(bytes: &mut [u8]) -> &mut [u8] {
    let order: [u8; VECTOR] = core::array::from_fn(|index| (index ^ (SIZE - 1)) as u8);
    let (vectors, rest) = bytes.as_chunks_mut::<VECTOR>();
    for vector in vectors {
        store(vector, vqtbl1q_u8(load(vector), load(&order)));
    }
    rest
}

/// A ragged end is covered by a block that overlaps its neighbour.
#[target_feature(enable = "neon")]
fn convert_all<S: Element, D: Element>(source: &[u8], target: &mut [u8]) {
    let block = |source: &[u8], target: &mut [u8]| convert_block::<S, D>(source, target);
    blocks::each::<S, D>(source, target, 0, block);
    blocks::each::<S, D>(source, target, source.len() / size_of::<S>() - BLOCK, block);
}

#[inline]
#[target_feature(enable = "neon")]
fn convert_block<S: Element, D: Element>(source: &[u8], target: &mut [u8]) {
    for (index, slot) in target.as_chunks_mut().0.iter_mut().enumerate() {
        let source = &source[index * VECTOR / size_of::<D>() * size_of::<S>()..];
        let four = |first: usize| four_to_narrow::<S>(&source[first * size_of::<S>()..]);
        let to_f16 = |values| vreinterpret_u16_f16(vcvt_f16_f32(values));
        let vector = match D::DTYPE {
            DType::F64 => vreinterpretq_u8_f64(two_f64::<S>(source)),
            DType::F32 => vreinterpretq_u8_f32(four_f32::<S>(source)),
            DType::F16 => vreinterpretq_u8_u16(vcombine_u16(to_f16(four(0)), to_f16(four(4)))),
            DType::BF16 => vreinterpretq_u8_u16(vcombine_u16(to_bf16(four(0)), to_bf16(four(4)))),
            _ => unreachable!("`covers` admits only floats"),
        };
        store(slot, vector);
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn load(bytes: &[u8]) -> uint8x16_t {
    // SAFETY: the slice is one vector long, and the load needs no alignment.
    unsafe { vld1q_u8(bytes[..VECTOR].as_ptr()) }
}

#[inline]
#[target_feature(enable = "neon")]
fn store(slot: &mut [u8; VECTOR], vector: uint8x16_t) {
    // SAFETY: the slot is one vector long, and the store needs no alignment.
    unsafe { vst1q_u8(slot.as_mut_ptr(), vector) }
}

/// The first `count` elements, which take 8 bytes at most, and zeros after them.
#[inline(always)]
fn first<S>(count: usize, source: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..count * size_of::<S>()].copy_from_slice(&source[..count * size_of::<S>()]);
    u64::from_le_bytes(bytes)
}

/// Four `f32` that round to 16 bits as the first four elements would.
#[inline]
#[target_feature(enable = "neon")]
fn four_to_narrow<S: Element>(source: &[u8]) -> float32x4_t {
    if exact_in_f32::<S>() {
        return four_f32::<S>(source);
    }
    let two = |source| {
        let bits = vreinterpretq_u64_f64(two_odd_f64::<S>(source));
        vreinterpretq_f64_u64(to_odd(bits, vdupq_n_u64(BEYOND_16_BITS)))
    };
    vcvt_high_f32_f64(vcvt_f32_f64(two(source)), two(&source[2 * size_of::<S>()..]))
}

/// The nearest `f32` to each of the first four elements.
#[inline]
#[target_feature(enable = "neon")]
fn four_f32<S: Element>(source: &[u8]) -> float32x4_t {
    match S::DTYPE {
        DType::U32 => vcvtq_f32_u32(vreinterpretq_u32_u8(load(source))),
        DType::I32 => vcvtq_f32_s32(vreinterpretq_s32_u8(load(source))),
        DType::F32 => vreinterpretq_f32_u8(load(source)),
        DType::U64 | DType::I64 | DType::F64 => {
            let low = vcvt_f32_f64(two_odd_f64::<S>(source));
            vcvt_high_f32_f64(low, two_odd_f64::<S>(&source[VECTOR..]))
        }
        _ => short_to_f32::<S>(first::<S>(4, source)),
    }
}

/// The nearest `f64` to each of the first two elements.
#[inline]
#[target_feature(enable = "neon")]
fn two_f64<S: Element>(source: &[u8]) -> float64x2_t {
    match S::DTYPE {
        DType::U32 => vcvtq_f64_u64(vmovl_u32(vcreate_u32(first::<S>(2, source)))),
        DType::I32 => vcvtq_f64_s64(vmovl_s32(vcreate_s32(first::<S>(2, source)))),
        DType::F32 => vcvt_f64_f32(vcreate_f32(first::<S>(2, source))),
        DType::F64 => vreinterpretq_f64_u8(load(source)),
        DType::U64 | DType::I64 => long_to_f64::<S>(vreinterpretq_u64_u8(load(source))),
        _ => vcvt_f64_f32(vget_low_f32(short_to_f32::<S>(first::<S>(2, source)))),
    }
}

/// Widens four elements of 8 or 16 bits, which is exact.
#[inline]
#[target_feature(enable = "neon")]
fn short_to_f32<S: Element>(packed: u64) -> float32x4_t {
    match S::DTYPE {
        DType::U8 => vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(packed))))),
        DType::I8 => vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(packed))))),
        DType::U16 => vcvtq_f32_u32(vmovl_u16(vcreate_u16(packed))),
        DType::I16 => vcvtq_f32_s32(vmovl_s16(vcreate_s16(packed))),
        DType::F16 => vcvt_f32_f16(vreinterpret_f16_u16(vcreate_u16(packed))),
        DType::BF16 => {
            let bits = vshll_n_u16::<16>(vcreate_u16(packed));
            vreinterpretq_f32_u32(unless_nan(bits, bits))
        }
        _ => unreachable!("`covers` leaves it out"),
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn long_to_f64<S: Element>(values: uint64x2_t) -> float64x2_t {
    match S::DTYPE {
        DType::I64 => vcvtq_f64_s64(vreinterpretq_s64_u64(values)),
        _ => vcvtq_f64_u64(values),
    }
}

/// As [`two_f64`], but integers that might not fit are rounded to odd.
#[inline]
#[target_feature(enable = "neon")]
fn two_odd_f64<S: Element>(source: &[u8]) -> float64x2_t {
    if !matches!(S::DTYPE, DType::U64 | DType::I64) {
        return two_f64::<S>(source);
    }
    let values = vreinterpretq_u64_u8(load(source));
    let bias = vdupq_n_u64(if S::DTYPE == DType::I64 { 1 << 52 } else { 0 });
    let long = vcgeq_u64(vaddq_u64(values, bias), vdupq_n_u64(1 << 53));
    long_to_f64::<S>(to_odd(values, vandq_u64(long, vdupq_n_u64(BEYOND_F64))))
}

/// Clears the low bits in `lost`, and sets the next one if any of them was set.
#[inline]
#[target_feature(enable = "neon")]
fn to_odd(values: uint64x2_t, lost: uint64x2_t) -> uint64x2_t {
    let carry = vaddq_u64(vandq_u64(values, lost), lost);
    vbicq_u64(vorrq_u64(values, carry), lost)
}

#[inline]
#[target_feature(enable = "neon")]
fn to_bf16(values: float32x4_t) -> uint16x4_t {
    let bits = vreinterpretq_u32_f32(values);
    let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
    vshrn_n_u32::<16>(unless_nan(bits, vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7FFF)), odd)))
}

/// `result`, except that lanes where `bits` is a NaN get that NaN, made quiet.
#[inline]
#[target_feature(enable = "neon")]
fn unless_nan(bits: uint32x4_t, result: uint32x4_t) -> uint32x4_t {
    let values = vreinterpretq_f32_u32(bits);
    vbslq_u32(vceqq_f32(values, values), result, vorrq_u32(bits, vdupq_n_u32(QUIET_BIT)))
}
