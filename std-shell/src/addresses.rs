//! Reserves a range of addresses that is as large as the process can spare.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{io, process, thread};

/// A probe takes nearly all that is left, so another one at the same time would find nothing.
struct Turn;

/// The process in which a thread has the turn, or 0. A mutex would stay locked in a forked child.
static TAKEN_IN: AtomicU32 = AtomicU32::new(0);

impl Turn {
    fn take() -> Self {
        let ours = process::id();
        while TAKEN_IN.swap(ours, Acquire) == ours {
            thread::sleep(Duration::from_micros(50));
        }
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN_IN.store(0, Release);
    }
}

/// Maps `wanted` bytes, or else fewer, down to `least`.
pub(crate) fn map_most<M>(
    wanted: u64,
    least: u64,
    map: impl Fn(u64) -> io::Result<M>,
) -> io::Result<M> {
    let _turn = Turn::take();
    map(wanted.max(least)).or_else(|_| {
        let mut halves = (1..).map(|step| wanted >> step).take_while(|&len| len > least);
        // Addresses are rationed here, so half of what is on offer stays for the rest of the program.
        halves.find(|&len| map(len).is_ok());
        halves.find_map(|len| map(len).ok()).map_or_else(|| map(least), Ok)
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn less_is_taken_if_the_program_takes_addresses_after_the_probe() {
        for (before, after, expected) in
            [(1024, 0, Some(1024)), (600, 600, Some(256)), (600, 70, Some(64)), (3, 3, None)]
        {
            let free = Cell::new(before);
            let map = |len| match len <= free.get() {
                true => {
                    free.set(after);
                    Ok(len)
                }
                false => Err(io::ErrorKind::OutOfMemory.into()),
            };
            assert_eq!(map_most(1024, 4, map).ok(), expected);
        }
    }
}
