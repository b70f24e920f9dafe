//! Array files of every format: reading, writing, and what is refused.

mod bad_files;
mod corpus;
mod layouts;
mod other_types;
mod support;
mod writing;
