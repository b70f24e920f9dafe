//! `realloc` within the pool.

use tenure_core::Block;

use super::density::Fresh;
use super::memory::{GRAIN, PAGE, whole_pages};
use super::{HostPool, Refusal, bytes_of};
use crate::os;
use crate::trace::Row;

impl HostPool {
    /// Changes the size of a block, where it is or by moving its pages. `Unable` leaves it to the
    /// caller to copy it.
    ///
    /// # Safety
    /// Nothing may use the block during the call, nor its old address after a success.
    ///
    /// # Errors
    /// As for [`Self::allocate`]. The block is then as it was.
    pub unsafe fn resize(&mut self, address: u64, size: u64, align: u64) -> Result<u64, Refusal> {
        // A block that shrinks has to stay, whatever its size.
        self.admit(if Some(size) > self.size_of(address) { size } else { 0 })?;
        self.open_trace();
        let mut entry = self.blocks.remove(&address).ok_or(Refusal::Unable)?;
        let old = bytes_of(&entry.block);
        // SAFETY: the caller gives the old block up.
        unsafe { os::restore_access(&old) };
        if let Some(growth) = size.checked_sub(entry.block.size()) {
            let (_, cap) = self.prepare(growth, false);
            if self.heap.grow(&mut entry.block, size, cap) {
                self.heap.backing().give_out(old.end..address + size, drop);
            } else {
                match self.find_successor(&entry.block, size, align) {
                    // SAFETY: passed on to the caller.
                    Ok(successor) => unsafe { self.succeed(&mut entry.block, successor) },
                    Err(refusal) => {
                        self.blocks.insert(address, entry);
                        return Err(refusal);
                    }
                }
            }
        } else {
            self.heap.shrink(&mut entry.block, size);
            self.retain(address + size..old.end, 0..0);
        }
        self.trace(Row::Free { id: entry.id });
        let start = entry.block.address();
        self.enter(entry.block, entry.is_zeroed);
        Ok(start)
    }

    fn find_successor(&mut self, block: &Block, size: u64, align: u64) -> Result<Block, Refusal> {
        let movable = whole_pages(&bytes_of(block));
        // Below this, most of the block would be copied anyway, and is better placed by best fit.
        if block.size() < 4 * PAGE || align > PAGE {
            self.settle();
            return Err(Refusal::Unable);
        }
        let credit = movable.end - movable.start;
        let idle = self.heap.idle();
        let _ = self.heap.keep_idle(idle.saturating_sub(size - block.size()));
        let memory = self.heap.backing();
        memory.settle();
        // Most of its pages are about to be replaced, so they must not use up the credit.
        if memory.fresh == Fresh::Recycled {
            memory.fresh = Fresh::Unknown;
        }
        let successor = self.heap.allocate_successor(block, size, credit, u64::MAX);
        let successor = successor.map_err(|error| self.refuse(&error))?;
        let missed = &mut self.heap.backing().missed;
        *missed = missed.saturating_sub(credit);
        if align > GRAIN && !successor.address().is_multiple_of(align) {
            let _ = self.heap.free_and_release(successor);
            self.settle();
            return Err(Refusal::Unable);
        }
        Ok(successor)
    }

    /// # Safety
    /// Nothing may use the old block, now or later.
    unsafe fn succeed(&mut self, block: &mut Block, successor: Block) {
        let memory = self.heap.backing();
        memory.give_out(bytes_of(&successor), drop);
        // SAFETY: both blocks are live, and the old one's pages are released next.
        unsafe { memory.transfer(bytes_of(block), successor.address()) };
        let _ = self.heap.free_and_release(core::mem::replace(block, successor));
    }
}
