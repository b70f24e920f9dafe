//! The formats and their extensions.

use std::fmt;
use std::path::Path;

/// A kind of array file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `.bin`: what ND4J writes. Reading also takes its containers and DL4J's model zips.
    #[cfg(feature = "nd4j")]
    Nd4j,
    /// `.npy`: one NumPy array.
    #[cfg(feature = "npy")]
    Npy,
    /// `.npz`: named NumPy arrays in a zip file.
    #[cfg(feature = "npy")]
    Npz,
    /// `.safetensors`: named arrays after a JSON header.
    #[cfg(feature = "safetensors")]
    Safetensors,
}

impl Format {
    /// The format that a path's extension stands for, in any case of letters.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            #[cfg(feature = "nd4j")]
            "bin" => Some(Self::Nd4j),
            #[cfg(feature = "npy")]
            "npy" => Some(Self::Npy),
            #[cfg(feature = "npy")]
            "npz" => Some(Self::Npz),
            #[cfg(feature = "safetensors")]
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }

    /// `nd4j`, `npy`, `npz` or `safetensors`.
    pub const fn name(self) -> &'static str {
        match self {
            #[cfg(feature = "nd4j")]
            Self::Nd4j => "nd4j",
            #[cfg(feature = "npy")]
            Self::Npy => "npy",
            #[cfg(feature = "npy")]
            Self::Npz => "npz",
            #[cfg(feature = "safetensors")]
            Self::Safetensors => "safetensors",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
