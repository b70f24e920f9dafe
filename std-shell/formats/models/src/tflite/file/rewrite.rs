//! Changes a model's metadata. A new root table, with new lists of buffers and metadata, goes in
//! front of the original file, which stays as it is: FlatBuffers' offsets are relative.

use super::schema::model;
use super::zip;
use crate::ModelError;
use crate::tflite::Model;

/// Moving the original by a multiple of this keeps its weights aligned.
const SHIFT: usize = 64;

/// Whether the file can take a new front. If so, returns the places of the offsets that count from
/// its start.
pub(crate) fn check(model: &Model) -> Result<Vec<usize>, &'static str> {
    if model.root.has_fields_from(model::FIELDS) {
        return Err("the model has fields from a newer schema");
    }
    if model.graph.has_absolute_offsets {
        return Err("the model keeps data outside its FlatBuffer");
    }
    zip::offsets(model.root.file()).ok_or("the zip at the model's end is damaged, or is a ZIP64")
}

/// The model with these names and contents in place of the entries about its plan.
pub(crate) fn with_metadata(
    model: &Model,
    entries: &[(&[u8], Vec<u8>)],
) -> Result<Vec<u8>, ModelError> {
    let (old, zip_offsets) = (model.root, check(model).map_err(ModelError::CannotEmbed)?);
    let mut front = Front::default();
    let to_root = front.offset();
    front.bytes.extend(b"TFL3");
    let targets = (1..model::FIELDS).map(|field| Ok((field, old.target(field)?)));
    let targets = targets.collect::<Result<Vec<_>, ModelError>>()?;
    let is_present = |field| {
        [model::VERSION, model::BUFFERS, model::METADATA].contains(&field)
            || targets[field - 1].1.is_some()
    };
    let root = front.table(to_root, &(0..model::FIELDS).map(is_present).collect::<Vec<_>>());
    let field = |field: usize| root + 4 * field;
    front.set(field(model::VERSION), old.u32(model::VERSION)? as usize);
    for &(index, target) in &targets {
        if index != model::BUFFERS && index != model::METADATA {
            front.into_original.extend(target.map(|target| (field(index), target)));
        }
    }

    let buffers: Vec<_> =
        old.tables(model::BUFFERS)?.iter().map(|buffer| buffer.position).collect();
    let to_buffers = front.list(field(model::BUFFERS), &buffers, entries.len());
    let to_entries = front.list(field(model::METADATA), &model.metadata.others, entries.len());
    for (index, (name, contents)) in entries.iter().enumerate() {
        let entry = front.table(to_entries[index], &[true, true]);
        front.set(entry + 4, buffers.len() + index);
        front.byte_vector(entry, name);
        let buffer = front.table(to_buffers[index], &[true]);
        front.byte_vector(buffer, contents);
    }
    let file = front.before(old.file(), &zip_offsets);
    if file.len() > i32::MAX as usize {
        return Err(ModelError::CannotEmbed("the file would be larger than 2 GiB"));
    }
    Ok(file)
}

/// What goes before the original. It is written front to back, and offsets are filled in later.
#[derive(Default)]
struct Front {
    bytes: Vec<u8>,
    /// Where an offset stands, and the position in the original to which it leads.
    into_original: Vec<(usize, usize)>,
}

impl Front {
    fn word(&mut self, value: usize) {
        self.bytes.extend((value as u32).to_le_bytes());
    }

    fn set(&mut self, at: usize, value: usize) {
        self.bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    /// Leaves room for an offset, and returns where.
    fn offset(&mut self) -> usize {
        self.word(0);
        self.bytes.len() - 4
    }

    fn point_here(&mut self, from: usize) {
        self.set(from, self.bytes.len() - from);
    }

    fn align(&mut self, alignment: usize) {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
    }

    /// A table whose fields take four bytes each. Returns where the first one stands.
    fn table(&mut self, from: usize, present: &[bool]) -> usize {
        let (list, count) = (self.bytes.len(), present.len() as u16);
        let places =
            (1..).zip(present).map(|(word, &is_present)| if is_present { 4 * word } else { 0 });
        let entries = [4 + 2 * count, 4 + 4 * count].into_iter().chain(places);
        self.bytes.extend(entries.flat_map(u16::to_le_bytes));
        self.align(4);
        self.point_here(from);
        self.word(self.bytes.len() - list);
        let first = self.bytes.len();
        self.bytes.resize(first + 4 * present.len(), 0);
        first
    }

    /// A vector of tables of the original. Returns where the offsets of `more` others stand.
    fn list(&mut self, from: usize, old: &[usize], more: usize) -> Vec<usize> {
        self.point_here(from);
        self.word(old.len() + more);
        for &target in old {
            let at = self.offset();
            self.into_original.push((at, target));
        }
        (0..more).map(|_| self.offset()).collect()
    }

    /// Aligned as a buffer's data must be, and followed by the zero that a string needs.
    fn byte_vector(&mut self, from: usize, data: &[u8]) {
        self.bytes.resize((self.bytes.len() + 4).next_multiple_of(16) - 4, 0);
        self.point_here(from);
        self.word(data.len());
        self.bytes.extend(data.iter().chain(&[0]));
        self.align(4);
    }

    fn before(mut self, original: &[u8], absolute_offsets: &[usize]) -> Vec<u8> {
        self.align(SHIFT);
        for (at, target) in std::mem::take(&mut self.into_original) {
            self.set(at, self.bytes.len() + target - at);
        }
        let shift = self.bytes.len();
        self.bytes.extend(original);
        for &at in absolute_offsets {
            let offset = u32::from_le_bytes(std::array::from_fn(|byte| original[at + byte]));
            self.set(shift + at, (offset as usize).wrapping_add(shift));
        }
        self.bytes
    }
}
