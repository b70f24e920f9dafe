//! Models as problems for the planner, and plans as files for other programs. Use it through
//! `tenure::plan`.
#![warn(unreachable_pub)]

mod banks;
mod export;
#[cfg(feature = "minimalloc")]
pub mod minimalloc;
#[cfg(any(feature = "onnx", feature = "tflite"))]
mod model;
mod network;
#[cfg(feature = "onnx")]
pub mod onnx;
#[cfg(feature = "tflite")]
pub mod tflite;

pub use banks::{Bank, BankError, place_in_banks};
pub use export::{Alias, Export};
#[cfg(any(feature = "onnx", feature = "tflite"))]
pub use model::{Lifetimes, ModelError};
pub use network::{Network, NetworkOperator, NetworkTensor};
