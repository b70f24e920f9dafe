//! A model that has been read.

use std::fmt;

use super::file::flatbuffer::Table;
use super::file::metadata::Metadata;
use super::graph::Graph;
use super::graph::walk::Schedule;
use super::runtime::Kernels;
use crate::model::Budget;
use crate::{Lifetimes, ModelError};

/// Whether a file that starts with these bytes claims to be a `.tflite` model.
pub fn is_model(start: &[u8]) -> bool {
    start.get(4..8) == Some(b"TFL3")
}

/// A model whose graph has been checked.
pub struct Model<'a> {
    pub(super) root: Table<'a>,
    pub(super) graph: Graph<'a>,
    pub(super) schedule: Schedule,
    pub(super) metadata: Metadata,
    pub(super) doubt: Option<String>,
}

impl<'a> Model<'a> {
    /// Reads the graph. It takes time and memory in proportion to the file's size at most.
    ///
    /// # Errors
    /// If the file is no model or a damaged one, or has a tensor whose size cannot be known.
    pub fn read(file: &'a [u8]) -> Result<Self, ModelError> {
        if !is_model(file) {
            return Err(ModelError::NotAModel("a .tflite model: bytes 4 to 7 are not `TFL3`"));
        }
        let (root, mut budget) = (Table::root(file)?, Budget::for_file(file));
        let mut graph = Graph::read(root, &mut budget)?;
        let mut doubt = graph.prepare(&mut budget)?;
        let schedule = Schedule::of(&graph, &mut budget)?;
        let metadata = Metadata::read(root, graph.tensors.len())?;
        if metadata.has_compressed_tensors {
            doubt.get_or_insert("the needs of its compressed tensors are unknown".to_owned());
        }
        if let Some(tensor) = schedule.unwritten {
            let name = &graph.tensors[tensor].name;
            doubt.get_or_insert(format!("tensor {name:?} is read before anything writes it"));
        }
        Ok(Self { root, graph, schedule, metadata, doubt })
    }

    /// Every tensor that has bytes and is neither constant nor a variable, rounded up to 16 bytes.
    /// The kernels' scratch buffers are not in the file, so they are not among them.
    pub fn lifetimes(&self) -> &Lifetimes {
        &self.schedule.lifetimes
    }

    /// Why no plan for it can be shown to be harmless, such as an operator whose kernel is unknown.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    /// Whether the file carries a plan.
    pub fn has_plan(&self) -> bool {
        self.metadata.plan.is_some()
    }

    /// The kernels that its plan is recorded to assume.
    pub fn kernels(&self) -> Option<Kernels> {
        self.metadata.kernels
    }
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("bytes", &self.root.file().len()).finish_non_exhaustive()
    }
}
