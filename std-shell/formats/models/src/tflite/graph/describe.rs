//! A model's graph for people and for generated code.

use super::{Storage, Tensor};
use crate::model::Reuse;
use crate::tflite::{Model, Runtime};
use crate::{ModelError, Network, NetworkOperator, NetworkTensor};

impl Model<'_> {
    /// The tensors and operators, with the buffer of each tensor in the [problem](Self::problem)
    /// of `runtime`.
    ///
    /// # Errors
    /// As for `problem`.
    pub fn network(&self, runtime: Runtime) -> Result<Network, ModelError> {
        Ok(self.network_with(&self.buffers(runtime)?.rows))
    }

    /// The same, with the buffers of [`Lifetimes::in_place`](crate::Lifetimes::in_place).
    ///
    /// # Errors
    /// As for [`network`](Self::network).
    pub fn network_in_place(&self) -> Result<Network, ModelError> {
        Ok(self.network_with(&self.lifetimes().buffers(Reuse::ALL)?.rows))
    }

    fn network_with(&self, rows: &[usize]) -> Network {
        let tensors = self.graph.tensors.iter().zip(&self.schedule.planned);
        let tensors =
            tensors.map(|(tensor, planned)| described(tensor, planned.map(|it| rows[it])));
        let mut operators = Vec::new();
        for (subgraph, own) in self.graph.subgraphs.iter().enumerate() {
            operators.extend(self.graph.operators[own.operators.clone()].iter().map(|operator| {
                let (inputs, outputs) = (operator.inputs.clone(), operator.outputs.clone());
                NetworkOperator { kind: operator.name.clone(), subgraph, inputs, outputs }
            }));
        }
        let main = &self.graph.subgraphs[0];
        let (inputs, outputs) = (main.inputs.clone(), main.outputs.clone());
        Network { tensors: tensors.collect(), operators, inputs, outputs }
    }
}

fn described(tensor: &Tensor, buffer: Option<usize>) -> NetworkTensor {
    NetworkTensor {
        name: tensor.name.clone(),
        dtype: tensor.kind.name(),
        shape: tensor.shape.clone(),
        open_dimensions: tensor.open.clone(),
        quantization: tensor.quantization().filter(|_| tensor.scales == 1),
        buffer,
        data: match &tensor.storage {
            Storage::Constant(place) => Some(place.clone()),
            _ => None,
        },
    }
}
