//! What a program must know of a model to call its kernels.

use std::ops::Range;

/// The tensors and operators of a model. Indexes count through all its subgraphs, from the main one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Network {
    /// All tensors, with the constants.
    pub tensors: Vec<NetworkTensor>,
    /// Within a subgraph, they are in the order in which they run.
    pub operators: Vec<NetworkOperator>,
    /// The tensors that the caller fills.
    pub inputs: Vec<usize>,
    /// The tensors that it reads.
    pub outputs: Vec<usize>,
}

/// A tensor of a [`Network`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NetworkTensor {
    /// What the model calls it.
    pub name: String,
    /// The type of its elements, such as `i8` or `f32`.
    pub dtype: &'static str,
    /// The length of each dimension.
    pub shape: Vec<u64>,
    /// The dimensions that the model leaves open. `shape` has the lengths that are planned for.
    pub open_dimensions: Vec<usize>,
    /// Its scale and zero point, if it has one of each.
    pub quantization: Option<(f32, i64)>,
    /// The index of its buffer among the problem's items. Constants and variables have none.
    pub(crate) buffer: Option<usize>,
    /// For a constant, where its bytes lie in the model's file.
    pub(crate) data: Option<Range<usize>>,
}

/// An operator of a [`Network`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NetworkOperator {
    /// What it computes, such as `CONV_2D`.
    pub kind: String,
    /// 0 for the main graph.
    pub(crate) subgraph: usize,
    /// The tensors that it reads. An omitted one is `None`.
    pub(crate) inputs: Vec<Option<usize>>,
    /// The tensors that it writes.
    pub(crate) outputs: Vec<usize>,
}

impl Network {
    /// Makes the places of constants count from `start`. A model that was rewritten ends with the
    /// original file, so this gives their places in that.
    pub fn count_data_from(&mut self, start: usize) {
        for data in self.tensors.iter_mut().filter_map(|tensor| tensor.data.as_mut()) {
            *data = data.start.saturating_sub(start)..data.end.saturating_sub(start);
        }
    }
}
