//! ND4J's streams. An array is two buffers, its shape and then its data, and a buffer is a mode, a
//! count, a type and big-endian elements.

mod array;
mod buffer;
mod containers;
mod layout;
mod write;

pub(super) use containers::{is_model_member, list, list_member, starts_with_a_name};
pub(super) use write::write;
