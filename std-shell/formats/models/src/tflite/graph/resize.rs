//! Gives values to open dimensions. TFLite Micro cannot resize a tensor, so they go in the file.

use std::collections::HashMap;

use super::{Call, Graph, Origin, Storage, Tensor, shapes};
use crate::ModelError;
use crate::tflite::Model;
use crate::tflite::file::builtin::Builtin::{SHAPE, SLICE, STRIDED_SLICE};
use crate::tflite::file::write;

type Result<T> = std::result::Result<T, ModelError>;

fn refuse<T>(tensor: &Tensor, reason: &'static str) -> Result<T> {
    Err(ModelError::BadTensor { name: tensor.name.clone(), reason })
}

impl Model<'_> {
    /// The file with these shapes for the tensors of these names, and the shapes that follow from
    /// them for the rest. A plan that it carried is dropped.
    ///
    /// # Errors
    /// [`ModelError::NoSuchName`], or [`ModelError::BadTensor`] if a shape changes a dimension that
    /// is not open. [`ModelError::UnknownShape`] names a tensor whose shape must be given too.
    pub fn with_shapes(&self, shapes: &[(&str, &[u64])]) -> Result<Vec<u8>> {
        let (graph, main) = (&self.graph, &self.graph.subgraphs[0]);
        let mut given = HashMap::new();
        for &(name, shape) in shapes {
            let found = main.tensors.clone().find(|&index| graph.tensors[index].name == name);
            let index = found.ok_or_else(|| ModelError::NoSuchName {
                kind: "tensor",
                name: name.to_owned(),
                known: main.inputs.iter().map(|&input| graph.tensors[input].name.clone()).collect(),
            })?;
            let tensor = &graph.tensors[index];
            let is_free = |axis| tensor.open.contains(&axis) || shape[axis] == tensor.shape[axis];
            if shape.len() != tensor.shape.len()
                || tensor.storage != Storage::Arena && shape != tensor.shape
            {
                return refuse(
                    tensor,
                    "has another number of dimensions, or is a constant or a variable",
                );
            } else if main.inputs.contains(&index) && !(0..shape.len()).all(is_free) {
                return refuse(
                    tensor,
                    "can only change in the dimensions that the model leaves open",
                );
            }
            given.insert(index, shape);
        }
        let mut tensors = graph.tensors.clone();
        for input in &main.inputs {
            if let Some(shape) = given.get(input) {
                tensors[*input].shape = shape.to_vec();
            }
        }
        let has_changed =
            |tensors: &[Tensor], index: usize| tensors[index].shape != graph.tensors[index].shape;
        if main.inputs.iter().all(|&input| !has_changed(&tensors, input))
            && given.iter().all(|(&index, &shape)| tensors[index].shape == shape)
        {
            return Ok(self.root.file().to_vec());
        }
        for index in main.operators.clone() {
            let operator = &graph.operators[index];
            let is_reached =
                operator.inputs.iter().flatten().any(|&input| has_changed(&tensors, input));
            for &output in &operator.outputs {
                let stored = &tensors[output];
                let may_be_fixed =
                    !is_reached || matches!(operator.builtin, SHAPE | SLICE | STRIDED_SLICE);
                let inferred = shapes::infer(Call { operator, tensors: &tensors });
                tensors[output].shape = match (inferred, given.get(&output)) {
                    _ if is_reached && operator.builtin.calls() > 0 => {
                        return refuse(
                            stored,
                            "comes from a subgraph, whose shapes cannot be changed",
                        );
                    }
                    (Some(shape), Some(&given)) if shape != given => {
                        return refuse(
                            stored,
                            "gets another shape from its operator than the one given",
                        );
                    }
                    (Some(_), _) if !is_reached => continue,
                    (Some(shape), _) => shape,
                    (None, Some(given)) => given.to_vec(),
                    (None, None) if may_be_fixed && stored.open.is_empty() => continue,
                    (None, None) => {
                        let cause = format!("it cannot be worked out for {}", graph.label(index));
                        return Err(ModelError::UnknownShape {
                            name: stored.name.clone(),
                            cause,
                            dims: None,
                        });
                    }
                };
            }
        }
        for (new, old) in tensors.iter_mut().zip(&graph.tensors) {
            if new.shape == old.shape {
                continue;
            }
            let fits = new.shape.iter().all(|&len| (1..1 << 31).contains(&len));
            if !fits || new.shape.len() != old.shape.len() {
                return refuse(new, "would get a shape that the file cannot hold");
            }
            new.origin = Origin::Resized;
        }
        let file = write::file(self, &Graph { tensors, ..graph.clone() }, &[])?;
        Model::read(&file)?;
        Ok(file)
    }
}
