//! What the readers of models share: when each tensor is alive, and which ones may share bytes.

mod error;
mod sharing;

pub use error::ModelError;
#[cfg(feature = "tflite")]
pub(super) use sharing::{Buffers, Step};

use tenure_core::plan::{Item, PlanError, Problem};

use crate::Alias;

/// How deeply control flow may nest.
pub(super) const DEEPEST: usize = 32;

/// The tensors of a model that need memory while it runs. Inputs arrive at time 0, and each
/// operator is one step later than the one before.
#[derive(Clone, Debug, Default)]
pub struct Lifetimes {
    tensors: Vec<Tensor>,
    /// In the order of their steps.
    offers: Vec<Offer>,
}

#[derive(Clone, Debug)]
struct Tensor {
    item: Item,
    elements: u64,
    bytes: u64,
    writes: u8,
    is_result: bool,
}

/// How an operator's output can do without bytes of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reuse {
    /// It is its input under another shape.
    View,
    /// Each element depends only on the input's element at the same index.
    Overwrite,
}

impl Reuse {
    pub(super) const ALL: &[Self] = &[Self::View, Self::Overwrite];
}

#[derive(Clone, Copy, Debug)]
struct Offer {
    reuse: Reuse,
    input: usize,
    output: usize,
}

impl Lifetimes {
    /// A buffer for each tensor. Any runtime can follow a plan for it.
    ///
    /// # Errors
    /// If the tensors are past the planner's limits.
    pub fn separate(&self) -> Result<Problem, PlanError> {
        Ok(self.buffers(&[])?.problem)
    }

    /// For runtimes whose reshapes copy nothing and whose element-wise operators can overwrite an
    /// input. Their outputs become aliases of that input's buffer, which lives on for them.
    ///
    /// # Errors
    /// If the tensors are past the planner's limits.
    pub fn in_place(&self) -> Result<(Problem, Vec<Alias>), PlanError> {
        let buffers = self.buffers(Reuse::ALL)?;
        Ok((buffers.problem, buffers.aliases))
    }

    /// Adds a tensor of `bytes` bytes that takes up `size`. Until it is written, it is alive only
    /// before the run starts.
    pub(super) fn add(
        &mut self,
        name: String,
        elements: u64,
        bytes: u64,
        size: u64,
        alignment: u64,
    ) -> usize {
        let mut item = Item::new(name, -1..0, size);
        (item.alignment, item.accesses) = (alignment, 0);
        self.tensors.push(Tensor { item, elements, bytes, writes: 0, is_result: false });
        self.tensors.len() - 1
    }

    #[cfg(feature = "onnx")]
    pub(super) fn len(&self) -> usize {
        self.tensors.len()
    }

    pub(super) fn write(&mut self, tensor: usize, step: i64) {
        let Tensor { item, writes, .. } = &mut self.tensors[tensor];
        if item.lifetime.end == 0 {
            item.lifetime.start = step;
        }
        *writes = writes.saturating_add(1);
        self.read(tensor, step);
    }

    pub(super) fn read(&mut self, tensor: usize, step: i64) {
        let item = &mut self.tensors[tensor].item;
        if item.lifetime.end <= step {
            (item.lifetime.end, item.accesses) = (step + 1, item.accesses.saturating_add(1));
        }
    }

    /// Its latest reader goes through it this many more times.
    #[cfg(feature = "tflite")]
    pub(super) fn reread(&mut self, tensor: usize, times: u64) {
        let item = &mut self.tensors[tensor].item;
        item.accesses = item.accesses.saturating_add(times);
    }

    #[cfg(feature = "tflite")]
    pub(super) fn lifetime(&self, tensor: usize) -> std::ops::Range<i64> {
        self.tensors[tensor].item.lifetime.clone()
    }

    /// Its value is wanted once `step` is over, so not even that step may overwrite it.
    pub(super) fn keep(&mut self, tensor: usize, step: i64) {
        if self.tensors[tensor].item.lifetime.end == 0 {
            self.write(tensor, step);
        }
        self.read(tensor, step);
        self.tensors[tensor].is_result = true;
    }

    /// The first offer for an output that can be taken is.
    pub(super) fn offer(&mut self, reuse: Reuse, input: usize, output: usize) {
        self.offers.push(Offer { reuse, input, output });
    }
}

/// Keeps the work in proportion to the file's size, however often its parts refer to one another.
#[derive(Debug)]
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn for_file(bytes: &[u8]) -> Self {
        Self(bytes.len().saturating_mul(4).saturating_add(1 << 22))
    }

    pub(super) fn spend(&mut self, work: usize) -> Result<(), ModelError> {
        let left = self.0.checked_sub(work);
        self.0 = left.ok_or(ModelError::TooLarge(
            "its parts are used far more often than its size allows",
        ))?;
        Ok(())
    }
}
