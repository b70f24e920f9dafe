//! The rings under loom.
#![cfg(loom)]

mod shadow;

use loom::thread::{spawn, yield_now};
use shadow::{Watched, model};
use tenure_core::Error;
use tenure_core::memory::Inline;
use tenure_core::ring::{Consumer, Producer, Ring, RingBlock, SpscRing};

/// Four cells of one byte.
type Shared = &'static Watched<Ring<Inline<4>, 4>>;

fn shared() -> Shared {
    Watched::leak(Ring::new(Inline::new()))
}

fn take(ring: Shared, len: usize, value: u8) -> Option<RingBlock<'static, u8>> {
    match ring.allocator.zeroed(len) {
        Ok(mut block) => {
            ring.write(&mut block, value);
            Some(block)
        }
        Err(Error::RingFull { .. }) => None,
        Err(other) => panic!("{other}"),
    }
}

fn give_back(ring: Shared, block: RingBlock<u8>, value: u8) {
    assert_eq!(ring.read(&block), value);
}

fn assert_drained(ring: Shared) {
    assert_eq!(ring.allocator.used(), 0);
    assert!(take(ring, 4, 9).is_some());
}

#[test]
fn a_release_races_a_request() {
    model(4, || {
        let ring = shared();
        let held = take(ring, 3, 1).unwrap();
        let releaser = spawn(move || give_back(ring, held, 1));
        let block = take(ring, 2, 2);
        releaser.join().unwrap();
        block.into_iter().for_each(|block| give_back(ring, block, 2));
        assert_drained(ring);
    });
}

#[test]
fn two_requests_race_round_the_end() {
    model(4, || {
        let ring = shared();
        let (oldest, held) = (take(ring, 2, 1).unwrap(), take(ring, 1, 2).unwrap());
        drop(oldest);
        let rival = spawn(move || take(ring, 2, 3).map(|block| give_back(ring, block, 3)));
        let own = take(ring, 1, 4);
        give_back(ring, held, 2);
        let own = own.map(|block| give_back(ring, block, 4));
        assert!(rival.join().unwrap().or(own).is_some());
        assert_drained(ring);
    });
}

#[test]
fn releases_in_any_order_leave_nothing_parked() {
    model(3, || {
        let ring = shared();
        let [first, second, third] = [1, 2, 3].map(|value| take(ring, 1, value).unwrap());
        let threads =
            [spawn(move || give_back(ring, second, 2)), spawn(move || give_back(ring, third, 3))];
        give_back(ring, first, 1);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_drained(ring);
    });
}

#[test]
fn a_parked_block_is_reused_only_after_its_last_use() {
    model(4, || {
        let ring = shared();
        let (first, second) = (take(ring, 2, 1).unwrap(), take(ring, 2, 2).unwrap());
        let releaser = spawn(move || give_back(ring, second, 2));
        give_back(ring, first, 1);
        drop(take(ring, 4, 3));
        releaser.join().unwrap();
        assert_drained(ring);
    });
}

/// The stalled release may then take the mark of a newer block, which is not at the tail.
#[test]
fn a_release_stalls_while_the_ring_goes_round() {
    model(4, || {
        let ring = shared();
        let (first, second) = (take(ring, 1, 1).unwrap(), take(ring, 1, 2).unwrap());
        let stalled = spawn(move || give_back(ring, first, 1));
        give_back(ring, second, 2);
        let (older, newer) = (take(ring, 1, 3).unwrap(), take(ring, 1, 4).unwrap());
        give_back(ring, newer, 4);
        stalled.join().unwrap();
        assert!(take(ring, 4, 5).is_none());
        give_back(ring, older, 3);
        assert_drained(ring);
    });
}

/// The stalled request finds the word as it left it, after other blocks have come and gone.
#[test]
fn a_request_stalls_while_the_ring_goes_round() {
    model(4, || {
        let ring = shared();
        let stalled = spawn(move || take(ring, 3, 1).map(|block| give_back(ring, block, 1)));
        for value in [2, 3] {
            take(ring, 2, value).into_iter().for_each(|block| give_back(ring, block, value));
        }
        stalled.join().unwrap();
        assert_drained(ring);
    });
}

type Queue = &'static Watched<SpscRing<Inline<32>>>;

fn send(queue: Queue, producer: &mut Producer<u8>, len: usize) {
    loop {
        match producer.reserve(len) {
            Ok(mut grant) => {
                queue.write(&mut grant, len as u8);
                return grant.commit();
            }
            Err(Error::RingFull { .. }) => yield_now(),
            Err(other) => panic!("{other}"),
        }
    }
}

fn receive(queue: Queue, consumer: &mut Consumer<u8>, len: usize) {
    loop {
        if let Some(message) = consumer.receive() {
            return assert_eq!((message.len(), queue.read(&message)), (len, len as u8));
        }
        yield_now();
    }
}

fn pass_through_queue(lengths: &'static [usize]) {
    model(3, move || {
        let queue: Queue = Watched::leak(SpscRing::new(Inline::new()));
        let (mut producer, mut consumer) = queue.allocator.split().unwrap();
        let sender = spawn(move || lengths.iter().for_each(|&len| send(queue, &mut producer, len)));
        lengths.iter().for_each(|&len| receive(queue, &mut consumer, len));
        sender.join().unwrap();
        assert!(consumer.receive().is_none());
    });
}

#[test]
fn the_queue_wraps_behind_an_unread_message() {
    pass_through_queue(&[6, 4, 5, 1]);
}

#[test]
fn the_drained_queue_wraps_over_its_own_end() {
    pass_through_queue(&[2, 24, 3]);
}

#[test]
fn a_split_races_the_drop_of_the_last_half() {
    model(4, || {
        let queue: Queue = Watched::leak(SpscRing::new(Inline::new()));
        let (mut old, _) = queue.allocator.split().unwrap();
        let sender = spawn(move || send(queue, &mut old, 1));
        if let Ok((mut producer, mut consumer)) = queue.allocator.split() {
            assert!(consumer.receive().is_none());
            send(queue, &mut producer, 2);
            receive(queue, &mut consumer, 2);
        }
        sender.join().unwrap();
    });
}
