//! `realloc` of a large block. As under glibc, it makes no page resident that was not.

use core::ops::Range;

use tenure_core::Block;

use super::homes::Home;
use super::lending::Chores;
use super::memory::parts;
use super::survey::is_filled;
use super::table::{Entry, Traits, footprint, pages_of};
use super::{HostPool, Refusal};
use crate::os::memory::{self as system, len};
use crate::os::{PAGE, pointer, small_page};

impl HostPool<'_> {
    /// Changes the size of a block, but for the chores, and returns where it is then.
    ///
    /// # Safety
    /// Nothing may use the block during the call, nor its old address after a success.
    pub(crate) unsafe fn resize(
        &mut self,
        address: u64,
        size: u64,
        align: u64,
        chores: &mut Chores,
    ) -> Result<u64, Refusal> {
        let entry = self.table.get(address).ok_or(Refusal::Unable)?;
        let (old, Traits { class, home, .. }) = (pages_of(&entry.block), entry.traits);
        let bytes = footprint(address - old.start, size).ok_or(Refusal::Unable)?;
        let growth = bytes.saturating_sub(len(&old));
        if growth == 0 {
            // SAFETY: passed on to the caller.
            return unsafe { self.shrink(address, size, old.start + bytes..old.end) };
        }
        self.admit(size, growth)?;
        if self.is_confined {
            return Err(Refusal::Unable);
        }
        let terms = self.terms(class, home, growth, false);
        let (mut entry, left) = match self.grow_in_place(address, bytes) {
            Some(entry) => (entry, None),
            // SAFETY: passed on to the caller.
            None => unsafe { self.move_out(address, bytes, align) }?,
        };
        let (pages, traits) = (pages_of(&entry.block), &mut entry.traits);
        let (moved, tail) = (pages.start + (address - old.start), pages.end - growth..pages.end);
        self.provide(&tail, moved, traits, terms, chores);
        // Only now, since this can unmap a page that the two share while the new one has none of it.
        if let Some(left) = left {
            // SAFETY: passed on to the caller.
            unsafe { self.leave(left) };
        }
        traits.is_mapped_by_glibc |= self.glibc.would_map(size);
        traits.size = size;
        self.observers.trace_free(address);
        self.enter(moved, entry, &tail);
        Ok(moved)
    }

    /// # Safety
    /// Nothing may use the pages of `tail` afterwards.
    unsafe fn shrink(&mut self, address: u64, size: u64, tail: Range<u64>) -> Result<u64, Refusal> {
        self.table.reserve().then_some(()).ok_or(Refusal::Unable)?;
        self.expect_request(size);
        let gives_up = !tail.is_empty() && !self.is_confined;
        if gives_up {
            self.before_free();
            while self.revoke(|loan| loan.block == address && loan.pages.end > tail.start) {}
            self.loans.end_trust(&tail);
        }
        let mut entry = self.table.remove(address).ok_or(Refusal::Unable)?;
        if gives_up {
            let kept = tail.start - entry.block.address();
            self.table.placer(entry.traits.home).shrink(&mut entry.block, kept);
            // SAFETY: passed on to the caller.
            unsafe { self.take_over(&tail, &entry.traits) };
            entry.traits.untouched = entry.traits.untouched.min(kept);
        }
        entry.traits.size = size;
        self.observers.trace_free(address);
        self.enter(address, entry, &(tail.start..tail.start));
        Ok(address)
    }

    /// Takes a block out of the table if it can have `bytes` of mapped pages where it is.
    fn grow_in_place(&mut self, address: u64, bytes: u64) -> Option<Entry> {
        let mut entry = self.table.remove(address)?;
        let (before, home) = (entry.block.size(), entry.traits.home);
        if let Some(cut) = self.table.placer(home).grow(&mut entry.block, bytes) {
            if self.map(&cut.stretch, home) {
                return Some(entry);
            }
            self.table.placer(home).shrink(&mut entry.block, before);
        }
        self.table.insert(address, entry);
        None
    }

    fn place_successor(&mut self, old: &Entry, bytes: u64, align: u64) -> Result<Block, Refusal> {
        let placer = self.table.placer(old.traits.home);
        // A smaller block has few whole pages to move, and is better placed by best fit.
        let placed = if old.block.size() >= 4 * PAGE && align <= PAGE {
            placer.place_like(&old.block, bytes, PAGE)
        } else {
            placer.place(bytes, align.max(small_page())).map(|(block, _)| block)
        };
        self.mapped(placed, old.traits.home)
    }

    /// Takes a block out of the table. Returns a mapped one of `bytes` that starts with its bytes, and
    /// what is left of the old one for [`Self::leave`].
    ///
    /// # Safety
    /// As for [`Self::resize`].
    unsafe fn move_out(
        &mut self,
        address: u64,
        bytes: u64,
        align: u64,
    ) -> Result<(Entry, Option<Entry>), Refusal> {
        while self.revoke(|loan| loan.block == address) {}
        let mut old = self.table.remove(address).ok_or(Refusal::Unable)?;
        let Ok(block) = self.place_successor(&old, bytes, align) else {
            self.table.insert(address, old);
            return Err(Refusal::Unable);
        };
        let (from, to) = (pages_of(&old.block), pages_of(&block));
        let is_altered = self.shared.directory.is_altered(&from);
        // SAFETY: the old block is given up, and nothing has seen the new one.
        unsafe {
            if is_altered || old.traits.is_mapped_by_glibc || old.traits.home == Home::Apart {
                system::unprotect(&from);
            }
            if old.traits.home == Home::Apart {
                self.move_apart(&from, to.start);
            } else {
                let is_dense = self.is_dense(&from, old.traits.untouched);
                self.move_shared(&from, &to, is_dense, !is_altered);
                old.traits.untouched = if is_dense { 0 } else { len(&from) };
            }
        }
        Ok((Entry { block, traits: old.traits }, Some(old)))
    }

    /// Gives up the pages of a block that did not move with it.
    ///
    /// # Safety
    /// Nothing may use them afterwards.
    unsafe fn leave(&mut self, Entry { block, traits }: Entry) {
        for part in parts(&pages_of(&block)) {
            if traits.home != Home::Apart && self.memory_at(part.start).is_mapped(part.start) {
                // SAFETY: passed on to the caller.
                unsafe { self.take_over(&part, &traits) };
            }
        }
        self.unplace(block, traits.home);
    }

    /// # Safety
    /// Both must be mapped and unused by anything else. `old` is unmapped.
    unsafe fn move_apart(&mut self, old: &Range<u64>, to: u64) {
        // Advice can have made it several mappings, and a call for those may move only some.
        // SAFETY: passed on to the caller.
        let moves = |from: &Range<u64>, to| {
            system::is_one_mapping(from) && unsafe { system::remap(from, to) }
        };
        self.memory.calls += 1;
        if moves(old, to) {
            return;
        }
        for part in parts(old) {
            let target = to + (part.start - old.start);
            self.memory.calls += 1;
            if !moves(&part, target) {
                // SAFETY: passed on to the caller.
                unsafe {
                    copy_nonzero(&part, target);
                    system::unmap(&part);
                }
            }
        }
    }

    /// Whether nearly all of a block has been written.
    fn is_dense(&mut self, pages: &Range<u64>, mut untouched: u64) -> bool {
        if !is_filled(untouched, pages) {
            untouched = self.untouched_in(pages).unwrap_or(untouched);
        }
        if !is_filled(self.loans.trusted_in(pages), pages) {
            self.loans.audit(&mut self.habits);
        }
        is_filled(untouched + self.loans.trusted_in(pages), pages)
    }

    /// Moves whole pages where they line up, and copies the rest.
    ///
    /// # Safety
    /// Both must be mapped and unused by anything else. `old` is given up.
    unsafe fn move_shared(
        &mut self,
        old: &Range<u64>,
        new: &Range<u64>,
        is_dense: bool,
        may_carry: bool,
    ) {
        // What is copied of an unwritten page is as much waste as the page was.
        self.loans.follow(old, new.start);
        for part in parts(old) {
            let target = part.start - old.start + new.start..part.end - old.start + new.start;
            let lines_up = len(&part) == PAGE && target.start.is_multiple_of(PAGE);
            // SAFETY: passed on to the caller.
            unsafe {
                if lines_up
                    && may_carry
                    && self.memory_at(part.start).carry(part.start, target.start)
                {
                    continue;
                }
                if is_dense {
                    if target.start < self.plain.start {
                        self.fetch_pages(&target, new);
                    }
                    let missed = len(&target) - self.memory_at(target.start).occupy(&target);
                    self.retention.count_missed(missed);
                    self.note_growth(missed);
                    copy(&part, target.start);
                } else {
                    self.memory_at(target.start).discard(&target);
                    self.memory_at(target.start).occupy(&target);
                    copy_nonzero(&part, target.start);
                }
            }
        }
    }
}

unsafe fn copy(from: &Range<u64>, to: u64) {
    // SAFETY: passed on to the caller.
    unsafe { pointer::<u8>(to).copy_from_nonoverlapping(pointer(from.start), len(from) as usize) };
}

/// Copies to pages that read as zeros, and leaves those untouched that would get only zeros.
unsafe fn copy_nonzero(from: &Range<u64>, to: u64) {
    static ZEROS: [u8; 4096] = [0; 4096];
    for start in from.clone().step_by(ZEROS.len()) {
        // SAFETY: both have that many bytes. C compares them, since some may be padding.
        unsafe {
            let size = core::hint::black_box(ZEROS.len());
            if libc::memcmp(pointer(start), ZEROS.as_ptr().cast(), size) != 0 {
                copy(&(start..start + size as u64), to + (start - from.start));
            }
        }
    }
}
