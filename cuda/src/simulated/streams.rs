//! The simulated device's queues. Work runs only when something waits for it, so a missing wait
//! always shows, and shows the same way.

use std::collections::VecDeque;
use std::ops::Range;

use super::memory::{Fault, Memory};

/// A stream of the simulated device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(usize);

/// The moment when a stream has run this many pieces of work.
#[derive(Clone, Copy, Debug)]
pub struct Event(Stream, u64);

#[derive(Debug)]
pub(super) enum Work {
    Wait(Event),
    Upload { to: u64, bytes: Vec<u8> },
    Copy { to: u64, from: u64, size: u64 },
    Fill { to: u64, byte: u8, size: u64 },
}

impl Work {
    fn touches(&self, range: &Range<u64>) -> bool {
        let meets =
            |start: u64, size: u64| size > 0 && start < range.end && range.start < start + size;
        match *self {
            Self::Wait(_) => false,
            Self::Upload { to, ref bytes } => meets(to, bytes.len() as u64),
            Self::Copy { to, from, size } => meets(to, size) || meets(from, size),
            Self::Fill { to, size, .. } => meets(to, size),
        }
    }

    fn run(self, memory: &mut Memory) -> Result<(), Fault> {
        match self {
            Self::Wait(_) => Ok(()),
            Self::Upload { to, bytes } => {
                memory.write(to, bytes.len() as u64, |piece, at| piece.copy_from_slice(&bytes[at]))
            }
            Self::Copy { to, from, size } => {
                let mut bytes = vec![0; size as usize];
                memory.read(from, &mut bytes)?;
                Self::Upload { to, bytes }.run(memory)
            }
            Self::Fill { to, byte, size } => memory.write(to, size, |piece, _| piece.fill(byte)),
        }
    }
}

#[derive(Debug, Default)]
struct Queue {
    pending: VecDeque<Work>,
    done: u64,
}

#[derive(Debug, Default)]
pub(super) struct Streams(Vec<Queue>);

impl Streams {
    pub(super) fn add(&mut self) -> Stream {
        self.0.push(Queue::default());
        Stream(self.0.len() - 1)
    }

    fn queue(&mut self, stream: Stream) -> Result<&mut Queue, Fault> {
        self.0.get_mut(stream.0).ok_or("a stream of another device was used")
    }

    pub(super) fn push(&mut self, stream: Stream, work: Work) -> Result<(), Fault> {
        if let Work::Wait(Event(other, count)) = work
            && count > self.record(other)?.1
        {
            return Err("an event of another device was used");
        }
        self.queue(stream).map(|queue| queue.pending.push_back(work))
    }

    pub(super) fn record(&mut self, stream: Stream) -> Result<Event, Fault> {
        self.queue(stream).map(|queue| Event(stream, queue.done + queue.pending.len() as u64))
    }

    pub(super) fn will_touch(&self, range: Range<u64>) -> bool {
        self.0.iter().flat_map(|queue| &queue.pending).any(|work| work.touches(&range))
    }

    /// Runs the stream's work, and of other streams only what it waits for.
    pub(super) fn finish(&mut self, stream: Stream, memory: &mut Memory) -> Result<(), Fault> {
        let mut goals = vec![self.record(stream)?];
        while let Some(&Event(stream, count)) = goals.last() {
            let queue = self.queue(stream)?;
            if queue.done >= count {
                goals.pop();
            } else if let Some(work) = queue.pending.pop_front() {
                queue.done += 1;
                match work {
                    Work::Wait(event) => goals.push(event),
                    work => work.run(memory)?,
                }
            }
        }
        Ok(())
    }

    /// Runs the newest stream first: the opposite of what a program tends to assume.
    pub(super) fn finish_all(&mut self, memory: &mut Memory) -> Result<(), Fault> {
        (0..self.0.len()).rev().try_for_each(|stream| self.finish(Stream(stream), memory))
    }
}
