//! The entries of a model's metadata that bear on its memory.

use super::flatbuffer::Table;
use super::schema::{buffer, metadata, model};
use crate::ModelError;
use crate::tflite::runtime::Kernels;

/// TFLite Micro's own entry: three words, then an offset or -1 for each tensor.
const PLAN: &str = "OfflineMemoryAllocation";
/// Ours: the version of the entry, a space, and the kernels that the plan assumes.
const KERNELS: &str = "TenureKernels";

fn kernels_entry(kernels: Kernels) -> Vec<u8> {
    format!("1 {kernels}").into_bytes()
}

/// An offset for each of a graph's tensors, or `None` where the interpreter is left to choose.
pub(crate) type Offsets = Vec<Option<u64>>;

/// The names and contents of the entries for a plan.
pub(crate) fn entries(offsets: &Offsets, kernels: Option<Kernels>) -> Vec<(&'static str, Vec<u8>)> {
    let kernels = kernels.map(|it| (KERNELS, kernels_entry(it)));
    [(PLAN, plan_entry(offsets))].into_iter().chain(kernels).collect()
}

fn plan_entry(offsets: &Offsets) -> Vec<u8> {
    // The format's version, and the number of the subgraph, which the interpreter ignores.
    let head = [1, 0, offsets.len() as i32];
    let places = offsets.iter().map(|offset| offset.map_or(-1, |offset| offset as i32));
    head.into_iter().chain(places).flat_map(i32::to_le_bytes).collect()
}

#[derive(Default)]
pub(crate) struct Metadata {
    /// The plan that the file carries, if that places anything.
    pub(crate) plan: Option<Offsets>,
    /// Whether the file has a plan that the interpreter would refuse or misread.
    pub(crate) has_broken_plan: bool,
    pub(crate) kernels: Option<Kernels>,
    pub(crate) has_compressed_tensors: bool,
    /// The positions of the entries that are not about a plan.
    pub(crate) others: Vec<usize>,
}

impl Metadata {
    pub(crate) fn read(root: Table, tensors: usize) -> Result<Self, ModelError> {
        let (mut found, buffers) = (Self::default(), root.tables(model::BUFFERS)?);
        let (mut plan, mut kernels) = (None, 0..0);
        for entry in root.tables(model::METADATA)? {
            let data = || match buffers.get(entry.u32(metadata::BUFFER)? as usize) {
                Some(buffer) => buffer.span::<1>(buffer::DATA),
                None => Ok(0..0),
            };
            match entry.bytes(metadata::NAME)? {
                // The interpreter takes the last.
                name if name == PLAN.as_bytes() => plan = Some(data()?),
                name if name == KERNELS.as_bytes() => kernels = data()?,
                name => {
                    found.has_compressed_tensors |= name == b"COMPRESSION_METADATA";
                    found.others.push(entry.position);
                }
            }
        }
        let Some(place) = plan else { return Ok(found) };
        let words = root.file()[place].as_chunks().0.iter().copied().map(i32::from_le_bytes);
        match words.collect::<Vec<_>>().get(2..3 + tensors) {
            Some([count, offsets @ ..])
                if *count as usize == tensors && offsets.iter().all(|&it| it >= -1) =>
            {
                if offsets.iter().any(|&offset| offset >= 0) {
                    found.plan =
                        Some(offsets.iter().map(|&offset| offset.try_into().ok()).collect());
                    found.kernels = [Kernels::Reference, Kernels::CmsisNn]
                        .into_iter()
                        .find(|&it| kernels_entry(it) == root.file()[kernels.clone()]);
                }
            }
            _ => found.has_broken_plan = true,
        }
        Ok(found)
    }
}
