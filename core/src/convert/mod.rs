//! Conversion between element types, with no heap.
//!
//! | to | rule | the `try_` forms refuse |
//! |---|---|---|
//! | the same type | copied bit for bit | nothing |
//! | a float | rounded once, to nearest even | a finite value that would become infinite |
//! | an integer | the fraction is dropped, the rest saturates, NaN is 0 | NaN, and what saturates |
//! | `bool` | `!= 0` | nothing |
//!
//! A NaN that changes type keeps its sign and the top of its payload, and becomes quiet.
//!
//! ```
//! use tenure_core::convert;
//! use tenure_core::dtype::f16;
//!
//! assert_eq!(convert::cast::<f64, u8>(300.7), 255);
//! assert!(convert::try_cast::<f64, u8>(300.7).is_err());
//!
//! let mut halves = [f16::ZERO; 2];
//! convert::slice(&[0.1_f32, 2049.0], &mut halves)?;
//! assert_eq!(halves.map(f16::to_bits), [0x2E66, 0x6800]);
//! # Ok::<(), convert::ConvertError>(())
//! ```
//!
//! # Vector code
//!
//! Byte swapping has vector code, and so does every conversion of 32 or more elements from a number
//! to a float. The exception is `i64` to `f32`, where scalar instructions are faster. Everything
//! else is a portable loop.
//!
//! | processor | instructions | chosen |
//! |---|---|---|
//! | x86-64, with `tenure` or the core's `std` feature | AVX2 with F16C | at run time |
//! | x86-64, without | AVX2 with F16C | when compiled with `-C target-feature=+avx2,+f16c` |
//! | AArch64, little-endian | NEON | when compiling: every target with `std` has it |
//!
//! There is no AVX-512 path. Processors that have AVX-512 run the AVX2 code.
//!
//! On x86-64, a call whose source and target add up to 16 MiB or more writes past the cache,
//! provided that the target is aligned to its element. To read the result while it is still in
//! cache, convert in smaller pieces.

mod bulk;
mod decimal;
mod error;
mod round;
mod scalar;
mod single;
mod vector;

pub use bulk::{bytes, slice, swap_bytes, try_bytes, try_slice};
pub use error::{ConvertError, OutOfRange};
pub use scalar::Scalar;
pub use single::{cast, try_cast};
