//! Tensor memory with no OS.
#![no_std]
