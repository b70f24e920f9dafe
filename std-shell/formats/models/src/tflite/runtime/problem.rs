//! What is to be placed for a given runtime.

use tenure_core::plan::{Item, Problem};

use super::{Runtime, kernels};
use crate::model::{Buffers, Step};
use crate::tflite::{ALIGNMENT, Model, padded};
use crate::{Alias, ModelError};

impl Model<'_> {
    /// The buffers to place for `runtime`, and the tensors that are only other names for them.
    ///
    /// If it names no kernels, these are the [separate](crate::Lifetimes::separate) tensors.
    /// If it does, a reshape shares its input's buffer, an output may overlap an input that dies at
    /// its operator, and there is a buffer for each operator's scratch. A model that has a
    /// [doubt](Self::doubt) gets none of that.
    ///
    /// # Errors
    /// [`ModelError::Plan`] if the model is past the planner's limits.
    pub fn problem(&self, runtime: Runtime) -> Result<(Problem, Vec<Alias>), ModelError> {
        let Buffers { problem, aliases, .. } = self.buffers(runtime)?;
        Ok((problem, aliases))
    }

    pub(crate) fn buffers(&self, runtime: Runtime) -> Result<Buffers, ModelError> {
        let (lifetimes, planned) = (&self.schedule.lifetimes, &self.schedule.planned);
        let (Some(kernels), None) = (runtime.kernels, &self.doubt) else {
            return Ok(lifetimes.buffers(&[])?);
        };
        let steps = self.graph.calls().filter_map(|call| {
            let inputs = call.operator.inputs.iter().enumerate().filter_map(|(index, &input)| {
                Some((planned[input?]?, kernels::distance(call, index, kernels).map(padded)))
            });
            Some(Step {
                output: planned[*call.operator.outputs.first()?]?,
                inputs: inputs.collect(),
            })
        });
        let mut buffers = lifetimes.overlapped(steps)?;
        // The interpreter places scratch itself, in the lowest hole. This makes sure that there is one.
        for (index, call) in self.graph.calls().enumerate() {
            let builds = runtime.planned_for().iter();
            let sizes = builds.map(|&build| kernels::needs(call, build).scratch_bytes());
            if let Some(size @ 1..) = sizes.max() {
                let name = format!("scratch of {} {index}", call.operator.name);
                let mut item = Item::new(name, self.schedule.steps[index].clone(), size);
                // What a kernel keeps there is what it reads most.
                (item.alignment, item.accesses) = (ALIGNMENT, u64::MAX);
                buffers.problem.push(item)?;
            }
        }
        Ok(buffers)
    }
}
