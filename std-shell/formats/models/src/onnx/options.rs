//! What the caller says about a model.

use std::collections::BTreeMap;

use tenure_core::dtype::DType;

/// What a model leaves open. A name that the model does not have is an error.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) dims: BTreeMap<String, u64>,
    pub(super) shapes: BTreeMap<String, Vec<u64>>,
    pub(super) dtypes: BTreeMap<String, DType>,
    pub(super) worst_case: bool,
}

impl Options {
    /// Binds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a symbolic dimension, or gives the value of a tensor that has one element.
    pub fn dim(mut self, name: impl Into<String>, value: u64) -> Self {
        self.dims.insert(name.into(), value);
        self
    }

    /// Gives a tensor's shape, in place of what is stored or inferred.
    pub fn shape(mut self, tensor: impl Into<String>, shape: impl Into<Vec<u64>>) -> Self {
        self.shapes.insert(tensor.into(), shape.into());
        self
    }

    /// Gives a tensor's element type, in place of what is stored or inferred.
    pub fn dtype(mut self, tensor: impl Into<String>, dtype: DType) -> Self {
        self.dtypes.insert(tensor.into(), dtype);
        self
    }

    /// Whether `NonZero`, `Compress` and `NonMaxSuppression` are taken to select all that they can.
    pub fn worst_case(self, worst_case: bool) -> Self {
        Self { worst_case, ..self }
    }
}
