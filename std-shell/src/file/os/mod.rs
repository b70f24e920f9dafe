//! The system calls that `std` lacks.

#[cfg_attr(any(target_os = "linux", target_os = "macos"), path = "unix.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unsupported.rs")]
mod calls;

pub(super) use calls::*;

/// Each role locks its own byte of the file, so that readers and the writer never wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Writer = 0,
    Reader = 1,
}
