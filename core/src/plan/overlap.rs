//! Buffers that may share bytes while both are alive.

use alloc::vec::Vec;

use super::{PlanError, Problem};

/// Leave for two buffers to share bytes, from [`Problem::allow_overlap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overlap {
    /// The index of the buffer that starts lower, such as a kernel's output.
    pub lower: usize,
    /// The index of the other, such as the kernel's input.
    pub upper: usize,
    /// The least that the upper one's offset must exceed the lower one's by.
    pub distance: u64,
}

impl Problem {
    /// The most overlaps that a problem can allow.
    pub const MAX_OVERLAPS: usize = 1 << 16;

    /// Lets two buffers share bytes, if `upper` starts at least `distance` bytes above `lower`.
    /// They may still lie apart, in either order. A second call for the same two replaces the first.
    ///
    /// This describes a kernel that writes its output over the input that it has finished with.
    ///
    /// ```
    /// use tenure_core::plan::{Item, Problem};
    ///
    /// let mut problem = Problem::new();
    /// let input = problem.push(Item::new("input", 0..2, 1000))?;
    /// let output = problem.push(Item::new("output", 1..3, 1000))?;
    /// problem.allow_overlap(output, input, 100)?;
    /// assert_eq!((problem.lower_bound(), problem.check(&[100, 0])?), (1100, 1100));
    /// assert!(problem.check(&[99, 0]).is_err());
    /// # Ok::<(), tenure_core::plan::PlanError>(())
    /// ```
    ///
    /// Along a chain of layers each output sits a little below its input, and the lower bound does
    /// not count that drift, so an optimal plan is often somewhat above it.
    ///
    /// # Errors
    /// [`PlanError::BadOverlap`] if either buffer is missing or has gaps, if `lower` does not come
    /// alive later than `upper` and during its life, or past [`Self::MAX_OVERLAPS`].
    pub fn allow_overlap(
        &mut self,
        lower: usize,
        upper: usize,
        distance: u64,
    ) -> Result<(), PlanError> {
        let refuse = |reason| Err(PlanError::BadOverlap { lower, upper, reason });
        let (Some(new), Some(old)) = (self.items().get(lower), self.items().get(upper)) else {
            return refuse("the problem has no such buffer");
        };
        if !new.gaps.is_empty() || !old.gaps.is_empty() {
            return refuse("one of them has gaps");
        }
        if !(old.lifetime.start + 1..old.lifetime.end).contains(&new.lifetime.start) {
            return refuse(
                "the lower one must come alive after the upper one, and during its life",
            );
        }
        if self.distances.len() >= Self::MAX_OVERLAPS && self.distance(lower, upper).is_none() {
            return refuse("a problem can have at most 65,536 overlaps");
        }
        self.distances.insert((lower, upper), distance);
        Ok(())
    }

    /// The overlaps that are allowed, in the order of their lower buffers.
    pub fn overlaps(&self) -> impl ExactSizeIterator<Item = Overlap> {
        self.distances.iter().map(|(&(lower, upper), &distance)| Overlap { lower, upper, distance })
    }

    pub(super) fn distance(&self, lower: usize, upper: usize) -> Option<u64> {
        self.distances.get(&(lower, upper)).copied()
    }

    /// Adds the changes over time in the bytes that overlaps can save, as changes in the load.
    ///
    /// A shared byte is counted for the uppermost buffer that has it. So each buffer is spared at
    /// most what its upper ones can cover, all of which lies past their least distance.
    pub(super) fn add_savings(&self, changes: &mut Vec<(i64, i64)>) {
        let overlaps: Vec<_> = self.overlaps().collect();
        for group in overlaps.chunk_by(|a, b| a.lower == b.lower) {
            let lower = &self.items()[group[0].lower];
            let open = |overlap: &Overlap| lower.size.saturating_sub(overlap.distance);
            let most = group.iter().map(open).max().unwrap_or(0);
            let covers = group.iter().map(|overlap| {
                let upper = &self.items()[overlap.upper];
                (upper.lifetime.end.min(lower.lifetime.end), open(overlap).min(upper.size))
            });
            let mut covers: Vec<_> = covers.collect();
            covers.sort_unstable();
            let mut saved = 0;
            for (end, bytes) in covers.into_iter().rev() {
                let more = bytes.min(most - saved);
                saved += more;
                changes.push((end, more.cast_signed()));
            }
            changes.push((lower.lifetime.start, -saved.cast_signed()));
        }
    }
}
