//! Finds steps by the lines of code that make the requests, whatever their sizes.
//!
//! A line in the program's main loop comes back at even intervals over most of the run. Of such
//! lines, those that come back least often run once in a step, where a layer's run many times.

use std::collections::BTreeMap;

use crate::Op;
use crate::names::Origin;

/// Two visits may be any two things.
const FEWEST_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    /// Requests in a row from one line of the user's are one visit.
    Lines,
    /// The same for whole stacks, where the loop has one line and the rest is a library's.
    Stacks,
    /// Each request is a visit, for a loop that makes only one.
    Requests,
}

/// Where a line came up: the event, and the bytes that had been requested before it.
type Visits = Vec<(usize, u128)>;

pub(super) fn mark(
    events: &[Op],
    about: impl Fn(usize) -> (u64, Origin),
    count: Count,
) -> Option<(Vec<Op>, String)> {
    // With the bytes that each line requested.
    let mut lines: BTreeMap<u32, (Visits, u128)> = BTreeMap::new();
    let (mut requested, mut last) = (0u128, 0);
    for (at, op) in events.iter().enumerate() {
        let Op::Allocate(block) = *op else { continue };
        let (bytes, Origin { label, stack }) = about(block);
        // A label with no stack is the user's own word, and may mean anything.
        if stack != 0 {
            let line = if count == Count::Lines { label } else { stack };
            let (visits, own) = lines.entry(line).or_default();
            if line != last || count == Count::Requests {
                visits.push((at, requested));
            }
            *own += u128::from(bytes);
            last = line;
        }
        requested += u128::from(bytes);
    }
    lines.retain(|_, (visits, _)| visits.len() >= FEWEST_ROUNDS && is_even(visits));
    // Bytes, so that imports with their many modest requests do not pass for the main loop.
    let widest = lines.values().map(|(visits, _)| coverage(visits)).max()?;
    lines.retain(|_, (visits, _)| coverage(visits) >= (widest - widest / 4).max(requested / 4));
    // A line that asks for next to nothing may be seen in only some of the steps.
    let mut weights: BTreeMap<usize, u128> = BTreeMap::new();
    lines.values().for_each(|(visits, own)| *weights.entry(visits.len()).or_default() += own);
    let (&rounds, _) = weights.iter().find(|(_, weight)| **weight >= requested / 100)?;
    let starts = lines.values().map(|(visits, _)| visits).filter(|it| it.len() == rounds).min()?;

    let mut ops = Vec::with_capacity(events.len() + starts.len());
    let mut done = 0;
    for &(start, _) in starts.iter().filter(|&&(start, _)| start > 0) {
        ops.extend(events[done..start].iter().chain(&[Op::EndStep]));
        done = start;
    }
    ops.extend(&events[done..]);
    Some((ops, format!("Steps that were found from the code that repeats: {}.", starts.len())))
}

/// Whether most rounds have about as many events. A first step or an evaluation may differ.
fn is_even(visits: &Visits) -> bool {
    let mut gaps: Vec<usize> = visits.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    gaps.sort_unstable();
    let usual = gaps[gaps.len() / 2];
    let odd = gaps.iter().filter(|&&gap| gap > 2 * usual || 2 * gap < usual).count();
    odd * 4 <= gaps.len()
}

/// The bytes requested in its rounds, taking the last to be like the others.
fn coverage(visits: &Visits) -> u128 {
    let between = visits[visits.len() - 1].1 - visits[0].1;
    between + between / (visits.len() as u128 - 1)
}
