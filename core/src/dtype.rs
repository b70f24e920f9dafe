//! The types that a tensor's elements can have.

use core::fmt;
use core::str::FromStr;

use bytemuck::{NoUninit, Zeroable};
pub use half::{bf16, f16};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that has a [`DType`]. Nothing outside this crate can implement it.
///
/// ```
/// use tenure_core::dtype::{DType, Element};
///
/// assert_eq!((f32::DTYPE, f32::DTYPE.size()), (DType::F32, 4));
/// assert_eq!(bool::slice_from_bytes(&[1, 0]), Some(&[true, false][..]));
/// assert_eq!(bool::slice_from_bytes(&[1, 2]), None);
/// ```
pub trait Element:
    sealed::Sealed + NoUninit + Zeroable + PartialEq + fmt::Debug + Send + Sync
{
    /// The same type, as a value.
    const DTYPE: DType;

    /// Views bytes in this machine's byte order as elements. `None` means that they are misaligned,
    /// end in part of an element, or hold a `bool` that is neither 0 nor 1.
    ///
    /// Only `bool` has to read the bytes.
    fn slice_from_bytes(bytes: &[u8]) -> Option<&[Self]>;

    /// As [`slice_from_bytes`](Self::slice_from_bytes), for writing.
    fn slice_from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]>;
}

macro_rules! element_types {
    ($($variant:ident: $type:ident, cast by $($casts:ident)::+;)*) => {
        /// An element type that is chosen at run time. It prints and parses as the Rust type's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$type>(),)*
                }
            }

            /// The Rust type's name, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($type),)*
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}

            impl Element for $type {
                const DTYPE: DType = DType::$variant;

                #[inline]
                fn slice_from_bytes(bytes: &[u8]) -> Option<&[Self]> {
                    // An empty slice of bytes is seldom aligned, and need not be.
                    match bytes {
                        [] => Some(&[]),
                        _ => $($casts)::+::try_cast_slice(bytes).ok(),
                    }
                }

                #[inline]
                fn slice_from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]> {
                    match bytes {
                        [] => Some(&mut []),
                        _ => $($casts)::+::try_cast_slice_mut(bytes).ok(),
                    }
                }
            }
        )*
    };
}

element_types! {
    Bool: bool, cast by bytemuck::checked;
    U8: u8, cast by bytemuck;
    U16: u16, cast by bytemuck;
    U32: u32, cast by bytemuck;
    U64: u64, cast by bytemuck;
    I8: i8, cast by bytemuck;
    I16: i16, cast by bytemuck;
    I32: i32, cast by bytemuck;
    I64: i64, cast by bytemuck;
    F16: f16, cast by bytemuck;
    BF16: bf16, cast by bytemuck;
    F32: f32, cast by bytemuck;
    F64: f64, cast by bytemuck;
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = ParseDTypeError;

    fn from_str(name: &str) -> Result<Self, ParseDTypeError> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or(ParseDTypeError)
    }
}

/// The text is not the [`name`](DType::name) of a type. The message lists those that are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ParseDTypeError;

impl fmt::Display for ParseDTypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown element type: expected one of {}", DType::ALL[0])?;
        DType::ALL[1..].iter().try_for_each(|dtype| write!(f, ", {dtype}"))
    }
}

impl core::error::Error for ParseDTypeError {}
