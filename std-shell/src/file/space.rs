//! Which parts of a file of tensors are taken, and when they may be used again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tenure_core::policy::{BumpConfig, Spill, Strategy};
use tenure_core::workspace::Workspace;
use tenure_core::{Block, Config, Error};

use super::format::{ALIGNMENT, DATA_START};
use super::mapping::{Mapping, PAGE};
use super::{FileError, MappedFile};

/// Blocks go by their offsets in the file. What is empty takes no block, and has offset 0.
pub(super) struct Space {
    pub(super) workspace: Workspace<MappedFile>,
    mapping: Arc<Mapping>,
    taken: BTreeMap<u64, Block>,
    /// Part of the last commit, and not of the next.
    outgoing: Vec<u64>,
    /// Part of no commit that can be opened now, but an earlier reader may still view them.
    retired: Vec<u64>,
    /// The rest of the file's last page, until it has disk space. Taking that at once would keep a
    /// writer on a full disk from removing tensors.
    tail: Range<u64>,
}

impl Space {
    /// Takes the file from its start, piece by piece. The pool has one gap, so each lands in its place.
    pub(super) fn rebuild(mapping: Arc<Mapping>, used: &[Range<u64>]) -> Result<Self, FileError> {
        let length = mapping.file.length()?;
        let tail = length..length.next_multiple_of(PAGE);
        let backing = MappedFile::over(mapping.clone()).leaving_out(tail.clone());
        let mut space = Self {
            workspace: Workspace::with_backing(
                backing,
                Config::new().strategy(Strategy::Bump(BumpConfig::new().spill(Spill::Grow))),
            )?,
            mapping,
            taken: BTreeMap::new(),
            outgoing: Vec::new(),
            retired: Vec::new(),
            tail,
        };
        // Dropping the claim keeps the headers' pages taken for good.
        let _headers = space.workspace.allocate(DATA_START, ALIGNMENT)?;
        let mut next = DATA_START;
        for extent in used.iter().chain([&(length..length)]) {
            // Nothing records where earlier commits lay, so any gap may have been part of one.
            if next < extent.start {
                space.take_exactly(next..extent.start)?;
                space.retired.push(next);
            }
            space.take_exactly(extent.clone())?;
            next = extent.end.next_multiple_of(ALIGNMENT);
        }
        Ok(space)
    }

    fn take_exactly(&mut self, extent: Range<u64>) -> Result<(), Error> {
        if !extent.is_empty() && self.place(extent.end - extent.start)? != extent.start {
            return Err(Error::BadConfig("the workspace does not place blocks in order"));
        }
        Ok(())
    }

    fn place(&mut self, size: u64) -> Result<u64, Error> {
        let block = self.workspace.allocate(size, ALIGNMENT)?;
        let offset = block.address() - self.mapping.addresses().start;
        self.taken.insert(offset, block);
        if offset + size > self.tail.start {
            self.secure_tail().inspect_err(|_| self.free(offset))?;
        }
        Ok(offset)
    }

    pub(super) fn secure_tail(&mut self) -> Result<(), Error> {
        self.mapping.secure(self.tail.clone())?;
        self.tail = 0..0;
        Ok(())
    }

    /// The offset of `size` bytes that have disk space behind them, and that no commit or reader uses.
    pub(super) fn take(&mut self, size: usize) -> Result<u64, Error> {
        self.reclaim();
        if size == 0 { Ok(0) } else { self.place(size as u64) }
    }

    /// Frees a block that no reader can be viewing.
    pub(super) fn free(&mut self, offset: u64) {
        if let Some(block) = self.taken.remove(&offset) {
            self.workspace.free(block).expect("the block came from this workspace");
        }
    }

    /// Frees a block of the last commit, once there is a newer one and no reader.
    pub(super) fn free_after_commit(&mut self, offset: u64) {
        self.outgoing.push(offset);
    }

    pub(super) fn committed(&mut self) {
        self.retired.append(&mut self.outgoing);
    }

    /// A reader that arrives after the check finds the last commit, which has no retired block.
    pub(super) fn reclaim(&mut self) {
        if !self.retired.is_empty() && !self.mapping.file.may_have_readers() {
            for offset in std::mem::take(&mut self.retired) {
                self.free(offset);
            }
        }
    }

    /// Where the last block that a reader may still view ends.
    pub(super) fn end_of_retired(&self) -> u64 {
        let end = |offset| Some(offset + self.taken.get(offset)?.size());
        self.retired.iter().filter_map(end).max().unwrap_or(0)
    }
}
