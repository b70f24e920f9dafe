//! Why the manager refused.

use tenure_core::dtype::DType;

use crate::{Address, Allocation, Bank};

/// Why the manager refused. It is unchanged after every one of these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum GraphError {
    #[error("bad architecture: {0}")]
    BadArchitecture(String),
    #[error(
        "{bank} has {free} free vectors, and {name:?} (allocation {allocation}) needs {vectors}"
    )]
    #[non_exhaustive]
    Full { bank: Bank, allocation: Allocation, name: String, vectors: u64, free: u64 },
    #[error("the shape {shape:?} {reason}")]
    #[non_exhaustive]
    BadShape { shape: Vec<u64>, reason: &'static str },
    #[error("the name {0:?} is in use")]
    NameInUse(String),
    #[error("no live object is named {0:?}")]
    NoSuchObject(String),
    #[error("{consumer:?} is not among the remaining consumers of {name:?}")]
    #[non_exhaustive]
    NoSuchConsumer { name: String, consumer: String },
    #[error("{name:?} needs {needed} vectors, and was given {given}")]
    #[non_exhaustive]
    WrongLength { name: String, needed: u64, given: u64 },
    #[error("no live object holds {address} as part of allocation {}", address.allocation)]
    #[non_exhaustive]
    NotHeld { address: Address },
    #[error(
        "output {0:?} is not wholly in DRAM0 and in order; allocate it as an output, and copy into that"
    )]
    OutputElsewhere(String),
    #[error(
        "input {0:?} could lie where an earlier layer writes; make all inputs before freeing anything"
    )]
    LateInput(String),
    #[error(
        "constant {0:?} would not lie in one block with the others; emit all constants in a first pass"
    )]
    LateConstant(String),
    #[error("no constant is named {0:?}")]
    NoSuchConstant(String),
    #[error("constant {name:?} is of type {dtype}, and has to be {wanted}")]
    #[non_exhaustive]
    WrongType { name: String, dtype: DType, wanted: &'static str },
}
