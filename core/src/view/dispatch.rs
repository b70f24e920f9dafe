//! From an element type as a value to the Rust type.

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!(@match $dtype, $T, $body;
            Bool: bool, U8: u8, U16: u16, U32: u32, U64: u64, I8: i8, I16: i16, I32: i32, I64: i64,
            F16: half::f16, BF16: half::bf16, F32: f32, F64: f64)
    };
    (@match $dtype:expr, $T:ident, $body:expr; $($variant:ident: $type:ty),*) => {
        match $dtype {
            $($crate::dtype::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(super) use with_type;
