//! A ring of 1 KiB from one producer to one consumer.
#![no_std]
#![no_main]

use core::hint::black_box;

use tenure_core::{memory::Inline, ring::SpscRing};
use tenure_firmware::{any_len, measure};

static RING: SpscRing<Inline<1024>> = SpscRing::new(Inline::new());

measure!({
    let (mut producer, mut consumer) = black_box(RING.split::<u32>().ok()?);
    black_box(producer.reserve(any_len()).ok()?).commit();
    black_box(consumer.receive()?);
});
