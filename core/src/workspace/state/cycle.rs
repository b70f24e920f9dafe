//! The ends of scopes and cycles, and changes to the front.

use super::{Mark, Source, State};
use crate::backing::Backing;
use crate::policy::{Resize, Size};
use crate::store::mark_dead;
use crate::workspace::front::Front;
use crate::{Error, Event};

/// With the front on such a boundary, a request's padding does not depend on where the front lies.
const FRONT_ALIGNMENT: u64 = 4096;

impl<B: Backing> State<B> {
    #[inline(always)]
    pub(in crate::workspace) fn begin_cycle(&mut self) {
        self.is_open = true;
        self.slots.generation += 1;
    }

    /// Takes back what the scopes from the mark's depth on gave out.
    #[inline(always)]
    pub(super) fn rewind(&mut self, front: &Front, mark: Mark) {
        self.note_peak(front);
        self.policy.note_demand(front.offset());
        self.policy.tallies = mark.tallies;
        mark_dead::<B::Place>(front.start() + mark.offset, front.offset() - mark.offset);
        front.rewind(mark.offset);
        if self.ledger.newest_from(mark.depth).is_some() {
            self.settle_from(front, mark.depth);
        }
    }

    /// The handles' bytes can already be given out again, so all of them must end even if the hook
    /// panics on the way.
    #[inline(never)]
    fn settle_from(&mut self, front: &Front, depth: usize) {
        struct Rest<'a, B: Backing>(&'a mut State<B>, &'a Front, usize);

        impl<B: Backing> Rest<'_, B> {
            fn settle(&mut self) {
                while let Some(ticket) = self.0.ledger.newest_from(self.2) {
                    self.0.settle_ticket(self.1, ticket);
                }
            }
        }

        impl<B: Backing> Drop for Rest<'_, B> {
            fn drop(&mut self) {
                let hook = self.0.hook.take();
                self.settle();
                self.0.hook = hook;
            }
        }

        Rest(self, front, depth).settle();
    }

    #[inline(always)]
    pub(in crate::workspace) fn end_cycle(&mut self, front: &Front) {
        self.is_open = false;
        self.slots.end_all_loans();
        self.rewind(front, Mark::default());
        let resize = self.policy.end_cycle();
        if resize.is_some() || !self.policy.bumps() || self.hook.is_some() {
            self.between_cycles(front, resize);
        }
    }

    #[inline(never)]
    fn between_cycles(&mut self, front: &Front, resize: Option<Resize>) {
        self.set_enabled(front, true);
        self.end_terms(front);
        if let Some(Resize { sizes, gives_back_idle }) = resize {
            // The front is only for speed. If it cannot be had, the pool goes on serving.
            let old = self.policy.size();
            if sizes.is_some_and(|sizes| {
                !sizes.into_iter().any(|size| self.replace_front(front, size).is_ok())
            }) {
                self.policy.front_refused();
                let _ = self.replace_front(front, old);
            }
            if gives_back_idle {
                // What will not go stays idle and counted.
                let _ = self.store.shrink_to(0);
            }
        }
        self.tell(Some(Event::CycleEnded));
    }

    /// Only between cycles. After a failure there is no front.
    pub(in crate::workspace) fn replace_front(
        &mut self,
        front: &Front,
        size: Size,
    ) -> Result<(), Error> {
        self.evict(front, u128::MAX);
        self.note_peak(front);
        if let Some(old) = self.front_block.take() {
            self.store.free(old);
        }
        // If the new front lies elsewhere, the old one's pages must not stay held for nothing.
        let taken =
            (size.front > 0).then(|| self.store.allocate_from_idle(size.front, FRONT_ALIGNMENT));
        let result = taken.transpose().map(|block| self.front_block = block);
        self.adopt_front(front, if result.is_ok() { size } else { Size::default() }, 0);
        mark_dead::<B::Place>(front.start(), front.size());
        result
    }

    fn adopt_front(&mut self, front: &Front, size: Size, offset: u64) {
        front.replace(self.front_block.as_ref());
        front.rewind(offset);
        self.policy.front_replaced(size);
        self.choose_path(front);
    }

    /// The unused part of a learned front is only a cache, so it goes before a request is refused.
    pub(in crate::workspace) fn give_up_front(&mut self, front: &Front) -> bool {
        let is_optional = self.policy.front_is_optional();
        let Some(mut block) = self.front_block.take_if(|_| is_optional) else { return false };
        let offset = front.offset();
        let gained = offset == 0 || self.store.truncate(&mut block, offset);
        let size = Size { front: if gained { offset } else { block.size() }, ..self.policy.size() };
        match offset {
            0 => self.store.free(block),
            _ => self.front_block = Some(block),
        }
        self.adopt_front(front, size, offset);
        self.policy.front_refused();
        gained
    }
}
