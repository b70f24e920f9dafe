//! Why an array could not be read or written.

use std::{fmt, io};

use tenure_core::Error;
use tenure_core::dtype::DType;

use crate::Format;

pub(super) type Result<T> = std::result::Result<T, ArrayError>;

/// Why a call on an array file was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArrayError {
    /// The bytes do not start as any enabled format does.
    #[error("not an array file of a known format")]
    UnknownFormat,
    /// The file is cut off, or contradicts itself.
    #[error("the file is damaged at {position}: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// Where the faulty part starts.
        position: Position,
        /// What is wrong with it.
        cause: String,
    },
    /// The file may be sound, but it has an element type that Tenure lacks or passes a limit.
    #[error("unsupported at {position}: {cause}")]
    #[non_exhaustive]
    Unsupported {
        /// Where that part starts.
        position: Position,
        /// What it is.
        cause: String,
    },
    /// There is no array of this name.
    #[error("there is no array named {0:?}")]
    NoSuchArray(String),
    /// The array's elements are of another type.
    #[error("array {name:?} holds {stored}, not {requested}")]
    #[non_exhaustive]
    WrongType {
        /// The array.
        name: String,
        /// Its type.
        stored: DType,
        /// The type that was asked for.
        requested: DType,
    },
    /// The array cannot be used where it lies, and has to be loaded.
    #[error("array {name:?} cannot be viewed in place: {cause}")]
    #[non_exhaustive]
    NotViewable {
        /// The array.
        name: String,
        /// What is in the way.
        cause: String,
    },
    /// The format holds exactly one array.
    #[error("{format} holds one array, not {count}")]
    #[non_exhaustive]
    NotOneArray {
        /// The format to be written.
        format: Format,
        /// How many arrays were given.
        count: usize,
    },
    /// The format has no such element type.
    #[error("{format} has no type for the {dtype} elements of array {name:?}")]
    #[non_exhaustive]
    NoSuchType {
        /// The format to be written.
        format: Format,
        /// The array.
        name: String,
        /// Its type.
        dtype: DType,
    },
    /// The array holds floats of 8 or 4 bits, which the format lacks, and no type was chosen.
    #[error("{format} has no type for the {stored} elements of array {name:?}")]
    #[non_exhaustive]
    NeedsConversion {
        /// The format to be written.
        format: Format,
        /// The array.
        name: String,
        /// Its type.
        stored: &'static str,
    },
    /// The array is in the file, but its elements cannot be read.
    #[error("array {name:?} cannot be read: {cause}")]
    #[non_exhaustive]
    Unreadable {
        /// The array.
        name: String,
        /// What it holds.
        cause: String,
    },
    /// A name or a shape is one that cannot be written.
    #[error("bad array {name:?}: {cause}")]
    #[non_exhaustive]
    BadArray {
        /// The array.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The scope has no room for the array.
    #[error(transparent)]
    Memory(#[from] Error),
    /// The system refused, as it does when the disk is full.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ArrayError {
    pub(super) fn bad_array(name: &str, cause: impl ToString) -> Self {
        Self::BadArray { name: name.to_owned(), cause: cause.to_string() }
    }
}

/// A place in a file, or in one member of a zip file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// Bytes from the start of the file, or of the unpacked member.
    pub offset: u64,
    /// The member's name.
    pub member: Option<String>,
}

impl Position {
    pub(super) fn in_file(offset: u64) -> Self {
        Self { offset, member: None }
    }

    pub(super) fn damaged(self, cause: impl ToString) -> ArrayError {
        ArrayError::Damaged { position: self, cause: one_line(&cause.to_string()) }
    }

    pub(super) fn unsupported(self, cause: impl ToString) -> ArrayError {
        ArrayError::Unsupported { position: self, cause: one_line(&cause.to_string()) }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {}", self.offset)?;
        self.member.iter().try_for_each(|member| write!(f, " of member {member:?}"))
    }
}

/// A cause may quote the file, which must neither steer a terminal nor flood it.
pub(super) fn one_line(cause: &str) -> String {
    const LONGEST: usize = 400;
    let mut line = String::new();
    for character in cause.chars().take(LONGEST) {
        if character.is_control() {
            line.extend(character.escape_debug());
        } else {
            line.push(character);
        }
    }
    line
}
