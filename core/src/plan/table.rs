//! Serves a plan that was made ahead, with no heap.
//!
//! The slots are plain numbers that anyone can write, so soundness does not rest on them: a
//! request is compared with the bytes that are on loan at that moment.

use core::cell::Cell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use bytemuck::Pod;

/// Why a [`Table`] refused. It is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum TableError {
    #[error("the plan needs {needed} bytes, and was given {given}")]
    #[non_exhaustive]
    TooLittleMemory { needed: usize, given: usize },
    #[error("the plan has no slot {0}")]
    NoSuchSlot(usize),
    #[error("slot {slot} holds {size} bytes, and {requested} were asked for")]
    #[non_exhaustive]
    SlotTooSmall { slot: usize, size: usize, requested: usize },
    #[error("slot {slot} does not lie at an address that is a multiple of {alignment}")]
    #[non_exhaustive]
    Misaligned { slot: usize, alignment: usize },
    #[error("slot {slot} shares bytes with slot {other}, which is still in use")]
    #[non_exhaustive]
    InUse { slot: usize, other: usize },
    #[error("the table keeps track of {0} buffers at once, and that many are in use")]
    TooManyAlive(usize),
}

/// The first `bytes` bytes of `slot` are on loan. With no bytes, the record is free.
#[derive(Clone, Copy, Debug)]
struct Loan {
    slot: usize,
    bytes: usize,
}

const NO_LOAN: Loan = Loan { slot: 0, bytes: 0 };

/// Lends out the slots of a plan, up to `ALIVE` at once. A request takes `O(ALIVE)` steps.
///
/// `tenure plan -o plan.rs` generates the slots, and `ALIVE` as `MAX_ALIVE`.
///
/// ```
/// use tenure_core::plan::Table;
///
/// const SLOTS: &[(usize, usize)] = &[(0, 8), (8, 4), (0, 6)];
/// let mut memory = [0; 12];
/// let table = Table::<2>::new(SLOTS, &mut memory)?;
/// let input = table.take::<u8>(0, 8)?;
/// let hidden = table.take::<u8>(1, 3)?; // less than its slot
/// assert!(table.take::<u8>(2, 6).is_err()); // the plan has `input` gone by now
/// drop(input);
/// let output = table.take::<u8>(2, 6)?;
/// # Ok::<(), tenure_core::plan::TableError>(())
/// ```
///
/// Its bookkeeping lies outside the memory: three words, and two more for each buffer that may be
/// alive.
#[derive(Debug)]
pub struct Table<'m, const ALIVE: usize> {
    slots: &'m [(usize, usize)],
    start: NonNull<u8>,
    loans: [Cell<Loan>; ALIVE],
    borrow: PhantomData<&'m mut [u8]>,
}

// SAFETY: it is an exclusive borrow of plain bytes, and cannot move while a buffer borrows it.
unsafe impl<const ALIVE: usize> Send for Table<'_, ALIVE> {}

impl<'m, const ALIVE: usize> Table<'m, ALIVE> {
    /// Each slot is an offset into `memory` and a size.
    ///
    /// # Errors
    /// A slot lies outside the memory.
    pub fn new(slots: &'m [(usize, usize)], memory: &'m mut [u8]) -> Result<Self, TableError> {
        let ends = slots.iter().map(|&(offset, size)| offset.saturating_add(size));
        let (needed, given) = (ends.max().unwrap_or(0), memory.len());
        if needed > given {
            return Err(TableError::TooLittleMemory { needed, given });
        }
        let start = NonNull::from_mut(memory).cast();
        Ok(Self { slots, start, loans: [const { Cell::new(NO_LOAN) }; ALIVE], borrow: PhantomData })
    }

    /// The first `len` values of a slot, until the buffer is dropped. They hold whatever was last
    /// written to those bytes, which is how an alias sees its source.
    ///
    /// # Errors
    /// There is no such slot, it is too small or not aligned for `T`, or its bytes or too many others are on loan.
    pub fn take<T: Pod>(&self, slot: usize, len: usize) -> Result<TableBuffer<'_, T>, TableError> {
        let &(offset, size) = self.slots.get(slot).ok_or(TableError::NoSuchSlot(slot))?;
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > size {
            return Err(TableError::SlotTooSmall { slot, size, requested: bytes });
        }
        if bytes == 0 {
            let values = NonNull::slice_from_raw_parts(NonNull::dangling(), len);
            return Ok(TableBuffer { values, loan: None, borrow: PhantomData });
        }
        // SAFETY: `new` checked that every slot lies inside the memory.
        let first = unsafe { self.start.add(offset) }.cast::<T>();
        if !first.is_aligned() {
            return Err(TableError::Misaligned { slot, alignment: align_of::<T>() });
        }
        let values = NonNull::slice_from_raw_parts(first, len);
        let loan = Some(self.record(Loan { slot, bytes }, offset)?);
        Ok(TableBuffer { values, loan, borrow: PhantomData })
    }

    fn record(&self, loan: Loan, offset: usize) -> Result<&Cell<Loan>, TableError> {
        let mut free = None;
        for record in &self.loans {
            let other = record.get();
            let (start, _) = self.slots[other.slot];
            if other.bytes == 0 {
                free = Some(record);
            } else if start < offset + loan.bytes && offset < start + other.bytes {
                return Err(TableError::InUse { slot: loan.slot, other: other.slot });
            }
        }
        let record = free.ok_or(TableError::TooManyAlive(ALIVE))?;
        record.set(loan);
        Ok(record)
    }
}

/// A slot on loan from a [`Table`].
pub struct TableBuffer<'t, T> {
    values: NonNull<[T]>,
    loan: Option<&'t Cell<Loan>>,
    borrow: PhantomData<&'t mut [T]>,
}

impl<T> Deref for TableBuffer<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the values are aligned, initialised plain data, and the loan keeps every other
        // buffer off them.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for TableBuffer<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`. Plain data has no padding, so the bytes stay initialised.
        unsafe { self.values.as_mut() }
    }
}

impl<T> Drop for TableBuffer<'_, T> {
    fn drop(&mut self) {
        if let Some(record) = self.loan {
            record.set(NO_LOAN);
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for TableBuffer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
