//! The ends of scopes and cycles, and what holds for every strategy: replacing the region,
//! forgetting outliers, trimming, and giving memory up before a refusal.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;

use super::allocation::Origin;
use super::cursor::Cursor;
use super::scope_blocks::Entry;
use super::state::State;
use crate::arena::poison;
use crate::backing::Backing;
use crate::metered::mark_dead;
use crate::policy::{DebugMode, Spill};
use crate::strategy::{Size, Tallies};
use crate::{Error, Event, Shortage};

/// Where a scope began.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) scope: u64,
    parent: u64,
    offset: u64,
    dead: usize,
    tallies: Tallies,
}

impl<B: Backing + ?Sized> State<B> {
    #[inline(always)]
    pub(super) fn begin_cycle(&mut self) {
        self.entries = 1;
        self.slots.generation += 1;
    }

    pub(super) fn open(&mut self, cursor: &Cursor) -> Mark {
        self.blocks.last_scope += 1;
        let (scope, offset) = (self.blocks.last_scope, cursor.offset());
        let (dead, tallies) = (self.region.dead.len(), self.demand.open);
        Mark { scope, parent: cursor.innermost.replace(scope), offset, dead, tallies }
    }

    /// Ends a nested scope. What it cannot take back stays until its parent ends.
    pub(super) fn close(&mut self, cursor: &Cursor, mark: Mark, takes_back: bool) {
        // Otherwise a suspended coroutine has a later scope open.
        if cursor.innermost.get() != mark.scope {
            return;
        }
        cursor.innermost.set(mark.parent);
        // A guard that the parent made of one of this scope's handles can outlive this scope.
        let is_guarded = self.slots.has_loans()
            && (self.blocks.ending_with(mark.scope, self.blocks.newest)).any(
                |(.., entry)| matches!(entry, Entry::Handle(slot) if self.slots.is_lent(*slot)),
            );
        if takes_back && !is_guarded && self.strategy.nests() {
            self.rewind(cursor, mark);
            self.take_back_blocks(cursor, mark.scope);
        }
    }

    fn rewind(&mut self, cursor: &Cursor, mark: Mark) {
        self.note_peak(cursor);
        self.demand.open = mark.tallies;
        let (start, used) = (cursor.start.get(), cursor.used.get());
        let back = used.min(self.floor.max(start + mark.offset));
        // Parts of a dissolved region may be someone else's by now.
        if self.region.bytes() > 0 {
            mark_dead::<B::Place>(back + 1, used - back);
        }
        cursor.used.set(back);
        self.region.clip_dead(mark.dead.saturating_sub(1), back + 1);
    }

    /// The handles' bytes can already be given out again, so all of them must end even if the hook
    /// panics on the way.
    fn take_back_blocks(&mut self, cursor: &Cursor, scope: u64) {
        let take_back = |state: &mut Self| {
            let mut next = state.blocks.newest;
            loop {
                let Some((index, older, _)) = state.blocks.ending_with(scope, next).next() else {
                    break;
                };
                let allocation = state.unlist(index);
                state.take_back(cursor, allocation);
                next = older;
            }
        };
        self.or_on_panic(take_back, take_back);
    }

    #[inline(always)]
    pub(super) fn end_cycle(&mut self, cursor: &Cursor) {
        self.entries = 0;
        let start = cursor.start.get();
        let offset = cursor.furthest.get().max(cursor.used.get()) - start;
        if !self.routine.contains(&offset) {
            return self.end_any_cycle(cursor);
        }
        mark_dead::<B::Place>(start + 1, offset);
        cursor.furthest.set(0);
        cursor.used.set(start);
        self.peak_live = self.peak_live.max(self.store.live() - self.region.bytes() + offset);
        self.demand.end_routine_cycle(offset);
    }

    #[inline(never)]
    fn end_any_cycle(&mut self, cursor: &Cursor) {
        (self.floor, self.is_enabled) = (0, true);
        cursor.innermost.set(0);
        self.choose_path(cursor);
        self.slots.end_all_loans();
        self.rewind(cursor, Mark::default());
        let cycle = self.demand.end_cycle(&self.config, self.region.size);
        self.take_back_blocks(cursor, 0);
        let wish = self.strategy.end_cycle(&mut self.store, &self.config, &cycle);
        self.expire_handles(cursor);
        if !self.region.remains.is_empty() {
            let _ = self.dissolve(cursor, false);
            if self.region.remains.is_empty() && self.region.bytes() > 0 {
                // They were those of a ring that was replaced. What will not go stays idle.
                let _ = self.store.shrink_to(0);
            }
        }
        self.resize(cursor, wish);
        if self.outlier.see(self.store.end_cycle()) {
            let _ = self.forget_outlier(self.outlier.largest);
        }
        if wish.is_none() && cursor.limit.get() != 0 && !self.outlier.is_calm(self.store.live()) {
            self.routine = self.strategy.routine(self.demand.max_cycle);
        }
        self.tell(Some(Event::CycleEnded));
    }

