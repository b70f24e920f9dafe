//! Reopening a workspace file and viewing one tensor, for a large file and a small one.

use std::hint::black_box;
use std::path::Path;

use anyhow::{Context, Result};
use tenure::file::{TensorWriter, Tensors};
use tenure::{GIB, MIB};

use crate::race::{per, race};
use crate::row::Row;

const TENSORS: u64 = 64;
const VIEWED: &str = "layer 40";
const OPENINGS: usize = 200;
const ROUNDS: usize = 31;

/// The tensors are zeros but for their last values, so the large file is quick to make. Its disk space
/// is all taken.
fn write(path: &Path, bytes: u64) -> Result<()> {
    // SAFETY: the file is in a folder of our own.
    let mut writer = unsafe { TensorWriter::create(path) }?;
    let len = usize::try_from(bytes / TENSORS)? / size_of::<f32>();
    for index in 0..TENSORS {
        writer.insert::<f32>(&format!("layer {index}"), &[len])?[len - 1] = 1.0;
    }
    Ok(writer.commit()?)
}

fn view(tensors: &Tensors) {
    let values = tensors.get(VIEWED).and_then(|tensor| tensor.values::<f32>()).unwrap();
    assert_eq!(black_box(values).last(), Some(&1.0));
}

pub fn run() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let (large, small) = (folder.path().join("large"), folder.path().join("small"));
    write(&large, 4 * GIB).context("cannot make a 4 GiB file in the temporary folder")?;
    write(&small, 4 * MIB)?;

    let compare = |variant: &str, reopen: fn(&Path)| {
        let time = |path| per(OPENINGS, || (0..OPENINGS).for_each(|_| reopen(path)));
        let [ours, theirs] = race(ROUNDS, [&mut || time(&large), &mut || time(&small)]);
        Row::time(variant, "a 4 MiB file", ours, theirs).target(0.5)
    };
    Ok(vec![
        // SAFETY: as in `write`.
        compare("4 GiB, to read", |path| view(&unsafe { Tensors::open(path) }.unwrap())),
        // SAFETY: as in `write`.
        compare("4 GiB, to write", |path| view(&unsafe { TensorWriter::open(path) }.unwrap())),
    ])
}
