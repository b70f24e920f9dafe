//! Builds a FlatBuffer in front of an existing one, whose tables it may point to. Offsets are
//! relative, so the original stays valid byte for byte, with all that we do not understand.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset};

use super::flatbuffer::Table;
use super::schema::Field;
use crate::ModelError;

/// Moving the original by a multiple of this keeps its weights aligned.
const SHIFT: usize = 64;
/// The alignment of a buffer's data.
const DATA: usize = 16;

pub(super) type Link = WIPOffset<UnionWIPOffset>;

/// What a field holds.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Absent,
    Byte(u8),
    Word(u32),
    Long(u64),
    Link(Link),
}

pub(super) struct Builder<'a> {
    inner: FlatBufferBuilder<'a>,
    original: usize,
}

impl Builder<'_> {
    pub(super) fn before(original: &[u8]) -> Self {
        let mut inner = FlatBufferBuilder::with_capacity(original.len() + (1 << 16));
        // It builds from the back. `finish` cuts this padding off again.
        let mut padded = original.to_vec();
        padded.resize(original.len().next_multiple_of(SHIFT), 0);
        inner.create_vector(&padded);
        Self { inner, original: original.len() }
    }

    /// What stands at `position` in the original.
    pub(super) fn stored(&self, position: usize) -> Link {
        WIPOffset::new((self.original.next_multiple_of(SHIFT) - position) as u32)
    }

    /// Makes what comes next start at a multiple of `alignment`, if it has `len` bytes.
    fn align(&mut self, len: usize, alignment: usize) {
        while !(self.inner.unfinished_data().len() + len).is_multiple_of(alignment) {
            self.inner.push(0u8);
        }
    }

    pub(super) fn data(&mut self, bytes: &[u8]) -> Value {
        self.align(bytes.len(), DATA);
        self.numbers(bytes)
    }

    pub(super) fn numbers<T: flatbuffers::Push<Output: 'static> + Copy>(
        &mut self,
        numbers: &[T],
    ) -> Value {
        Value::Link(self.inner.create_vector(numbers).as_union_value())
    }

    pub(super) fn text(&mut self, text: &str) -> Value {
        Value::Link(self.inner.create_string(text).as_union_value())
    }

    pub(super) fn list(&mut self, tables: &[Link]) -> Value {
        self.numbers(tables)
    }

    /// A table with only these fields.
    pub(super) fn table(&mut self, fields: &[(usize, Value)]) -> Link {
        let start = self.inner.start_table();
        for &(field, value) in fields {
            let slot = field_index_to_field_offset(field as u16);
            match value {
                Value::Absent => {}
                Value::Byte(byte) => self.inner.push_slot_always(slot, byte),
                Value::Word(word) => self.inner.push_slot_always(slot, word),
                Value::Long(long) => self.inner.push_slot_always(slot, long),
                Value::Link(link) => self.inner.push_slot_always(slot, link),
            }
        }
        self.inner.end_table(start).as_union_value()
    }

    /// The field as the original has it.
    pub(super) fn kept(&self, old: Table, field: usize, kind: Field) -> Result<Value, ModelError> {
        Ok(match kind {
            _ if !old.has(field) => Value::Absent,
            Field::Byte => Value::Byte(old.u8(field)?),
            Field::Word => Value::Word(old.u32(field)?),
            Field::Long => Value::Long(old.u64(field)?),
            Field::Link => {
                old.target(field)?.map_or(Value::Absent, |at| Value::Link(self.stored(at)))
            }
        })
    }

    /// A copy of a table of the original, but for `changes`.
    pub(super) fn changed(
        &mut self,
        old: Table,
        layout: &[Field],
        changes: &[(usize, Value)],
    ) -> Result<Link, ModelError> {
        if old.has_fields_from(layout.len()) {
            return Err(ModelError::CannotEmbed("the model has fields from a newer schema"));
        }
        let mut fields = changes.to_vec();
        for (field, &kind) in layout.iter().enumerate() {
            if changes.iter().all(|&(changed, _)| changed != field) {
                fields.push((field, self.kept(old, field, kind)?));
            }
        }
        Ok(self.table(&fields))
    }

    /// The whole file. `absolute_offsets` are the places of words in the original that count from
    /// the start of the file.
    pub(super) fn finish(mut self, root: Link, absolute_offsets: &[usize]) -> Vec<u8> {
        // The offset of the root, and the identifier.
        self.align(8, SHIFT);
        self.inner.finish(root, Some("TFL3"));
        let built = self.inner.finished_data();
        let shift = built.len() - self.original.next_multiple_of(SHIFT);
        let mut file = built[..shift + self.original].to_vec();
        for at in absolute_offsets.iter().map(|at| shift + at) {
            let offset = u32::from_le_bytes(std::array::from_fn(|byte| file[at + byte]));
            file[at..at + 4].copy_from_slice(&offset.wrapping_add(shift as u32).to_le_bytes());
        }
        file
    }
}
