//! Messages of 8 to 256 bytes through a 64 KiB ring: copied in, copied out and checked.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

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
const ROUNDS: usize = 31;
/// A wait this long means that the producer had lost its core.
const PAUSES_IN_A_STALL: u64 = 5000;
const PATIENCE: Duration = Duration::from_millis(250);

/// Keeps what the producer polls away from what the consumer writes.
#[repr(align(128))]
struct OwnLine<T>(T);

#[derive(Clone, Copy)]
struct Load<'a> {
    threads: usize,
    /// Pauses after a refusal. A side that asks again at once keeps taking the other's cache line.
    pauses: u64,
    lengths: &'a [usize],
}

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

/// Returns false if it was told to stop.
#[inline(always)]
fn send_all(
    Load { pauses, lengths, .. }: Load,
    try_send: &mut impl FnMut(&[u8]) -> bool,
    stop: &AtomicBool,
) -> bool {
    for &len in lengths {
        while !try_send(&SOURCE[..len]) {
            if stop.load(Ordering::Relaxed) {
                return false;
            }
            (0..pauses).for_each(|_| spin_loop());
        }
    }
    true
}

/// Returns the most pauses that one message took.
#[inline(always)]
fn receive_all(
    Load { pauses, lengths, .. }: Load,
    try_receive: &mut impl FnMut(&mut Buffer) -> Option<usize>,
) -> u64 {
    let mut buffer = [0; LONGEST];
    let mut longest_wait = 0;
    for &expected in lengths {
        let mut wait = 0;
        let len = loop {
            if let Some(len) = try_receive(&mut buffer) {
                break len;
            }
            wait += pauses;
            longest_wait = longest_wait.max(wait);
            (0..pauses).for_each(|_| spin_loop());
        };
        assert!(len == expected && black_box(&buffer)[len - 1] == SOURCE[len - 1]);
    }
    longest_wait
}

/// Nanoseconds for each message. One thread takes turns at the two ends, a batch at a time.
fn pass(
    load: Load,
    mut try_send: impl FnMut(&[u8]) -> bool + Send,
    mut try_receive: impl FnMut(&mut Buffer) -> Option<usize>,
) -> f64 {
    let stop = &OwnLine(AtomicBool::new(false)).0;
    let Load { threads, lengths, .. } = load;
    if threads == 1 {
        return per(REPEATS * lengths.len(), || {
            for batch in (0..REPEATS).flat_map(|_| lengths.chunks(BATCH)) {
                send_all(Load { lengths: batch, ..load }, &mut try_send, stop);
                receive_all(Load { lengths: batch, ..load }, &mut try_receive);
            }
        });
    }
    std::thread::scope(|scope| {
        scope.spawn(move || while send_all(load, &mut try_send, stop) {});
        // A repeat is larger than the ring, so one with no stall had both threads on a core.
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < REPEATS && start.elapsed() < PATIENCE {
            let mut wait = 0;
            let time = per(lengths.len(), || wait = receive_all(load, &mut try_receive));
            times.extend((wait < PAUSES_IN_A_STALL).then_some(time));
        }
        stop.store(true, Ordering::Relaxed);
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).copied().unwrap_or(f64::INFINITY)
    })
}

#[inline(always)]
fn copy_out(message: &[u8], buffer: &mut Buffer) -> usize {
    buffer[..message.len()].copy_from_slice(message);
    message.len()
}

fn ours(load: Load) -> f64 {
    let ring = Box::new(SpscRing::new(Inline::<CAPACITY>::new()));
    let (mut producer, mut consumer) = ring.split().expect("a new ring");
    pass(
        load,
        move |message| producer.send(message).is_ok(),
        move |buffer| Some(copy_out(&consumer.receive()?, buffer)),
    )
}

fn bbqueue(load: Load) -> f64 {
    let queue = Box::new(Churrasco::<CAPACITY>::new());
    let (producer, consumer) = (queue.framed_producer(), queue.framed_consumer());
    pass(
        load,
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
fn rtrb(load: Load) -> f64 {
    let (mut producer, mut consumer) = rtrb::RingBuffer::<u8>::new(CAPACITY);
    pass(
        load,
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
fn ours_shared(load: Load) -> f64 {
    let ring = &*Box::new(Ring::<_, 1024>::new(Inline::<CAPACITY>::new()));
    let (mut producer, mut consumer) = rtrb::RingBuffer::new(1024);
    pass(
        load,
        move |message| ring.copied(message).is_ok_and(|block| producer.push(block).is_ok()),
        move |buffer| Some(copy_out(&consumer.pop().ok()?, buffer)),
    )
}

pub fn run() -> Result<Vec<Row>> {
    let lengths: Vec<usize> = small_layouts(1024).iter().map(|layout| layout.size()).collect();
    let mut rows = Vec::new();
    for (variant, threads, pauses, is_target) in [
        ("2 threads", 2, 64, true),
        ("2 threads, no back-off", 2, 1, false),
        ("1 thread", 1, 1, false),
    ] {
        let load = Load { threads, pauses, lengths: &lengths };
        let [ours, bbqueue, rtrb, shared] = race(
            ROUNDS,
            [&mut || ours(load), &mut || bbqueue(load), &mut || rtrb(load), &mut || {
                ours_shared(load)
            }],
        );
        if (ours + bbqueue + rtrb + shared).is_infinite() {
            eprintln!("skipped `{variant}`: the threads seldom had a core each");
            continue;
        }
        for (peer, theirs, target) in [("bbqueue", bbqueue, 2.0), ("rtrb", rtrb, 1.0)] {
            let row = Row::time(variant, peer, ours, theirs);
            rows.push(if is_target { row.target(target) } else { row });
        }
        rows.push(Row::alone(Unit::Nanoseconds, &format!("{variant}, many-producer ring"), shared));
    }
    Ok(rows)
}
