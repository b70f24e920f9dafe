//! Decides whether a plan goes into a model. It does only if it is sure to help.

use tenure_core::plan::{Plan, Problem};

use super::{Kernels, Runtime, kernels};
use crate::ModelError;
use crate::tflite::Model;
use crate::tflite::file::metadata::{self, Offsets};
use crate::tflite::file::write;
use crate::tflite::graph::Storage;

/// A model to flash, and why it has the new plan or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// The `.tflite` file.
    pub file: Vec<u8>,
    /// Whether the new plan is in it.
    pub has_plan: bool,
    /// If it is not, why.
    pub reason: Option<String>,
    /// The height of the interpreter's own plan for the same tensors.
    pub greedy_height: u64,
    /// The height of the plan that the model carried already, if it still does.
    pub kept_height: Option<u64>,
}

impl Model<'_> {
    /// The model with `plan`, if that lowers its arena on `runtime` and nothing about it is in
    /// [doubt](Self::doubt). Otherwise the model keeps the plan that it has, or loses it if it does
    /// better without, or if it was made for kernels that `runtime` rules out.
    ///
    /// # Errors
    /// [`ModelError::Plan`] if `plan` is not valid for the [problem](Self::problem) of `runtime`.
    /// [`ModelError::TooLarge`] with over 50,000 tensors to place, and [`ModelError::CannotEmbed`]
    /// if the file has to change and cannot.
    pub fn embed(&self, runtime: Runtime, plan: &Plan) -> Result<Embedding, ModelError> {
        let buffers = self.buffers(runtime)?;
        let height = buffers.problem.check(plan.offsets())?;
        let offsets = self.offsets(|planned| plan.offsets()[buffers.rows[planned]]);
        let heads = |plan: Option<&Offsets>| {
            let builds = runtime.planned_for().iter();
            builds
                .map(|&build| Ok(self.head(plan, Some(build))?.bytes))
                .collect::<Result<Vec<_>, ModelError>>()
        };
        let beats = |new: &[u64], old: &[u64]| {
            new[0] < old[0] && new.iter().zip(old).all(|(new, old)| new <= old)
        };

        let is_for_others =
            self.kernels() == Some(Kernels::Reference) && runtime.kernels == Some(Kernels::CmsisNn);
        let must_change = is_for_others || self.metadata.has_broken_plan;
        let carried = if must_change { None } else { self.metadata.plan.as_ref() };
        let (ours, own) = (heads(Some(&offsets))?, heads(None)?);
        let old = if carried.is_some() { heads(carried)? } else { own.clone() };
        let obstacle = self.obstacle(runtime, carried, height);
        let has_plan = obstacle.is_none() && beats(&ours, &own) && beats(&ours, &old);
        let changes = has_plan || must_change || obstacle.is_none() && beats(&own, &old);
        let kept = if changes { None } else { carried };

        let reason = match obstacle {
            _ if has_plan => None,
            Some(obstacle) => Some(obstacle),
            None if self.kernels().is_none() && kept.is_some_and(|plan| !self.keeps_apart(plan)) => Some(
                "the plan that the model carries is as low, but overlaps tensors for kernels that it does not name".to_owned(),
            ),
            None if kept.is_some() => Some("the plan that the model carries is as good".to_owned()),
            None if ours[0] < own[0] => Some(
                "with some kernels' scratch buffers the plan would cost more than it saves"
                    .to_owned(),
            ),
            None => {
                Some(format!("TFLite Micro's own is as good, at {} bytes with scratch", own[0]))
            }
        };
        let entries =
            if has_plan { metadata::entries(&offsets, runtime.kernels) } else { Vec::new() };
        Ok(Embedding {
            file: if changes {
                write::file(self, &self.graph, &entries)?
            } else {
                self.root.file().to_vec()
            },
            has_plan,
            reason,
            greedy_height: self.head(None, None)?.bytes,
            kept_height: if kept.is_some() { Some(self.head(kept, None)?.bytes) } else { None },
        })
    }

    fn offsets(&self, offset: impl Fn(usize) -> u64) -> Offsets {
        let mut offsets: Offsets = self.schedule.planned.iter().map(|it| it.map(&offset)).collect();
        // For a variable of any subgraph, the interpreter looks at the offset of the same index in
        // the first one, and gives the variable memory only if that is -1.
        for subgraph in &self.graph.subgraphs {
            for (index, tensor) in self.graph.tensors[subgraph.tensors.clone()].iter().enumerate() {
                if tensor.storage == Storage::Variable {
                    offsets[index] = None;
                }
            }
        }
        offsets
    }

    fn keeps_apart(&self, plan: &Offsets) -> bool {
        let check = || {
            let (separate, mut placed, mut offsets) =
                (self.lifetimes().separate()?, Problem::new(), Vec::new());
            for (planned, offset) in self.schedule.planned.iter().zip(plan) {
                if let (&Some(planned), &Some(offset)) = (planned, offset) {
                    let mut item = separate.items()[planned].clone();
                    item.alignment = 1;
                    placed.push(item)?;
                    offsets.push(offset);
                }
            }
            placed.check(&offsets)
        };
        check().is_ok()
    }

    /// Why no plan can go in, however good.
    pub(crate) fn obstacle(
        &self,
        runtime: Runtime,
        carried: Option<&Offsets>,
        height: u64,
    ) -> Option<String> {
        let mut placed = carried.into_iter().flatten().zip(&self.graph.tensors);
        let is_faulty =
            |call| runtime.sized_for().iter().any(|&build| kernels::reads_past_input(call, build));
        Some(if let Some(doubt) = &self.doubt {
            doubt.clone()
        } else if let Some(operator) = self.graph.calls().position(is_faulty) {
            let label = self.graph.label(operator);
            format!(
                "CMSIS-NN reads past the input of {label}, and so is wrong with any plan or none"
            )
        } else if placed
            .any(|(offset, tensor)| offset.is_some() && tensor.storage == Storage::Variable)
        {
            "the plan that the model carries places its variables too".to_owned()
        } else if height > i32::MAX as u64 {
            "its offsets do not fit in 31 bits".to_owned()
        } else {
            write::check(self).err()?.to_owned()
        })
    }
}
