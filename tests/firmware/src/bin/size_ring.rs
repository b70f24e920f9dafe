//! A shared ring of 1 KiB in 16 cells.
#![no_std]
#![no_main]

use core::hint::black_box;

use tenure_core::{memory::Inline, ring::Ring};
use tenure_firmware::{any_len, measure};

static RING: Ring<Inline<1024>, 16> = Ring::new(Inline::new());

measure!({
    drop(black_box(RING.zeroed::<u32>(any_len()).ok()?));
});
