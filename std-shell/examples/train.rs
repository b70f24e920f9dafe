//! Trains a small network.

fn main() {}
