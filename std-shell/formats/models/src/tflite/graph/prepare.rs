//! Does to the shapes what the kernels do when they are prepared, and looks for what is unknown.

use super::{Graph, Storage, product, shapes};
use crate::ModelError;
use crate::model::Budget;
use crate::tflite::file::builtin::Builtin::RESHAPE;
use crate::tflite::runtime::kernels;

impl Graph<'_> {
    /// Returns why the model's use of memory is not fully known, if it is not.
    pub(crate) fn prepare(&mut self, budget: &mut Budget) -> Result<Option<String>, ModelError> {
        let mut doubt = None;
        for index in 0..self.operators.len() {
            if let Some(cause) = self.prepare_operator(index, budget)? {
                doubt.get_or_insert_with(|| format!("{} {cause}", self.label(index)));
            }
        }
        match self.tensors.iter().find(|tensor| tensor.stretched.is_some()) {
            Some(tensor) => Err(ModelError::BadTensor {
                name: tensor.name.clone(),
                reason: "has a negative dimension, which no RESHAPE works out",
            }),
            None => Ok(doubt),
        }
    }

    fn prepare_operator(
        &mut self,
        index: usize,
        budget: &mut Budget,
    ) -> Result<Option<&'static str>, ModelError> {
        let call = self.call(index);
        let builtin = call.operator.builtin;
        // A shape may have grown since it was read.
        budget.spend(call.operands().map(|tensor| tensor.shape.len()).sum())?;
        if !kernels::is_known(builtin) {
            return Ok(Some("has a kernel whose needs are unknown"));
        }
        let (Some(shape), Some(stored)) = (shapes::infer(call), call.output()) else {
            let needs_rule = builtin.resizes() || builtin.has_window() || builtin == RESHAPE;
            return Ok(if needs_rule {
                Some("has inputs or options that do not suit it")
            } else {
                None
            });
        };
        if builtin == RESHAPE && (stored.stretched.is_some() || stored.shape == [0])
            || builtin.resizes() && stored.storage == Storage::Arena
        {
            let output = self.operators[index].outputs[0];
            let output = &mut self.tensors[output];
            // Its kernel writes past the end of a shape that has too few dimensions.
            let outgrows = shape.len() > output.shape.len();
            (output.shape, output.stretched) = (shape, None);
            return Ok(if outgrows { Some("has an output with too few dimensions") } else { None });
        }
        let agrees = if builtin.has_window() {
            shape == stored.shape
        } else {
            product(&shape) == stored.elements()
        };
        Ok(if agrees {
            None
        } else {
            Some("has an output whose shape does not follow from its inputs")
        })
    }
}
