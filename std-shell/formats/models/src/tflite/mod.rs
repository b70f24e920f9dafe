//! `.tflite` models, planned as TFLite Micro runs them.
//!
//! ```no_run
//! use tenure::plan::Planner;
//! use tenure::plan::tflite::{Kernels, Model, Runtime, Target};
//!
//! let file = std::fs::read("model.tflite")?;
//! let model = Model::read(&file)?;
//! let runtime = Runtime::new(Some(Kernels::CmsisNn), Target::CortexM);
//! let plan = Planner::new().solve(&model.problem(runtime)?.0)?;
//! let planned = model.embed_for(runtime, &plan)?.file;
//! println!("the arena needs {} bytes", Model::read(&planned)?.arena(runtime)?.bytes);
//! std::fs::write("planned.tflite", planned)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arena;
mod builtin;
mod describe;
mod embed;
mod flatbuffer;
mod graph;
mod greedy;
mod head;
mod kernels;
mod metadata;
mod model;
mod prepare;
mod problem;
mod resize;
mod rewrite;
mod runtime;
mod schema;
mod shapes;
mod source;
mod walk;
mod window;
mod zip;

pub use arena::ArenaSize;
pub use embed::Embedding;
pub use model::{Model, is_model};
pub use runtime::{Kernels, Runtime, Target};

/// TFLite Micro rounds every size and offset up to this.
const ALIGNMENT: u64 = 16;

fn padded(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX)
}
