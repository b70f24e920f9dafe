//! A shared arena of 1 KiB that gives out handles.
#![no_std]
#![no_main]

use core::hint::black_box;

use tenure_core::{handle::SharedHandleArena, memory::Inline};
use tenure_firmware::{any_len, measure};

static ARENA: SharedHandleArena<Inline<1024>> = SharedHandleArena::new(Inline::new());

measure!({
    let handle = black_box(ARENA.zeroed::<u32>(any_len()).ok()?);
    black_box(ARENA.get_mut(handle).ok()?);
    ARENA.reset().ok()?;
});
