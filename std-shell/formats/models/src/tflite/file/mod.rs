//! The `.tflite` file: reading its FlatBuffer, and writing it back with a plan or as source code.

pub(super) mod builtin;
pub(super) mod flatbuffer;
pub(super) mod metadata;
pub(super) mod rewrite;
pub(super) mod schema;
mod source;
mod zip;
