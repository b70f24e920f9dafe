//! `realloc` of a large block. As under glibc, it makes no page resident that was not.

use core::ops::Range;

use super::lending::{Chores, Terms};
use super::memory::parts;
use super::survey::is_filled;
use super::table::{Entry, Traits, footprint, pages_of};
use super::{GIANT, HostPool, Refusal};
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
        let (old, Traits { class, is_apart, .. }) = (pages_of(&entry.block), entry.traits);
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
        let terms = self.terms(class, if is_apart { 0 } else { growth }, false);
        let mut entry = self.table.remove(address).ok_or(Refusal::Unable)?;
        let mut moved = address;
        if !self.grow_in_place(&mut entry, bytes) {
            self.table.insert(address, entry);
            // SAFETY: passed on to the caller.
            entry = unsafe { self.move_out(address, bytes, align) }?;
            moved = entry.block.address() + (address - old.start);
        }
        self.observers.trace_free(address);
        self.extend(moved, entry, size, growth, terms, chores);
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
            self.table.placer(entry.traits.is_apart).shrink(&mut entry.block, kept);
            // SAFETY: passed on to the caller.
            unsafe { self.take_over(&tail, &entry.traits) };
            entry.traits.untouched = entry.traits.untouched.min(kept);
        }
        entry.traits.size = size;
        self.observers.trace_free(address);
        self.enter(address, entry, &(tail.start..tail.start));
        Ok(address)
    }

    fn grow_in_place(&mut self, entry: &mut Entry, bytes: u64) -> bool {
        let (before, is_apart) = (entry.block.size(), entry.traits.is_apart);
        let Some(cut) = self.table.placer(is_apart).grow(&mut entry.block, bytes) else {
            return false;
        };
        let is_mapped = self.map(&cut.stretch, is_apart);
        if !is_mapped {
            self.table.placer(is_apart).shrink(&mut entry.block, before);
        }
        is_mapped
    }

    /// Furnishes the last `growth` bytes of a block, and records it.
    fn extend(
        &mut self,
        address: u64,
        mut entry: Entry,
        size: u64,
        growth: u64,
        terms: Terms,
        chores: &mut Chores,
    ) {
        let (end, traits) = (pages_of(&entry.block).end, &mut entry.traits);
        let tail = end - growth..end;
        traits.untouched +=
            if traits.is_apart { growth } else { self.furnish(&tail, address, terms, chores) };
        traits.is_mapped_by_glibc |= size >= GIANT;
        traits.size = size;
        self.enter(address, entry, &tail);
    }

    /// Takes a block out of the table, and returns a mapped one of `bytes` that starts with its bytes.
    ///
    /// # Safety
    /// As for [`Self::resize`].
    unsafe fn move_out(&mut self, address: u64, bytes: u64, align: u64) -> Result<Entry, Refusal> {
        while self.revoke(|loan| loan.block == address) {}
        let Entry { block, mut traits } = self.table.remove(address).ok_or(Refusal::Unable)?;
        let (old, placer) = (pages_of(&block), self.table.placer(traits.is_apart));
        // A smaller block has few whole pages to move, and is better placed by best fit.
        let placed = if len(&old) >= 4 * PAGE && align <= PAGE {
            placer.place_like(&block, bytes, PAGE)
        } else {
            placer.place(bytes, align.max(small_page())).map(|(block, _)| block)
        };
        let successor =
            placed.ok_or(Refusal::Unable).and_then(|it| self.mapped(it, traits.is_apart));
        let Ok(successor) = successor else {
            self.table.insert(address, Entry { block, traits });
            return Err(Refusal::Unable);
        };
        let new = pages_of(&successor);
        let is_altered = self.shared.directory.is_altered(&old);
        // SAFETY: the old block is given up, and nothing has seen the new one.
        unsafe {
            if is_altered || traits.is_mapped_by_glibc || traits.is_apart {
                system::unprotect(&old);
            }
            if traits.is_apart {
                self.move_apart(&old, new.start);
            } else {
                self.move_recycled(&old, &new, &mut traits, is_altered);
            }
        }
        self.table.placer(traits.is_apart).free(block);
        Ok(Entry { block: successor, traits })
    }

    /// # Safety
    /// Both must be mapped and unused by anything else. `old` is unmapped.
    unsafe fn move_apart(&mut self, old: &Range<u64>, to: u64) {
        // SAFETY: passed on to the caller.
        unsafe {
            // Advice can have made it several mappings, and a call for those may move only some.
            if system::is_one_mapping(old) && system::remap(old, to) {
                self.memory.calls += 1;
                return;
            }
            for part in parts(old) {
                let target = to + (part.start - old.start);
                if !(system::is_one_mapping(&part) && system::remap(&part, target)) {
                    copy_nonzero(&part, target);
                    system::unmap(&part);
                }
                self.memory.calls += 1;
            }
        }
    }

    /// Moves whole pages where they line up, and copies the rest.
    ///
    /// # Safety
    /// Both must be mapped and unused by anything else. `old` is given up.
    unsafe fn move_recycled(
        &mut self,
        old: &Range<u64>,
        new: &Range<u64>,
        traits: &mut Traits,
        is_altered: bool,
    ) {
        if !is_filled(traits.untouched, old) {
            traits.untouched = self.untouched_in(old).unwrap_or(traits.untouched);
        }
        if !is_filled(self.loans.trusted_in(old), old) {
            self.loans.audit(&mut self.habits);
        }
        let is_dense = is_filled(traits.untouched + self.loans.trusted_in(old), old);
        // What is copied of an unwritten page is as much waste as the page was.
        self.loans.follow(old, new.start);
        let mut left = Traits { untouched: if is_dense { 0 } else { u64::MAX }, ..*traits };
        left.size = u64::MAX;
        for part in parts(old) {
            let target = part.start - old.start + new.start..part.end - old.start + new.start;
            let lines_up = len(&part) == PAGE && target.start.is_multiple_of(PAGE);
            // SAFETY: passed on to the caller.
            unsafe {
                if lines_up && !is_altered && self.memory.carry(part.start, target.start) {
                    continue;
                }
                if is_dense {
                    self.fetch_pages(&target, new);
                    let missed = len(&target) - self.memory.occupy(&target);
                    self.retention.count_missed(missed);
                    self.note_growth(missed);
                    copy(&part, target.start);
                } else {
                    self.memory.discard(&target);
                    self.memory.occupy(&target);
                    copy_nonzero(&part, target.start);
                }
                self.take_over(&part, &left);
            }
        }
        if !is_dense {
            traits.untouched = len(old);
        } else if len(old) < 4 * PAGE {
            traits.untouched = 0;
        }
        if len(old) < GIANT {
            self.glibc_threshold = self.glibc_threshold.max(traits.size);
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
