//! Changes of floating-point width that give the same bits on every machine.
//!
//! Rounding to nearest twice can make a tie of a value that was not one. So what is wider than
//! `f32` reaches the 16-bit types by rounding "to odd" first: it is cut short, and the last bit is
//! set if anything was lost. The second rounding then sees which side of a tie the value was on.

use half::bf16;

const F32_SIGN: u32 = 1 << 31;
const F32_QUIET_NAN: u32 = 0x7FC0_0000;
const F64_QUIET_NAN: u64 = 0x7FF8 << 48;
const EXTRA_F64_DIGITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

/// The bit that makes a `bf16` NaN quiet, where it lies in an `f32`.
pub(super) const QUIET_BIT: u32 = 1 << 22;

#[inline]
pub(super) fn f32_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    // Just under half a step, and one more if the kept part is odd. Only a NaN could overflow.
    let rounded = if value.is_nan() { bits | QUIET_BIT } else { bits + 0x7FFF + (bits >> 16 & 1) };
    bf16::from_bits((rounded >> 16) as u16)
}

#[inline]
pub(super) fn bf16_to_f32(value: bf16) -> f32 {
    let bits = u32::from(value.to_bits()) << 16;
    f32::from_bits(if value.is_nan() { bits | QUIET_BIT } else { bits })
}

// Here and below, `as` alone would leave a NaN's bits to the machine.
#[inline]
pub(super) fn f32_to_f64(value: f32) -> f64 {
    let bits = value.to_bits();
    let sign = u64::from(bits & F32_SIGN) << 32;
    let nan = sign | F64_QUIET_NAN | u64::from(bits) << EXTRA_F64_DIGITS;
    if value.is_nan() { f64::from_bits(nan) } else { f64::from(value) }
}

#[inline]
pub(super) fn f64_to_f32(value: f64) -> f32 {
    let bits = value.to_bits();
    let sign = (bits >> 32) as u32 & F32_SIGN;
    let nan = sign | F32_QUIET_NAN | (bits >> EXTRA_F64_DIGITS) as u32 & !F32_SIGN;
    if value.is_nan() { f32::from_bits(nan) } else { value as f32 }
}

#[inline]
pub(super) fn f64_to_odd(value: f64) -> f32 {
    let nearest = f64_to_f32(value);
    if value.is_nan() || f64::from(nearest) == value {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

#[inline]
pub(super) fn u64_to_odd(value: u64) -> f32 {
    let lost_digits = (u64::BITS - f32::MANTISSA_DIGITS).saturating_sub(value.leading_zeros());
    let kept = value >> lost_digits;
    let inexact = kept << lost_digits != value;
    ((kept | u64::from(inexact)) << lost_digits) as f32
}

#[inline]
pub(super) fn i64_to_odd(value: i64) -> f32 {
    let magnitude = u64_to_odd(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}
