//! The rings, as their users meet them.
#![cfg(feature = "alloc")]

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::{scope, yield_now};

use tenure_core::Error;
use tenure_core::memory::{Borrowed, Heap, Inline};
use tenure_core::ring::{Ring, SpscRing};

fn when_there_is_room<T>(mut request: impl FnMut() -> Result<T, Error>) -> T {
    loop {
        match request() {
            Err(Error::RingFull { .. }) => yield_now(),
            outcome => return outcome.unwrap(),
        }
    }
}

/// From 1 to 199, in no simple order.
fn length(step: usize) -> usize {
    step * 7919 % 199 + 1
}

#[test]
fn a_drained_ring_grants_its_capacity_from_any_offset() {
    let ring = Ring::<_, 100>::new(Inline::<100>::new());
    let queue = SpscRing::new(Inline::<108>::new());
    let (mut producer, mut consumer) = queue.split::<u8>().unwrap();
    assert_eq!((ring.capacity(), queue.capacity()), (100, 100));
    for len in (0..=100).flat_map(|offset| [offset, 100]) {
        assert_eq!(ring.zeroed::<u8>(len).unwrap().len(), len);
        producer.send(&vec![1; len]).unwrap();
        assert_eq!(consumer.receive().unwrap().len(), len);
    }
}

#[test]
fn full_for_now_and_never_are_different_errors() {
    let ring = Ring::<_, 8>::new(Inline::<64>::new());
    let queue = SpscRing::new(Inline::<72>::new());
    let (mut producer, _consumer) = queue.split::<u8>().unwrap();
    let _held = ring.zeroed::<u8>(40).unwrap();
    producer.send(&[0; 40]).unwrap();
    for error in [ring.zeroed::<u8>(64).unwrap_err(), producer.reserve(64).unwrap_err()] {
        assert_eq!(error.to_string(), "the ring is full for now (requested 64 bytes; 24 free)");
    }
    for error in [ring.zeroed::<u8>(65).unwrap_err(), producer.reserve(65).unwrap_err()] {
        assert!(matches!(error, Error::TooLarge { requested: 65, largest: 64, .. }), "{error}");
    }
}

#[test]
fn absurd_requests_are_errors() {
    let ring = Ring::<_, 8>::new(Inline::<64>::new());
    let queue = SpscRing::new(Inline::<64>::new());
    let (mut producer, _consumer) = queue.split::<u32>().unwrap();
    let top_bit = 1 << (usize::BITS - 1);
    assert_eq!(ring.zeroed::<u32>(usize::MAX / 2).err(), Some(Error::SizeOverflow));
    assert_eq!(producer.reserve(usize::MAX / 2).err(), Some(Error::SizeOverflow));
    assert_eq!(producer.reserve_aligned(1, 3).err(), Some(Error::BadAlignment(3)));
    assert_eq!(producer.reserve_aligned(1, top_bit).err(), Some(Error::SizeOverflow));
    assert!(matches!(producer.reserve_aligned(0, top_bit), Err(Error::TooLarge { .. })));
    assert!(matches!(ring.zeroed::<u8>(top_bit - 1), Err(Error::TooLarge { .. })));
    let far = Layout::from_size_align(1, top_bit / 2).unwrap();
    assert!(matches!(ring.alloc_layout(far), Err(Error::TooLarge { largest: 0, .. })));
    assert!(Heap::new(usize::MAX).is_err());
}

#[test]
fn a_ring_with_no_memory_refuses_all_but_empty_blocks() {
    let ring = Ring::<_, 4>::new(Borrowed::new(&mut []));
    assert_eq!(ring.zeroed::<()>(5).unwrap().len(), 5);
    assert!(matches!(ring.zeroed::<u8>(1), Err(Error::TooLarge { .. })));
    let queue = SpscRing::new(Heap::new(0).unwrap());
    assert!(matches!(queue.split::<u8>().unwrap().0.send(&[]), Err(Error::TooLarge { .. })));
}

