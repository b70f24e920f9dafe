//! Turns lifetimes into buffers, of which some serve several tensors or overlap.

use tenure_core::plan::{PlanError, Problem};

use super::{Lifetimes, Offer, Reuse, Tensor};
use crate::Alias;

pub(crate) struct Buffers {
    pub(crate) problem: Problem,
    pub(crate) aliases: Vec<Alias>,
    /// The problem's item for each tensor.
    #[cfg_attr(not(feature = "tflite"), expect(dead_code))]
    pub(crate) rows: Vec<usize>,
}

/// An operator, as far as overlaps go.
#[cfg(feature = "tflite")]
pub(crate) struct Step {
    pub(crate) output: usize,
    /// Each with the least that it must start above the output, if the two may overlap at all.
    pub(crate) inputs: Vec<(usize, Option<u64>)>,
}

impl Tensor {
    /// Whether the operator at `step` is the last to need it.
    fn is_spent(&self, step: i64) -> bool {
        self.item.lifetime.end == step + 1 && !self.is_result
    }
}

impl Lifetimes {
    /// For each tensor, the one whose buffer it uses, and that buffer if it is its own.
    fn merged(&self, taken: &[Reuse]) -> (Vec<usize>, Vec<Tensor>) {
        let mut owners: Vec<_> = (0..self.tensors.len()).collect();
        let mut buffers = self.tensors.clone();
        for &Offer { reuse, input, output } in
            self.offers.iter().filter(|it| taken.contains(&it.reuse))
        {
            let (from, to) = (&self.tensors[input], &self.tensors[output]);
            let buffer = &mut buffers[owners[input]];
            let step = to.item.lifetime.start;
            let fits = from.bytes == to.bytes && from.elements == to.elements;
            let is_plain = from.writes <= 1 && to.writes == 1 && from.item.lifetime.start < step;
            if owners[output] == output
                && fits
                && is_plain
                && (reuse == Reuse::View || buffer.is_spent(step))
            {
                owners[output] = owners[input];
                buffer.item.lifetime.end = buffer.item.lifetime.end.max(to.item.lifetime.end);
                buffer.item.accesses = buffer.item.accesses.saturating_add(to.item.accesses);
                buffer.is_result |= to.is_result;
            }
        }
        (owners, buffers)
    }

    /// The buffers that are left once the offers of these kinds are taken.
    pub(crate) fn buffers(&self, taken: &[Reuse]) -> Result<Buffers, PlanError> {
        let (owners, buffers) = self.merged(taken);
        let (mut problem, mut rows) = (Problem::new(), vec![0; owners.len()]);
        for (index, buffer) in buffers.into_iter().enumerate() {
            if owners[index] == index {
                rows[index] = problem.push(buffer.item)?;
            }
        }
        let mut aliases = Vec::new();
        for (index, &owner) in owners.iter().enumerate().filter(|&(index, &owner)| index != owner) {
            rows[index] = rows[owner];
            aliases
                .push(Alias { name: self.tensors[index].item.name.clone(), buffer: rows[owner] });
        }
        Ok(Buffers { problem, aliases, rows })
    }

    /// Views share their input's buffer, and each step's output may overlap the inputs that die there.
    #[cfg(feature = "tflite")]
    pub(crate) fn overlapped(
        &self,
        steps: impl Iterator<Item = Step>,
    ) -> Result<Buffers, PlanError> {
        let (owners, merged) = self.merged(&[Reuse::View]);
        let mut buffers = self.buffers(&[Reuse::View])?;
        for Step { output, mut inputs } in steps {
            let step = merged[output].item.lifetime.start;
            if owners[output] != output || merged[output].writes != 1 {
                continue;
            }
            // One buffer may be several inputs, and must then suit them all.
            inputs.sort_by_key(|&(input, _)| owners[input]);
            for uses in inputs.chunk_by(|a, b| owners[a.0] == owners[b.0]) {
                let input = &merged[owners[uses[0].0]];
                let distance =
                    uses.iter().try_fold(0, |most, &(_, distance)| Some(distance?.max(most)));
                if let Some(distance) = distance
                    && distance < merged[output].item.size
                    && input.is_spent(step)
                    && input.writes == 1
                    && input.item.lifetime.start < step
                {
                    buffers.problem.allow_overlap(
                        buffers.rows[output],
                        buffers.rows[uses[0].0],
                        distance,
                    )?;
                }
            }
        }
        Ok(buffers)
    }
}
