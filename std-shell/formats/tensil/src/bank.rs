//! Which vectors of a bank are free, and how many objects hold each of the others.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::{Address, Allocation, GraphError, Object, Result, Run, Span, Usage};

/// A memory of the accelerator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Bank {
    /// Inputs, outputs and activations.
    Dram0,
    /// Constants.
    Dram1,
    /// On-chip memory. Its depth is divided by the number of threads.
    Local,
    /// Where products are summed.
    Accumulators,
    /// Unbounded and virtual. A scheduler maps it onto the two before.
    Temp,
}

impl Bank {
    pub(super) const ALL: [Self; 5] =
        [Self::Dram0, Self::Dram1, Self::Local, Self::Accumulators, Self::Temp];

    fn check_room(self, allocation: Allocation, name: &str, vectors: u64, free: u64) -> Result<()> {
        if vectors > free {
            let name = name.to_owned();
            return Err(GraphError::Full { bank: self, allocation, name, vectors, free });
        }
        Ok(())
    }
}

impl fmt::Display for Bank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["DRAM0", "DRAM1", "Local", "Accumulators", "Temp"][*self as usize])
    }
}

/// Vectors of one allocation that the same number of objects hold.
#[derive(Clone, Copy, Debug)]
struct Piece {
    end: u64,
    allocation: Allocation,
    holders: usize,
}

/// Hands out its lowest free vectors, adjacent or not, so it cannot fragment.
#[derive(Clone, Debug)]
pub(super) struct HeapBank {
    bank: Bank,
    depth: u64,
    /// From start to end. No two touch.
    free: BTreeMap<u64, u64>,
    held: BTreeMap<u64, Piece>,
    pub(super) usage: Usage,
}

impl HeapBank {
    pub(super) fn new(bank: Bank, depth: u64) -> Self {
        let free = [(0, depth)].into();
        Self { bank, depth, free, held: BTreeMap::new(), usage: Usage::default() }
    }

    pub(super) fn check_room(
        &self,
        allocation: Allocation,
        name: &str,
        vectors: u64,
        promised: u64,
    ) -> Result<()> {
        self.bank.check_room(allocation, name, vectors, self.depth - self.usage.in_use - promised)
    }

    /// The new span has one holder.
    pub(super) fn allocate(
        &mut self,
        allocation: Allocation,
        name: &str,
        vectors: u64,
    ) -> Result<Span> {
        self.check_room(allocation, name, vectors, 0)?;
        self.usage.take(vectors);
        let (mut runs, mut lacking) = (Vec::new(), vectors);
        while lacking > 0 {
            let (start, gap_end) = self.free.pop_first().expect("there is room");
            let end = start + lacking.min(gap_end - start);
            if end < gap_end {
                self.free.insert(end, gap_end);
            }
            self.held.insert(start, Piece { end, allocation, holders: 1 });
            runs.push(Run { bank: self.bank, vectors: start..end, allocation });
            lacking -= end - start;
        }
        Ok(runs.into_iter().collect())
    }

    /// The first address of `run` that is free or has gone to another allocation.
    pub(super) fn first_lost(&self, run: &Run) -> Option<Address> {
        let mut next = run.vectors.start;
        while next < run.vectors.end {
            match self.held.range(..=next).next_back() {
                Some((_, piece)) if piece.end > next && piece.allocation == run.allocation => {
                    next = piece.end
                }
                _ => return Some(run.address(next)),
            }
        }
        None
    }

    /// Adds a holder to vectors that have one.
    pub(super) fn hold(&mut self, vectors: Range<u64>) {
        for cut in [vectors.start, vectors.end] {
            if let Some((_, piece)) = self.held.range_mut(..cut).next_back()
                && piece.end > cut
            {
                let upper = *piece;
                piece.end = cut;
                self.held.insert(cut, upper);
            }
        }
        self.held.range_mut(vectors).for_each(|(_, piece)| piece.holders += 1);
    }

    /// Takes away a holder that `allocate` or `hold` gave, and returns how many vectors that frees.
    pub(super) fn release(&mut self, vectors: Range<u64>) -> u64 {
        let is_last = |_: &u64, piece: &mut Piece| {
            piece.holders -= 1;
            piece.holders == 0
        };
        let mut freed = 0;
        for (start, Piece { end, .. }) in self.held.extract_if(vectors, is_last) {
            freed += end - start;
            let start = match self.free.range(..start).next_back() {
                Some((&below, &below_end)) if below_end == start => below,
                _ => start,
            };
            let end = self.free.remove(&end).unwrap_or(end);
            self.free.insert(start, end);
        }
        self.usage.in_use -= freed;
        freed
    }

    pub(super) fn held(&self) -> impl Iterator<Item = Run> {
        self.held.iter().map(|(&start, piece)| Run {
            bank: self.bank,
            vectors: start..piece.end,
            allocation: piece.allocation,
        })
    }

    /// An arena over the vectors above all that are held.
    pub(super) fn rest(&self) -> ArenaBank {
        let start = self.held.last_key_value().map_or(0, |(_, piece)| piece.end);
        ArenaBank { bank: self.bank, cursor: start, depth: self.depth, usage: Usage::default() }
    }
}

/// A cursor through a bank that never frees, with which a scheduler maps temporaries onto the chip.
#[derive(Clone, Debug)]
pub struct ArenaBank {
    bank: Bank,
    cursor: u64,
    depth: u64,
    usage: Usage,
}

impl ArenaBank {
    /// Adjacent vectors for a copy of `object`. They resolve to its first allocation.
    ///
    /// # Errors
    /// [`GraphError::Full`] if too few vectors are left above the cursor.
    pub fn place(&mut self, object: &Object) -> Result<Span> {
        let (bank, allocation) = (self.bank, object.span().runs()[0].allocation);
        let (start, vectors, free) = (self.cursor, object.span().len(), self.depth - self.cursor);
        bank.check_room(allocation, object.name(), vectors, free)?;
        self.cursor += vectors;
        self.usage.take(vectors);
        Ok([Run { bank, vectors: start..self.cursor, allocation }].into_iter().collect())
    }

    /// A child that starts at this arena's cursor, and does not move it. The child's peak includes
    /// what its parents have placed, and its aggregate does not.
    pub fn fork(&self) -> Self {
        Self { usage: Usage { aggregate: 0, ..self.usage }, ..*self }
    }

    /// What it has placed.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}
