//! A trace as CSV.

mod origins;
mod read;
mod write;

pub(super) use read::{COLUMNS, read};
