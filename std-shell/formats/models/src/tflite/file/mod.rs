//! The `.tflite` file: reading its FlatBuffer, and writing it back with a plan or as source code.

mod builder;
pub(super) mod builtin;
pub(super) mod flatbuffer;
pub(super) mod metadata;
pub(super) mod schema;
mod source;
pub(super) mod write;
mod zip;
