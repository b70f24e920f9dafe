//! Enough of FlatBuffers to read tables and vectors, with every access checked.

use std::ops::Range;

use crate::ModelError;

type Result<T> = std::result::Result<T, ModelError>;

const OUTSIDE: ModelError = ModelError::Damaged("it refers to bytes beyond its end");

fn array<const N: usize>(file: &[u8], at: usize) -> Result<[u8; N]> {
    file.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(OUTSIDE)
}

/// Where the offset stored at `at` leads.
fn follow(file: &[u8], at: usize) -> Result<usize> {
    let target = at.checked_add(u32::from_le_bytes(array(file, at)?) as usize);
    target.filter(|&target| target < file.len()).ok_or(OUTSIDE)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Table<'a> {
    file: &'a [u8],
    pub(crate) position: usize,
    /// For each field its distance from `position`, or 0 if it is absent.
    fields: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    /// Stands in for the table of something that is not in a file yet.
    pub(crate) const EMPTY: Self = Self { file: &[], position: 0, fields: &[] };

    pub(crate) fn root(file: &'a [u8]) -> Result<Self> {
        Self::behind(file, 0)
    }

    fn behind(file: &'a [u8], offset_at: usize) -> Result<Self> {
        let position = follow(file, offset_at)?;
        let back = i32::from_le_bytes(array(file, position)?);
        let list = position.checked_sub_signed(back as isize).ok_or(OUTSIDE)?;
        let len = usize::from(u16::from_le_bytes(array(file, list)?));
        let fields = file[list..].get(4..len).ok_or(OUTSIDE)?.as_chunks().0;
        Ok(Self { file, position, fields })
    }

    pub(crate) fn file(&self) -> &'a [u8] {
        self.file
    }

    fn place(&self, field: usize) -> Option<usize> {
        let distance = u16::from_le_bytes(*self.fields.get(field)?);
        if distance == 0 { None } else { Some(self.position + usize::from(distance)) }
    }

    pub(crate) fn has(&self, field: usize) -> bool {
        self.place(field).is_some()
    }

    pub(crate) fn has_fields_from(&self, field: usize) -> bool {
        (field..self.fields.len()).any(|field| self.has(field))
    }

    /// Where a field that is a table, a vector or a string lies.
    pub(crate) fn target(&self, field: usize) -> Result<Option<usize>> {
        self.place(field).map(|at| follow(self.file, at)).transpose()
    }

    /// An absent field is zero.
    fn scalar<const N: usize>(&self, field: usize) -> Result<[u8; N]> {
        self.place(field).map_or(Ok([0; N]), |at| array(self.file, at))
    }

    pub(crate) fn u8(&self, field: usize) -> Result<u8> {
        self.scalar(field).map(u8::from_le_bytes)
    }

    pub(crate) fn u32(&self, field: usize) -> Result<u32> {
        self.scalar(field).map(u32::from_le_bytes)
    }

    pub(crate) fn i32_or(&self, field: usize, default: i32) -> Result<i32> {
        self.place(field).map_or(Ok(default), |at| array(self.file, at).map(i32::from_le_bytes))
    }

    pub(crate) fn u64(&self, field: usize) -> Result<u64> {
        self.scalar(field).map(u64::from_le_bytes)
    }

    pub(crate) fn table(&self, field: usize) -> Result<Option<Self>> {
        self.place(field).map(|at| Self::behind(self.file, at)).transpose()
    }

    /// Where the elements start, and the elements. An absent vector is empty.
    fn vector<const N: usize>(&self, field: usize) -> Result<(usize, &'a [[u8; N]])> {
        let Some(at) = self.target(field)? else { return Ok((0, &[])) };
        let len = u32::from_le_bytes(array(self.file, at)?) as usize;
        Ok((at + 4, self.file[at + 4..].as_chunks().0.get(..len).ok_or(OUTSIDE)?))
    }

    /// Where in the file a vector with elements of `N` bytes lies.
    pub(crate) fn span<const N: usize>(&self, field: usize) -> Result<Range<usize>> {
        let (start, elements) = self.vector::<N>(field)?;
        Ok(start..start + N * elements.len())
    }

    pub(crate) fn longs(
        &self,
        field: usize,
    ) -> Result<impl ExactSizeIterator<Item = i64> + use<'a>> {
        Ok(self.vector(field)?.1.iter().copied().map(i64::from_le_bytes))
    }

    pub(crate) fn bytes(&self, field: usize) -> Result<&'a [u8]> {
        Ok(self.vector::<1>(field)?.1.as_flattened())
    }

    pub(crate) fn ints(
        &self,
        field: usize,
    ) -> Result<impl ExactSizeIterator<Item = i32> + Clone + use<'a>> {
        Ok(self.vector(field)?.1.iter().copied().map(i32::from_le_bytes))
    }

    pub(crate) fn tables(&self, field: usize) -> Result<Vec<Self>> {
        let (start, offsets) = self.vector::<4>(field)?;
        (0..offsets.len()).map(|index| Self::behind(self.file, start + 4 * index)).collect()
    }
}
