//! The `.tmodel` file, which tells a driver what to load where.

use std::io::{self, Write};
use std::ops::Range;

use serde_json::{Value, json};

use crate::{Manager, Object};

impl Manager {
    /// Writes the `.tmodel` of a model whose program, of `program_bytes` bytes, is in
    /// `{name}.tprog` and whose [constants](Self::write_constants) are in `{name}.tdata`.
    ///
    /// # Errors
    /// Writing to `out` fails.
    pub fn write_manifest(
        &self,
        mut out: impl Write,
        name: &str,
        program_bytes: u64,
    ) -> io::Result<()> {
        let manifest = json!({
            "name": name,
            "prog": { "file_name": format!("{name}.tprog"), "size": program_bytes },
            "consts": [{ "file_name": format!("{name}.tdata"), "base": 0, "size": self.figures.constants.aggregate }],
            "inputs": entries(&self.inputs),
            "outputs": entries(&self.outputs),
            "arch": self.architecture,
            "load_consts_to_local": self.options.constants_in_local,
        });
        writeln!(out, "{manifest:#}")
    }
}

/// One for each contiguous run of each object, sorted by base.
fn entries(objects: &[Object]) -> Vec<Value> {
    let mut entries = Vec::<(&str, Range<u64>)>::new();
    for object in objects {
        let first = entries.len();
        for run in object.span().runs() {
            match entries[first..].last_mut() {
                Some((_, last)) if last.end == run.vectors.start => last.end = run.vectors.end,
                _ => entries.push((object.name(), run.vectors.clone())),
            }
        }
    }
    entries.sort_by_key(|(_, vectors)| vectors.start);
    let entry =
        |(name, Range { start, end })| json!({ "name": name, "base": start, "size": end - start });
    entries.into_iter().map(entry).collect()
}
