//! Chooses the vector instructions, and says which conversions use them.
//!
//! Each instruction set supplies `convert`, which does all of its input or none, and `swap_bytes`,
//! which returns the bytes that it left.

cfg_select! {
    all(target_arch = "x86_64", target_feature = "sse2") => {
        mod avx2;
        mod blocks;
        pub(super) use avx2::{convert, swap_bytes};
    }
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little") => {
        mod blocks;
        mod neon;
        pub(super) use neon::{convert, swap_bytes};
    }
    _ => {
        mod absent;
        pub(super) use absent::{convert, swap_bytes};
    }
}

use crate::dtype::DType;

/// Whether a pair has vector code.
pub(super) const fn covers(from: DType, to: DType) -> bool {
    match (from, to) {
        // For the second, one scalar instruction an element is faster.
        (DType::Bool, _) | (DType::I64, DType::F32) => false,
        (_, DType::F16 | DType::BF16 | DType::F32 | DType::F64) => from as u8 != to as u8,
        _ => false,
    }
}
