//! PyTorch's memory snapshots, as `torch.cuda.memory._dump_snapshot` writes them.

mod dict;
mod frames;
mod pickle;
mod read;
mod write;

pub(super) use read::read;
