//! ONNX's element types.

use tenure_core::dtype::{DType, f16};

/// A `TensorProto.DataType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Kind(pub(super) i64);

impl Kind {
    pub(super) const UNKNOWN: Self = Self(0);
    pub(super) const F32: Self = Self(1);
    pub(super) const U8: Self = Self(2);
    pub(super) const I8: Self = Self(3);
    pub(super) const U16: Self = Self(4);
    pub(super) const I16: Self = Self(5);
    pub(super) const I32: Self = Self(6);
    pub(super) const I64: Self = Self(7);
    pub(super) const STRING: Self = Self(8);
    pub(super) const BOOL: Self = Self(9);
    pub(super) const F16: Self = Self(10);
    pub(super) const F64: Self = Self(11);
    pub(super) const U32: Self = Self(12);
    pub(super) const U64: Self = Self(13);
    pub(super) const BF16: Self = Self(16);

    pub(super) fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::BOOL,
            DType::U8 => Self::U8,
            DType::I8 => Self::I8,
            DType::U16 => Self::U16,
            DType::I16 => Self::I16,
            DType::U32 => Self::U32,
            DType::I32 => Self::I32,
            DType::U64 => Self::U64,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ => Self::UNKNOWN,
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::UNKNOWN { other } else { self }
    }

    pub(super) fn bits(self) -> Option<u64> {
        Some(match self.0 {
            25 | 26 => 2,
            21..=23 => 4,
            2 | 3 | 9 | 17..=20 | 24 => 8,
            4 | 5 | 10 | 16 => 16,
            1 | 6 | 12 => 32,
            7 | 11 | 13 | 14 => 64,
            15 => 128,
            _ => return None,
        })
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self.0, 2..=7 | 12 | 13)
    }

    /// The numbers in little-endian `raw`, for the types in which shapes are computed.
    pub(super) fn decode(self, raw: &[u8]) -> Option<Vec<f64>> {
        fn each<const N: usize>(raw: &[u8], read: fn([u8; N]) -> f64) -> Option<Vec<f64>> {
            Some(raw.as_chunks().0.iter().copied().map(read).collect())
        }
        match self {
            Self::BOOL | Self::U8 => each(raw, |[byte]| byte.into()),
            Self::I8 => each(raw, |[byte]| byte.cast_signed().into()),
            Self::I16 => each(raw, |bytes| i16::from_le_bytes(bytes).into()),
            Self::I32 => each(raw, |bytes| i32::from_le_bytes(bytes).into()),
            Self::I64 => each(raw, |bytes| i64::from_le_bytes(bytes) as f64),
            Self::F16 => each(raw, |bytes| f16::from_le_bytes(bytes).into()),
            Self::F32 => each(raw, |bytes| f32::from_le_bytes(bytes).into()),
            Self::F64 => each(raw, f64::from_le_bytes),
            _ => None,
        }
    }

    /// What this type would hold for `number`. `None` where that is not certain.
    pub(super) fn round(self, number: f64) -> Option<f64> {
        let within =
            |low: f64, high: f64| Some(number.trunc()).filter(|whole| (low..=high).contains(whole));
        match self {
            Self::BOOL => Some(u8::from(number != 0.0).into()),
            Self::U8 => within(0.0, 255.0),
            Self::I8 => within(-128.0, 127.0),
            Self::I16 => within(i16::MIN.into(), i16::MAX.into()),
            Self::I32 => within(i32::MIN.into(), i32::MAX.into()),
            Self::I64 => within(i64::MIN as f64, i64::MAX as f64),
            Self::F16 => Some(f16::from_f64(number).into()),
            Self::F32 => Some((number as f32).into()),
            Self::F64 => Some(number),
            _ => None,
        }
    }
}
