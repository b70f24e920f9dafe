//! Messages of 8 to 256 bytes through a 64 KiB ring: copied in, copied out and checked.

use std::hint::{black_box, spin_loop};
use std::sync::Barrier;

use anyhow::Result;
use bbqueue::nicknames::Churrasco;
use rtrb::CopyToUninit;
use tenure::memory::Inline;
use tenure::ring::{Ring, SpscRing};

use crate::race::{per, race};
use crate::row::{Row, Unit};
use crate::workloads::small_layouts;

const CAPACITY: usize = 64 * 1024;
const LONGEST: usize = 256;
const REPEATS: usize = 50;
const BATCH: usize = 32;
const ROUNDS: usize = 101;

type Buffer = [u8; LONGEST];

static SOURCE: Buffer = {
    let mut bytes = [0; LONGEST];
    let mut index = 0;
    while index < LONGEST {
        bytes[index] = index as u8;
        index += 1;
    }
    bytes
};

#[inline(always)]
fn send_all(lengths: &[usize], try_send: &mut impl FnMut(&[u8]) -> bool) {
    for &len in lengths {
        while !try_send(&SOURCE[..len]) {
            spin_loop();
        }
    }
}

#[inline(always)]
fn receive_all(lengths: &[usize], try_receive: &mut impl FnMut(&mut Buffer) -> Option<usize>) {
    let mut buffer = [0; LONGEST];
    for &expected in lengths {
        let len = loop {
            match try_receive(&mut buffer) {
                Some(len) => break len,
                None => spin_loop(),
            }
        };
        assert!(len == expected && black_box(&buffer)[len - 1] == SOURCE[len - 1]);
    }
}

/// Nanoseconds for each message. One thread takes turns at the two ends, a batch at a time.
fn pass(
    threads: usize,
    lengths: &[usize],
    mut try_send: impl FnMut(&[u8]) -> bool + Send,
    mut try_receive: impl FnMut(&mut Buffer) -> Option<usize>,
) -> f64 {
    let messages = REPEATS * lengths.len();
    if threads == 1 {
        return per(messages, || {
            for batch in (0..REPEATS).flat_map(|_| lengths.chunks(BATCH)) {
                send_all(batch, &mut try_send);
                receive_all(batch, &mut try_receive);
            }
        });
    }
    let start = &Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            start.wait();
            (0..REPEATS).for_each(|_| send_all(lengths, &mut try_send));
        });
        start.wait();
        // The clock starts once both threads are awake.
        receive_all(lengths, &mut try_receive);
        per(messages - lengths.len(), || {
            (1..REPEATS).for_each(|_| receive_all(lengths, &mut try_receive));
        })
    })
}

#[inline(always)]
fn copy_out(message: &[u8], buffer: &mut Buffer) -> usize {
    buffer[..message.len()].copy_from_slice(message);
    message.len()
}

fn ours(threads: usize, lengths: &[usize]) -> f64 {
    let ring = Box::new(SpscRing::new(Inline::<CAPACITY>::new()));
    let (mut producer, mut consumer) = ring.split().expect("a new ring");
    pass(
        threads,
        lengths,
        move |message| producer.send(message).is_ok(),
        move |buffer| Some(copy_out(&consumer.receive()?, buffer)),
    )
}

fn bbqueue(threads: usize, lengths: &[usize]) -> f64 {
    let queue = Box::new(Churrasco::<CAPACITY>::new());
    let (producer, consumer) = (queue.framed_producer(), queue.framed_consumer());
    pass(
        threads,
        lengths,
        move |message| {
            let Ok(mut grant) = producer.grant(message.len() as u16) else { return false };
            grant.copy_from_slice(message);
            grant.commit(message.len() as u16);
            true
        },
        move |buffer| {
            let grant = consumer.read().ok()?;
            let len = copy_out(&grant, buffer);
            grant.release();
            Some(len)
        },
    )
}

/// A length byte and the message go in as one chunk, which may be split at the wrap.
fn rtrb(threads: usize, lengths: &[usize]) -> f64 {
    let (mut producer, mut consumer) = rtrb::RingBuffer::<u8>::new(CAPACITY);
    pass(
        threads,
        lengths,
        move |message| {
            let Ok(mut chunk) = producer.write_chunk_uninit(1 + message.len()) else {
                return false;
            };
            let (first, second) = chunk.as_mut_slices();
            first[0].write((message.len() - 1) as u8);
            let (before, after) = message.split_at(first.len() - 1);
            before.copy_to_uninit(&mut first[1..]);
            if !after.is_empty() {
                after.copy_to_uninit(second);
            }
            // SAFETY: both parts of the chunk were just filled.
            unsafe { chunk.commit_all() };
            true
        },
        move |buffer| {
            let len = usize::from(*consumer.peek().ok()?) + 1;
            let chunk = consumer.read_chunk(1 + len).ok()?;
            let (first, second) = chunk.as_slices();
            let before = copy_out(&first[1..], buffer);
            if !second.is_empty() {
                buffer[before..len].copy_from_slice(second);
            }
            chunk.commit_all();
            Some(len)
        },
    )
}

/// The ring for many producers is an arena and not a queue, so its blocks travel through rtrb.
fn ours_shared(threads: usize, lengths: &[usize]) -> f64 {
    let ring = &*Box::new(Ring::<_, 1024>::new(Inline::<CAPACITY>::new()));
    let (mut producer, mut consumer) = rtrb::RingBuffer::new(1024);
    pass(
        threads,
        lengths,
        move |message| ring.copied(message).is_ok_and(|block| producer.push(block).is_ok()),
        move |buffer| Some(copy_out(&consumer.pop().ok()?, buffer)),
    )
}

pub fn run() -> Result<Vec<Row>> {
    let lengths: Vec<usize> = small_layouts(1024).iter().map(|layout| layout.size()).collect();
    let mut rows = Vec::new();
    for (threads, variant) in [(2, "2 threads"), (1, "1 thread")] {
        // Each side spins while it waits, which on one core would time the scheduler.
        if std::thread::available_parallelism()?.get() < threads {
            eprintln!("skipped `{variant}`: this machine has one core");
            continue;
        }
        let [ours, bbqueue, rtrb, shared] = race(
            ROUNDS,
            [
                &mut || ours(threads, &lengths),
                &mut || bbqueue(threads, &lengths),
                &mut || rtrb(threads, &lengths),
                &mut || ours_shared(threads, &lengths),
            ],
        );
        for (peer, theirs, target) in [("bbqueue", bbqueue, 2.0), ("rtrb", rtrb, 1.0)] {
            let row = Row::time(variant, peer, ours, theirs);
            rows.push(if threads == 2 { row.target(target) } else { row });
        }
        rows.push(Row::alone(Unit::Nanoseconds, &format!("{variant}, many-producer ring"), shared));
    }
    Ok(rows)
}
