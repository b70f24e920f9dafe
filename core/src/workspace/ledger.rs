//! The blocks that the open scopes must settle when they end, oldest first.
//!
//! A parent cannot allocate while its child is open, so the deepest scope's entries are always last.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;

use super::grant::Grant;

const NONE: usize = usize::MAX;

#[derive(Debug)]
pub(super) enum Entry {
    Bytes(Grant),
    /// The slot of a handle.
    Handle(u32),
}

#[derive(Debug)]
struct Line {
    entry: Option<Entry>,
    depth: usize,
    /// The line before this one, or the next vacant line.
    older: usize,
    newer: usize,
}

#[derive(Debug)]
pub(super) struct Ledger {
    lines: Vec<Line>,
    newest: usize,
    vacant: usize,
}

impl Ledger {
    pub(super) const EMPTY: Self = Self { lines: Vec::new(), newest: NONE, vacant: NONE };

    /// Makes sure that the next [`Self::add`] needs no more heap.
    pub(super) fn prepare(&mut self) -> Result<(), TryReserveError> {
        self.lines.try_reserve(usize::from(self.vacant == NONE))
    }

    /// Returns the ticket for [`Self::remove`].
    pub(super) fn add(&mut self, entry: Entry, depth: usize) -> usize {
        let line = Line { entry: Some(entry), depth, older: self.newest, newer: NONE };
        let ticket = match self.lines.get_mut(self.vacant) {
            Some(vacant) => {
                core::mem::replace(&mut self.vacant, core::mem::replace(vacant, line).older)
            }
            None => {
                self.lines.push(line);
                self.lines.len() - 1
            }
        };
        if let Some(older) = self.lines.get_mut(self.newest) {
            older.newer = ticket;
        }
        self.newest = ticket;
        ticket
    }

    pub(super) fn remove(&mut self, ticket: usize) -> Entry {
        let line = &mut self.lines[ticket];
        let entry = line.entry.take().expect("a ticket is handed in once");
        let (older, newer) = (line.older, line.newer);
        line.older = core::mem::replace(&mut self.vacant, ticket);
        if let Some(line) = self.lines.get_mut(older) {
            line.newer = newer;
        }
        match self.lines.get_mut(newer) {
            Some(line) => line.older = older,
            None => self.newest = older,
        }
        entry
    }

    /// The newest ticket of a scope at `depth` or deeper.
    #[inline(always)]
    pub(super) fn newest_from(&self, depth: usize) -> Option<usize> {
        self.lines.get(self.newest).filter(|line| line.depth >= depth).map(|_| self.newest)
    }
}
