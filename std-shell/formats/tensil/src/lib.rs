//! A memory manager for compilers of neural networks, for accelerators that address memory in
//! vectors and have several banks of it. It reads and writes the files of the Tensil tool chain.
//!
//! Objects are made with the names of the nodes that will read them, and a [sweep](Manager::sweep)
//! after each layer frees those that have all been read. [`Manager`] has an example.
#![warn(unreachable_pub)]

mod architecture;
mod bank;
mod constants;
mod dimensions;
mod emit;
mod encoding;
mod error;
mod figures;
mod manager;
mod manifest;
mod object;
mod report;
mod span;
mod tracepoint;

pub use architecture::Architecture;
pub use bank::{ArenaBank, Bank};
pub use constants::Arrangement;
pub use dimensions::{Convention, Dimensions};
pub use encoding::{Clamps, DataType};
pub use error::GraphError;
pub use figures::{Figures, Usage};
pub use manager::{Manager, Options};
pub use object::Object;
pub use span::{Address, Allocation, Run, Span};
pub use tracepoint::Tracepoint;

type Result<T> = std::result::Result<T, GraphError>;
