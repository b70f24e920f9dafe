//! What is known of TFLite Micro's kernels and of CMSIS-NN's. The manual names the versions.

mod cmsis_nn;
mod distance;
mod needs;
mod records;

pub(super) use cmsis_nn::reads_past_input;
pub(super) use distance::distance;
pub(super) use needs::needs;
pub(crate) use records::{is_known, tensor_record};
