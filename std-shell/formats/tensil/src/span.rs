//! Addresses, and ordered lists of them kept as ranges.

use std::fmt;
use std::ops::Range;

use crate::Bank;

/// The serial number of an allocation. It never repeats within a manager, in any bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Allocation(pub(super) usize);

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Address {
    /// Its bank.
    pub bank: Bank,
    /// Its index there.
    pub vector: u64,
    /// The allocation that it came from.
    pub allocation: Allocation,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.bank, self.vector)
    }
}

/// Adjacent vectors of one allocation. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Their bank.
    pub bank: Bank,
    /// Their indexes there.
    pub vectors: Range<u64>,
    /// The allocation that they came from.
    pub allocation: Allocation,
}

impl Run {
    pub(super) fn len(&self) -> u64 {
        self.vectors.end - self.vectors.start
    }

    pub(super) fn address(&self, vector: u64) -> Address {
        Address { bank: self.bank, vector, allocation: self.allocation }
    }

    pub(super) fn shared_with(&self, other: &Self) -> Option<Self> {
        let vectors =
            self.vectors.start.max(other.vectors.start)..self.vectors.end.min(other.vectors.end);
        let is_same = (self.bank, self.allocation) == (other.bank, other.allocation);
        if is_same && !vectors.is_empty() { Some(Self { vectors, ..*self }) } else { None }
    }
}

/// An ordered list of addresses. Collect one from addresses, runs or other spans.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Span {
    runs: Vec<Run>,
}

impl Span {
    /// The number of vectors.
    pub fn len(&self) -> u64 {
        self.runs.iter().map(Run::len).fold(0, u64::saturating_add)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The addresses as ranges, in order.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The addresses one by one.
    pub fn addresses(&self) -> impl DoubleEndedIterator<Item = Address> {
        self.runs.iter().flat_map(|run| run.vectors.clone().map(|vector| run.address(vector)))
    }

    /// The addresses at these positions in the list, as far as it reaches.
    pub fn slice(&self, positions: Range<u64>) -> Self {
        let mut passed = 0;
        let part = |run: &Run| {
            let vector =
                |position: u64| run.vectors.start + position.saturating_sub(passed).min(run.len());
            let vectors = vector(positions.start)..vector(positions.end);
            passed = passed.saturating_add(run.len());
            Run { vectors, ..*run }
        };
        self.runs.iter().map(part).collect()
    }
}

impl FromIterator<Run> for Span {
    fn from_iter<I: IntoIterator<Item = Run>>(all: I) -> Self {
        let mut runs = Vec::<Run>::new();
        for run in all.into_iter().filter(|run| !run.vectors.is_empty()) {
            match runs.last_mut() {
                Some(last) if last.address(last.vectors.end) == run.address(run.vectors.start) => {
                    last.vectors.end = run.vectors.end;
                }
                _ => runs.push(run),
            }
        }
        Self { runs }
    }
}

impl FromIterator<Address> for Span {
    fn from_iter<I: IntoIterator<Item = Address>>(addresses: I) -> Self {
        let run = |Address { bank, vector, allocation }| Run {
            bank,
            vectors: vector..vector.saturating_add(1),
            allocation,
        };
        addresses.into_iter().map(run).collect()
    }
}

impl<'a> FromIterator<&'a Span> for Span {
    fn from_iter<I: IntoIterator<Item = &'a Span>>(spans: I) -> Self {
        spans.into_iter().flat_map(|span| span.runs.iter().cloned()).collect()
    }
}
