//! What a workspace has learned about its cycle.

mod saved;
mod schedule;

use alloc::vec::Vec;
use core::ops::Range;

pub use saved::SavedPlanError;
pub(crate) use schedule::{Call, Schedule};

use super::PlanError;

/// The order of a cycle's requests and frees, with a place for each block. It holds no addresses,
/// so it suits any workspace that does the same work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LearnedPlan {
    schedule: Schedule,
    /// One for each free of the schedule.
    offsets: Vec<u64>,
    /// Each block has a whole number of these to itself.
    grain: u64,
    height: u64,
    lower_bound: u64,
    bands: (Vec<Range<u64>>, u64),
}

impl LearnedPlan {
    /// The only way to make one, so every learned plan has passed the checker. Each free must name
    /// an earlier request that is marked as freed, and each such request must have one free.
    pub(crate) fn new(
        schedule: Schedule,
        offsets: Vec<u64>,
        grain: u64,
    ) -> Result<Self, PlanError> {
        let problem = schedule.problem(grain)?;
        let (height, lower_bound) = (problem.check(&offsets)?, problem.lower_bound());
        let plan = Self { schedule, offsets, grain, height, lower_bound, bands: (Vec::new(), 1) };
        Ok(Self { bands: plan.find_bands(), ..plan })
    }

    /// The blocks that it places.
    pub fn blocks(&self) -> usize {
        self.offsets.len()
    }

    /// The bytes that it needs.
    pub fn height(&self) -> u64 {
        self.height
    }

    /// The most bytes that its blocks take at once, after rounding.
    pub(crate) fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    pub(crate) fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    pub(crate) fn grain(&self) -> u64 {
        self.grain
    }

    /// Ranges of offsets, in order, that no block crosses and that can so lie anywhere. Each
    /// starts at a multiple of the largest alignment, which is returned too.
    pub(crate) fn bands(&self) -> (&[Range<u64>], u64) {
        (&self.bands.0, self.bands.1)
    }

    fn find_bands(&self) -> (Vec<Range<u64>>, u64) {
        let (mut places, mut alignment) = (Vec::new(), 1);
        for (request, _, offset) in self.places() {
            if let Call::Request { size, align, .. } = self.schedule.0[request] {
                places.push((offset, offset + size.max(1).next_multiple_of(self.grain)));
                alignment = alignment.max(align);
            }
        }
        places.sort_unstable();
        let mut bands: Vec<Range<u64>> = Vec::new();
        for (start, end) in places {
            let start = start - start % alignment;
            match bands.last_mut().filter(|band| band.end > start) {
                Some(band) => band.end = band.end.max(end),
                None => bands.push(start..end),
            }
        }
        (bands, alignment)
    }

    /// For each block: the call of its request, that of its free, and its offset.
    pub(crate) fn places(&self) -> impl Iterator<Item = (usize, usize, u64)> {
        let frees = self.schedule.0.iter().enumerate().filter_map(|(free, call)| match *call {
            Call::Free(request) => Some((request, free)),
            _ => None,
        });
        frees.zip(&self.offsets).map(|((request, free), &offset)| (request, free, offset))
    }
}
