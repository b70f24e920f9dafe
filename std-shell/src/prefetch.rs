//! A ring whose producer waits for room.