    /// Takes the region that the strategy wishes for, or the one that was dissolved. If neither can
    /// be had, the pool goes on serving.
    fn resize(&mut self, cursor: &Cursor, wish: Option<Size>) {
        let old = self.region.size;
        let new = wish.filter(|_| self.config.debug == DebugMode::Off).unwrap_or(old);
        if new.region < old.region {
            self.region.forget_failures();
        }
        if (new != old || self.region.bytes() < old.region)
            && self.region.may_be_taken(self.demand.cycles)
        {
            let replaced = self.replace_region(cursor, &[new, new.without_headroom()]);
            if replaced.is_err() && self.region.bytes() == 0 && new.region > old.region {
                let _ = self.region.take(&mut self.store, cursor, old);
                self.choose_path(cursor);
            } else if new.region < old.region {
                let _ = self.store.shrink_to(0);
            }
        }
    }

    /// Takes the first of the sizes that can be had. After a failure there is no region.
    pub(super) fn replace_region(&mut self, cursor: &Cursor, sizes: &[Size]) -> Result<(), Error> {
        self.dissolve(cursor, true).map_err(|_| self.store.shortage(Shortage::Records, 0))?;
        let mut result = Ok(());
        for &size in sizes {
            result = self.region.take(&mut self.store, cursor, size);
            if result.is_ok() {
                self.choose_path(cursor);
                return result;
            }
        }
        self.region.back_off(self.demand.cycles);
        self.strategy.leave_region(true);
        result
    }

    /// Changes nothing if the heap has no room for its lists, as may well be when memory is short.
    fn dissolve(&mut self, cursor: &Cursor, whole: bool) -> Result<(), TryReserveError> {
        let listed = || {
            self.blocks.ending_with(0, self.blocks.newest).filter_map(|(.., entry)| entry.bytes())
        };
        let in_ring = || {
            listed().chain(self.slots.allocations()).filter(|it| matches!(it.origin, Origin::Ring))
        };
        let most = in_ring().count() + self.region.dead.len() + self.region.remains.len() + 2;
        let (mut live, mut pieces) = (Vec::new(), Vec::new());
        live.try_reserve(most)
            .and(pieces.try_reserve(most))
            .and(self.region.remains.try_reserve(1))?;
        live.extend(in_ring().map(|it| it.address..it.address + it.size));
        self.note_peak(cursor);
        if whole && self.region.bytes() > 0 {
            self.strategy.leave_region(false);
        }
        self.region.dissolve(&mut self.store, cursor, live, pieces, whole);
        self.choose_path(cursor);
        Ok(())
    }

    /// Gives up what is held only for speed, unless more than `room` bytes would be alive even so.
    /// Says whether another try is worth it.
    #[cold]
    pub(super) fn give_up_memory(&mut self, cursor: &Cursor, room: Option<u64>) -> bool {
        let optional = self.region.total_bytes();
        let may_help =
            optional > 0 && room.is_some_and(|room| self.store.live() - optional <= room);
        let had_region = self.region.bytes() > 0;
        if !may_help || self.config.needs_region() || self.dissolve(cursor, true).is_err() {
            return false;
        }
        if had_region {
            self.region.back_off(self.demand.cycles);
            self.strategy.leave_region(true);
        }
        true
    }

    fn forget_outlier(&mut self, kept: u64) -> Result<(), Error> {
        self.strategy.forget_outlier(&mut self.store, self.outlier.largest);
        self.store.forget_peak(self.outlier.largest);
        Ok(self.store.shrink_to(kept)?)
    }

    /// Only between cycles.
    pub(super) fn trim(&mut self, cursor: &Cursor) -> Result<(), Error> {
        let wish = self.strategy.trimmed_size(&self.config, self.region.size);
        if wish.is_some() {
            self.resize(cursor, wish);
        }
        self.mark_eventful();
        self.strategy.rest(&mut self.store);
        if self.outlier.forget_now() {
            self.forget_outlier(0)
        } else {
            Ok(self.store.shrink_to(0)?)
        }
    }

    /// Only between cycles.
    pub(super) fn set_limit(&mut self, cursor: &Cursor, limit: Option<u64>) -> Result<(), Error> {
        if limit.is_some_and(|limit| self.store.occupied_bytes() > limit) {
            self.strategy.rest(&mut self.store);
        }
        let mut result = self.store.set_limit(limit);
        let gave_up =
            matches!(result, Err(Error::LimitTooLow { .. })) && self.give_up_memory(cursor, limit);
        if gave_up {
            result = self.store.set_limit(limit);
        }
        self.region.forget_failures();
        if gave_up && result.is_err() {
            self.resize(cursor, None);
        }
        self.choose_path(cursor);
        result
    }

    pub(super) fn bumps(&self) -> bool {
        self.is_enabled && self.config.debug == DebugMode::Off && self.strategy.bumps()
    }

    /// The last address of the region that a request may end at.
    pub(super) fn last_address(&self, cursor: &Cursor) -> Option<u64> {
        (self.region.addresses().end & !cursor.mask).checked_sub(1)
    }

    /// Lets requests and drops skip this state if it needs to know nothing of them.
    pub(super) fn choose_path(&mut self, cursor: &Cursor) {
        self.mark_eventful();
        let is_unseen = self.bumps() && self.watchers.is_none();
        cursor.limit.set(if is_unseen { self.last_address(cursor).unwrap_or(0) } else { 0 });
        let needs_every_drop =
            self.store.limit.is_some() || self.config.region().spill == Spill::Grow;
        cursor.least_reported.set(if needs_every_drop || poison::IS_ON { 1 } else { 4096 });
    }
}
