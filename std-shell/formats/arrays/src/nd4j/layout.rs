//! The names and numbers in a stream.

use tenure_core::dtype::DType;

pub(super) const CURRENT_MODE: &str = "MIXED_DATA_TYPES";
pub(super) const MOST_DIMENSIONS: usize = 32;
pub(super) const ROW_MAJOR: i64 = b'c' as i64;
pub(super) const COLUMN_MAJOR: i64 = b'f' as i64;

// Flags in a shape buffer of the current mode.
pub(super) const SPARSE: i64 = 1 << 1;
pub(super) const COMPRESSED: i64 = 1 << 2;
pub(super) const EMPTY: i64 = 1 << 3;
pub(super) const UNSIGNED: i64 = 1 << 23;
pub(super) const TYPE_FLAGS: i64 = 0x1f_f800 | UNSIGNED;

/// Each type's name in a buffer, and its flags in a shape buffer.
pub(super) const TYPES: [(DType, &str, i64); 13] = [
    (DType::BF16, "BFLOAT16", 1 << 11),
    (DType::F16, "HALF", 1 << 12),
    (DType::F32, "FLOAT", 1 << 13),
    (DType::F64, "DOUBLE", 1 << 14),
    (DType::I8, "BYTE", 1 << 15),
    (DType::I16, "SHORT", 1 << 16),
    (DType::I32, "INT", 1 << 17),
    (DType::I64, "LONG", 1 << 18),
    (DType::Bool, "BOOL", 1 << 19),
    (DType::U8, "UBYTE", 1 << 15 | UNSIGNED),
    (DType::U16, "UINT16", 1 << 16 | UNSIGNED),
    (DType::U32, "UINT32", 1 << 17 | UNSIGNED),
    (DType::U64, "UINT64", 1 << 18 | UNSIGNED),
];

pub(super) fn name_and_flags(dtype: DType) -> Option<(&'static str, i64)> {
    TYPES.iter().find(|known| known.0 == dtype).map(|&(_, name, flags)| (name, flags))
}
