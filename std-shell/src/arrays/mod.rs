//! Array files.
