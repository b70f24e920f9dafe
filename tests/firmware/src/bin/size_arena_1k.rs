//! A static bump arena of 1 KiB.
#![no_std]
#![no_main]

use tenure_core::StaticArena;

static ARENA: StaticArena<1024> = StaticArena::new();

tenure_firmware::measure!({
    tenure_firmware::use_arena(&ARENA)?;
});
