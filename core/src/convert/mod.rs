//! Conversion between element types.