#[test]
fn the_most_cells_all_hold_blocks() {
    let ring = Box::new(Ring::<_, 65_535>::new(Heap::new(65_535).unwrap()));
    let mut blocks: Vec<_> = std::iter::from_fn(|| ring.zeroed::<u8>(1).ok()).collect();
    assert_eq!((blocks.len(), ring.used()), (65_535, 65_535));
    blocks.reverse();
    drop(blocks);
    assert_eq!(ring.used(), 0);
}

#[test]
fn a_forgotten_block_makes_the_ring_full_and_keeps_its_bytes() {
    let ring = Ring::<_, 8>::new(Inline::<64>::new());
    std::mem::forget(ring.copied(&[7u8; 8]).unwrap());
    assert_eq!(std::iter::from_fn(|| ring.zeroed::<u8>(8).ok()).count(), 7);
    assert!(matches!(ring.zeroed::<u8>(1), Err(Error::RingFull { free: 0, .. })));
}

#[test]
fn a_panic_while_filling_releases_the_block() {
    let ring = Ring::<_, 8>::new(Inline::<64>::new());
    let fill = || ring.filled_with(4, |index| [1u8, 2][index]).map(drop);
    assert!(catch_unwind(AssertUnwindSafe(fill)).is_err());
    assert_eq!(ring.used(), 0);
}

#[test]
fn zeroed_blocks_are_zero_after_every_wrap() {
    let ring = Ring::<_, 32>::new(Inline::<1000>::new());
    let mut _previous;
    for step in 0..if cfg!(miri) { 30 } else { 1000 } {
        let mut block = ring.zeroed::<u8>(length(step)).unwrap();
        assert!(block.iter().all(|&byte| byte == 0));
        block.fill(0xFF);
        _previous = block;
    }
}

#[test]
fn a_queue_shows_nothing_from_before_its_split() {
    let mut memory = [MaybeUninit::new(0xAA); 65];
    let queue = SpscRing::new(Borrowed::new(&mut memory[1..]));
    for _ in 0..2 {
        let (mut producer, mut consumer) = queue.split::<u64>().unwrap();
        assert!(consumer.receive().is_none());
        let mut grant = producer.reserve(6).unwrap();
        assert!(grant.as_ptr().is_aligned() && *grant == [0; 6]);
        grant.fill(u64::MAX);
        grant.commit();
        drop(producer);
        assert!(matches!(queue.split::<u8>(), Err(Error::Busy { .. })));
    }
}

#[test]
fn producers_share_a_ring_while_another_thread_releases_out_of_order() {
    const STEPS: usize = if cfg!(miri) { 20 } else { 20_000 };
    let ring = &Ring::<_, 61>::new(Inline::<4000>::new());
    let (sender, blocks) = mpsc::channel();
    scope(|threads| {
        for producer in 0..3 {
            let sender = sender.clone();
            threads.spawn(move || {
                for step in 0..STEPS {
                    let value = (step * 3 + producer) as u16;
                    let block = when_there_is_room(|| ring.filled_with(length(step), |_| value));
                    match step % 3 {
                        0 => assert!(block.iter().all(|&seen| seen == value)),
                        _ => sender.send((value, block)).unwrap(),
                    }
                }
            });
        }
        drop(sender);
        while let Ok(older) = blocks.recv() {
            for (value, block) in blocks.try_iter().take(2).chain([older]) {
                assert!(block.iter().all(|&seen| seen == value));
            }
        }
    });
    assert_eq!(ring.used(), 0);
}

#[test]
fn messages_cross_threads_whole_and_in_order() {
    const STEPS: usize = if cfg!(miri) { 50 } else { 100_000 };
    let queue = SpscRing::new(Inline::<2001>::new());
    let (mut producer, mut consumer) = queue.split::<u32>().unwrap();
    scope(|threads| {
        threads.spawn(move || {
            for step in 0..STEPS {
                when_there_is_room(|| producer.send(&[step as u32; 199][..length(step)]));
            }
        });
        let mut step = 0;
        while step < STEPS {
            let Some(message) = consumer.receive() else {
                yield_now();
                continue;
            };
            assert_eq!(*message, [step as u32; 199][..length(step)]);
            step += 1;
        }
    });
}
