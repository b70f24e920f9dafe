//! The `malloc` family on Tenure's host pool, for `LD_PRELOAD`.
//!
//! `cargo build --profile preload -p tenure-preload` builds the library that the command carries.
//! Under any other profile it links `std`, and is only good for checking the code.
#![cfg_attr(panic = "abort", no_std)]
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

extern crate alloc;

mod control;
mod lifetime;
mod malloc;
mod next;
mod rival;
mod settings;
mod wrappers;

/// The pool's records come straight from the allocator behind it.
#[global_allocator]
static RECORDS: next::Next = next::Next;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    tenure_host::os::die(format_args!("{info}"))
}

#[cfg(panic = "abort")]
extern "C" fn unwind() -> ! {
    tenure_host::os::die(format_args!("an exception passed through the allocator"))
}

// The precompiled `alloc` names these two. They must stay hidden, or they would replace the ones
// that the program's own exceptions use.
#[cfg(panic = "abort")]
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    ".set rust_eh_personality, {unwind}",
    ".set _Unwind_Resume, {unwind}",
    unwind = sym unwind,
);
