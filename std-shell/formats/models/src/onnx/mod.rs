//! `.onnx` models. The shapes of inner tensors are inferred, since few exports store them.
//!
//! ```no_run
//! use tenure::plan::{Planner, onnx};
//!
//! let options = onnx::Options::new().dim("batch_size", 1).dim("sequence_length", 128);
//! let lifetimes = onnx::read(&std::fs::read("model.onnx")?, &options)?;
//! let plan = Planner::new().solve(&lifetimes.separate()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod control;
mod kind;
mod names;
mod options;
mod order;
mod proto;
mod rules;
mod tensor;
mod walk;
mod wire;

pub use options::Options;

use crate::{Lifetimes, ModelError};

/// The inputs, and each tensor that depends on one and is read or is an output. A size is the
/// elements' bytes, and an alignment is one element's. Weights in other files are not needed.
///
/// Nodes run in the order of the file. If a converter has left one ahead of what it reads, it waits
/// until that has been made.
///
/// # Errors
/// The file is damaged or passes a limit, a shape or a type stays unknown, an operator cannot run on
/// its inputs, or `options` names what the model lacks.
pub fn read(file: &[u8], options: &Options) -> Result<Lifetimes, ModelError> {
    let mut model = proto::model(file)?;
    order::sort(&mut model);
    walk::lifetimes(&model, options, super::model::Budget::for_file(file))
}
