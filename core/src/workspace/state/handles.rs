//! Making handles, and ending them when their bytes are wanted again.

use super::State;
use crate::backing::Backing;
use crate::policy::{Route, Term};
use crate::workspace::front::Front;
use crate::workspace::grant::{Grant, Origin};
use crate::workspace::ledger::Entry;
use crate::workspace::slots::Key;
use crate::{Error, Event, Shortage};

impl<B: Backing> State<B> {
    pub(super) fn serve_handle(
        &mut self,
        front: &Front,
        size: u64,
        align: u64,
        is_kept: bool,
    ) -> Result<(Key, u64), Error> {
        self.slots.identify()?;
        if self.slots.prepare().and(self.ledger.prepare()).is_err() {
            return Err(self.run_short(front, size, Shortage::Records));
        }
        let (grant, route) = if is_kept {
            let block = self.pool_block(front, size, align.max(self.policy.config.alignment))?;
            (Grant { address: block.address(), size, origin: Origin::Pool(block) }, None)
        } else {
            self.grant(front, size, align)?
        };
        let address = grant.address;
        let key = self.slots.add(grant, is_kept);
        match route {
            _ if is_kept => {}
            Some(Route::Ring(place)) => self.slots.in_ring.push_back((place.position, key.slot)),
            Some(Route::Pool(Some(term))) => {
                self.slots.on_terms[usize::from(term == Term::FirstLap)]
                    .push_back((term, key.slot));
            }
            _ => drop(self.ledger.add(Entry::Handle(key.slot), self.depth)),
        }
        let forget = |state: &mut Self| {
            if is_kept {
                state.retire(front, key.slot);
            }
        };
        self.or_on_panic(|state| state.tell(Some(Event::Allocated { address, size })), forget);
        Ok((key, address))
    }

    /// The address and size of a handle's data.
    #[inline]
    pub(in crate::workspace) fn locate(&self, key: Key) -> Result<(u64, u64), Error> {
        let (_, grant) = self.slots.find(key, &self.policy.config.name, self.is_open)?;
        Ok((grant.address, grant.size))
    }

    pub(super) fn release_kept(&mut self, front: &Front, key: Key) -> Result<(), Error> {
        // Any other handle ends with its scope or its turn in the ring.
        if self.slots.find(key, &self.policy.config.name, self.is_open)?.0.is_kept {
            if self.slots.is_lent(key.slot) {
                return Err(self.busy("a guard holds the handle's data"));
            }
            self.retire(front, key.slot);
        }
        Ok(())
    }

    pub(in crate::workspace) fn busy(&self, cause: &'static str) -> Error {
        Error::Busy { owner: self.policy.config.name, cause }
    }

    fn retire(&mut self, front: &Front, slot: u32) {
        let grant = self.slots.retire(slot);
        self.take_back(front, grant);
    }

    pub(super) fn can_evict(&self, before: u128) -> bool {
        let mut doomed = self.slots.in_ring.iter().take_while(|(position, _)| *position < before);
        doomed.all(|&(_, slot)| !self.slots.is_lent(slot))
    }

    /// Ends the handles that start before a position of the ring.
    pub(super) fn evict(&mut self, front: &Front, before: u128) {
        while let Some((_, slot)) =
            self.slots.in_ring.pop_front_if(|(position, _)| *position < before)
        {
            self.retire(front, slot);
        }
    }

    pub(super) fn end_terms(&mut self, front: &Front) {
        for queue in 0..self.slots.on_terms.len() {
            while let Some((_, slot)) =
                self.slots.on_terms[queue].pop_front_if(|(term, _)| self.policy.is_over(*term))
            {
                self.retire(front, slot);
            }
        }
    }
}
