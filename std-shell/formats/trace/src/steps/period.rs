//! Finds steps by the sizes and order of the events.
//!
//! Each event becomes a token that does not depend on where it stands: a request is its size, and a
//! free is how many requests ago its block was made. The step is the period of the longest stretch
//! that repeats. Where only the sizes differ from step to step, they are left out of the tokens.

use crate::Op;

/// A repeat must cover one part in this many of the log.
const LEAST_SHARE: usize = 4;
/// Without sizes, shorter patterns repeat by chance.
const SHORTEST_PATTERN: usize = 8;

/// A stretch in which each token equals the one a period later, for two periods or more.
#[derive(Clone, Copy)]
struct Repeat {
    start: usize,
    len: usize,
    period: usize,
}

/// Returns the events with the ends of steps among them, and a sentence on what was found.
pub(super) fn mark(events: &[Op], size_of: impl Fn(usize) -> u64) -> Option<(Vec<Op>, String)> {
    let sized = tokens(events, &size_of);
    let exact = longest_repeat(&sized);
    let mut found = exact.map(|repeat| (repeat, sized, ""));
    let covered = exact.map_or(0, |repeat| repeat.len);
    if covered < events.len() / 2 {
        let bare = tokens(events, |_| 0);
        let loose = longest_repeat(&bare)
            .filter(|repeat| repeat.period >= SHORTEST_PATTERN && repeat.len > covered);
        found = loose.map(|repeat| (repeat, bare, " with differing sizes")).or(found);
    }
    let (repeat, tokens, manner) = found?;

    let start = repeat.start + quietest(&events[repeat.start..][..repeat.period]);
    let step = &tokens[start..][..repeat.period];
    let matched = common_prefixes(step, &tokens);
    let (mut ops, mut at, mut count) = (Vec::with_capacity(events.len()), 0, 0);
    while at < events.len() {
        if matched[at] as usize == step.len() {
            // What came between two steps, or before the first, is a step of its own.
            ops.extend(ops.last().is_some_and(|&op| op != Op::EndStep).then_some(Op::EndStep));
            ops.extend(events[at..][..step.len()].iter().chain(&[Op::EndStep]));
            (at, count) = (at + step.len(), count + 1);
        } else {
            ops.push(events[at]);
            at += 1;
        }
    }
    let period = repeat.period;
    Some((ops, format!("Steps of {period} requests and frees that were found{manner}: {count}.")))
}

fn tokens(events: &[Op], size_of: impl Fn(usize) -> u64) -> Vec<u64> {
    let blocks = events.iter().map(|op| match *op {
        Op::Allocate(block) | Op::Free(block) => block + 1,
        Op::EndStep => 0,
    });
    let (mut made_at, mut requests) = (vec![0; blocks.max().unwrap_or(0)], 0);
    let token = |op: &Op| match *op {
        Op::Allocate(block) => {
            requests += 1;
            made_at[block] = requests;
            size_of(block) << 1
        }
        Op::Free(block) => (requests - made_at[block]) << 1 | 1,
        Op::EndStep => 0,
    };
    events.iter().map(token).collect()
}

/// The first place in a period at which the fewest blocks are alive.
fn quietest(period: &[Op]) -> usize {
    let alive_before = period.iter().scan(0i64, |alive, op| {
        Some(std::mem::replace(alive, *alive + if matches!(op, Op::Free(_)) { -1 } else { 1 }))
    });
    alive_before.zip(0..).min().map_or(0, |(_, place)| place)
}

/// Looks through evenly spaced anchors, one of which lies in the first half of any long repeat.
fn longest_repeat(tokens: &[u64]) -> Option<Repeat> {
    let len = tokens.len();
    let reversed: Vec<u64> = tokens.iter().rev().copied().collect();
    let mut best: Option<Repeat> = None;
    for eighths in [3, 4, 2, 5, 1, 6, 7] {
        let anchor = len * eighths / (2 * LEAST_SHARE);
        let ahead = self_prefixes(&tokens[anchor..]);
        let behind = common_prefixes(&reversed[len - anchor..], &reversed);
        let mut to_beat = best.map_or(0, |best| best.len);
        for period in 1..(len - anchor + 1).min(len / 2 + 1) {
            let back = behind.get(len - anchor - period).map_or(0, |&back| back as usize);
            let matched = back + ahead.get(period).map_or(0, |&forth| forth as usize);
            let repeat = Repeat { start: anchor - back, len: matched + period, period };
            if matched >= period && repeat.len > to_beat {
                to_beat = repeat.len;
                // A period of 1 is a run of requests or of frees, not a step.
                best = Some(repeat).filter(|_| period > 1).or(best);
            }
        }
        if best.is_some_and(|best| best.len > len / 2) {
            break;
        }
    }
    best.filter(|best| best.len >= len / LEAST_SHARE)
}

/// For each place in `tokens`, how many from there on equal the first ones: the Z algorithm.
fn self_prefixes(tokens: &[u64]) -> Vec<u32> {
    extend(tokens, tokens, None)
}

/// For each place in `text`, how many from there on equal the first ones of `pattern`.
fn common_prefixes(pattern: &[u64], text: &[u64]) -> Vec<u32> {
    extend(pattern, text, Some(&self_prefixes(pattern)))
}

/// Takes linear time, because what lies inside the furthest match so far is already known.
fn extend(pattern: &[u64], text: &[u64], of_pattern: Option<&[u32]>) -> Vec<u32> {
    let mut lengths = vec![0; text.len()];
    let mut furthest = 0..0;
    for at in usize::from(of_pattern.is_none())..text.len() {
        let mut len = match furthest.contains(&at) {
            true if at > furthest.start => {
                let known = of_pattern.unwrap_or(&lengths)[at - furthest.start];
                (known as usize).min(furthest.end - at)
            }
            _ => 0,
        };
        len += pattern[len..].iter().zip(&text[at + len..]).take_while(|(a, b)| a == b).count();
        lengths[at] = len as u32;
        if at + len > furthest.end {
            furthest = at..at + len;
        }
    }
    lengths
}
