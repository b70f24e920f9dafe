//! Why a conversion was refused.

use core::fmt;

use super::Scalar;
use crate::dtype::DType;

/// Why a conversion was refused. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ConvertError {
    /// A checked conversion met a value that the new type cannot hold.
    #[error(transparent)]
    OutOfRange(#[from] OutOfRange),
    /// Source and destination differ in length.
    #[error("cannot convert {from} elements into room for {to}")]
    #[non_exhaustive]
    LengthMismatch {
        /// Elements in the source.
        from: usize,
        /// Elements in the destination.
        to: usize,
    },
    /// The bytes end in the middle of an element.
    #[error("{bytes} bytes are not a whole number of {dtype} elements")]
    #[non_exhaustive]
    PartialElement {
        /// How many bytes there were.
        bytes: usize,
        /// What they were said to hold.
        dtype: DType,
    },
}

/// A value that a type cannot hold.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct OutOfRange {
    /// The value.
    pub value: Scalar,
    /// The type that it was meant for.
    pub to: DType,
    /// Its place in the source, if that was more than a single value.
    pub index: Option<usize>,
}

// Floats compare by their bits, so that an error about a NaN equals itself.
impl PartialEq for OutOfRange {
    fn eq(&self, other: &Self) -> bool {
        let same_value = match (self.value, other.value) {
            (Scalar::F64(ours), Scalar::F64(theirs)) => ours.to_bits() == theirs.to_bits(),
            (ours, theirs) => ours == theirs,
        };
        same_value && (self.to, self.index) == (other.to, other.index)
    }
}

impl Eq for OutOfRange {}

impl fmt::Display for OutOfRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} does not fit in {}", self.value, self.to)?;
        self.index.map_or(Ok(()), |index| write!(f, " (element {index})"))
    }
}

impl core::error::Error for OutOfRange {}
