//! From `f32` to the accelerator's scalars.

use serde::{Deserialize, Serialize};

/// How a scalar is stored. Fixed point rounds ties up, clamps, and stores NaN as 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum DataType {
    /// 8 bits, 4 of them the fraction.
    Fp8Bp4,
    /// 16 bits, 8 of them the fraction, little-endian.
    Fp16Bp8,
    /// 18 bits, 10 of them the fraction, in four little-endian bytes with no sign extension.
    Fp18Bp10,
    /// 32 bits, 16 of them the fraction, little-endian.
    Fp32Bp16,
    /// IEEE 754, big-endian.
    Float32,
}

impl DataType {
    /// The bytes of one scalar in the constants stream.
    pub(crate) const fn size(self) -> usize {
        match self {
            Self::Fp8Bp4 => 1,
            Self::Fp16Bp8 => 2,
            Self::Fp18Bp10 | Self::Fp32Bp16 | Self::Float32 => 4,
        }
    }

    /// The scalar in the first [`size`](Self::size) bytes, and how far above (positive) or below
    /// (negative) the type's range it lay.
    pub(super) fn encode(self, value: f32) -> ([u8; 4], f64) {
        let (bits, fraction_bits) = match self {
            Self::Fp8Bp4 => (8, 4),
            Self::Fp16Bp8 => (16, 8),
            Self::Fp18Bp10 => (18, 10),
            Self::Fp32Bp16 => (32, 16),
            Self::Float32 => return (value.to_be_bytes(), 0.0),
        };
        let (scale, half_range) = (f64::from(1u32 << fraction_bits), f64::from(1u32 << (bits - 1)));
        // In `f64` the sum is exact wherever rounding it could cross an integer in range.
        let steps = if value.is_nan() { 0.0 } else { (f64::from(value) * scale + 0.5).floor() };
        let stored = steps.clamp(-half_range, half_range - 1.0);
        let word = (stored as i32).cast_unsigned() & (u32::MAX >> (32 - bits));
        (word.to_le_bytes(), (steps - stored) / scale)
    }
}

/// The constants that lay beyond one end of the data type's range.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Clamps {
    /// How many scalars.
    pub count: u64,
    /// The furthest that one lay outside, once rounded.
    pub largest_excess: f64,
    total_excess: f64,
}

impl Clamps {
    /// 0 if there were none.
    pub fn mean_excess(&self) -> f64 {
        self.total_excess / self.count.max(1) as f64
    }

    pub(super) fn add(&mut self, excess: f64) {
        if excess > 0.0 {
            self.count += 1;
            self.largest_excess = self.largest_excess.max(excess);
            self.total_excess += excess;
        }
    }
}
