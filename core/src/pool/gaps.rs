//! The free stretches of a pool, filed by size class and linked to their neighbours.

use core::ops::Range;

use super::records::{EDGE, END, HEAD, Record, Records, TAKEN};

/// How many gaps of a request's own class are compared before a larger class is tried. Tensor work
/// repeats its sizes, so the gap that fits exactly is nearly always among the first few.
const OWN_CLASS_LOOKS: u32 = 4;

#[derive(Debug)]
pub(super) struct Gaps<R> {
    table: R,
    /// One bit for each word of the table's `stocked` that is not zero.
    stocked_words: u64,
    spare: u32,
}

impl<R: Records> Gaps<R> {
    pub(super) const EMPTY: Self = Self { table: R::EMPTY, stocked_words: 0, spare: END };

    #[inline(always)]
    pub(super) fn at(&self, index: u32) -> &Record {
        &self.table.records()[index as usize]
    }

    #[inline(always)]
    fn at_mut(&mut self, index: u32) -> &mut Record {
        &mut self.table.records_mut()[index as usize]
    }

    /// Like a float: the position of the top bit, then the next few bits.
    #[inline(always)]
    fn class_of(size: u64) -> usize {
        let shift = (size | 1 << R::SUBCLASS_BITS).ilog2() - R::SUBCLASS_BITS;
        ((shift as usize) << R::SUBCLASS_BITS) + (size >> shift) as usize
    }

    /// A gap of at least `size`, close to the smallest, in constant time. It can miss one that
    /// [`Self::search`] finds.
    #[inline(always)]
    pub(super) fn find(&self, size: u64) -> Option<u32> {
        let class = Self::class_of(size);
        let mut index = self.table.heads()[class];
        let (mut best, mut least_waste) = (END, i64::MAX as u64);
        for _ in 0..OWN_CLASS_LOOKS {
            if index == END {
                break;
            }
            let gap = self.at(index);
            // Too small a gap wraps to more waste than any that fits.
            let waste = gap.size.wrapping_sub(size);
            if waste == 0 {
                return Some(index);
            }
            if waste < least_waste {
                (best, least_waste) = (index, waste);
            }
            index = gap.next;
        }
        if best != END {
            return Some(best);
        }
        self.stocked_from(class + 1).map(|class| self.table.heads()[class])
    }

    /// Looks at every gap that might hold the block, so that no request is refused in error.
    #[cold]
    pub(super) fn search(&self, size: u64, align: u64) -> Option<u32> {
        self.at_least(size).find(|&index| {
            let gap = self.at(index);
            gap.size >= size && gap.offset.wrapping_neg() & (align - 1) <= gap.size - size
        })
    }

    /// Every gap of at least `size` and perhaps some just below it, smaller classes first.
    pub(super) fn at_least(&self, size: u64) -> impl Iterator<Item = u32> {
        let first = self.stocked_from(Self::class_of(size));
        core::iter::successors(first, |class| self.stocked_from(class + 1))
            .flat_map(|class| self.in_class(class))
    }

    fn in_class(&self, class: usize) -> impl Iterator<Item = u32> {
        let linked = |index: u32| (index != END).then_some(index);
        core::iter::successors(linked(self.table.heads()[class]), move |&index| {
            linked(self.at(index).next)
        })
    }

    pub(super) fn largest(&self) -> u64 {
        let Some(word) = self.stocked_words.checked_ilog2() else { return 0 };
        let class = word * 64 + self.table.stocked()[word as usize].ilog2();
        self.in_class(class as usize).map(|index| self.at(index).size).max().unwrap_or(0)
    }

    #[inline(always)]
    fn stocked_from(&self, class: usize) -> Option<usize> {
        let mut word = class / 64;
        let mut classes = self.table.stocked()[word] & (u64::MAX << (class % 64));
        if classes == 0 {
            let words = self.stocked_words & (u64::MAX - 1) << word;
            if words == 0 {
                return None;
            }
            word = words.trailing_zeros() as usize;
            classes = self.table.stocked()[word];
        }
        Some(word * 64 + classes.trailing_zeros() as usize)
    }

    #[inline(always)]
    fn file(&mut self, index: u32, size: u64) {
        let class = Self::class_of(size);
        let next = core::mem::replace(&mut self.table.heads_mut()[class], index);
        self.table.stocked_mut()[class / 64] |= 1 << (class % 64);
        self.stocked_words |= 1 << (class / 64);
        let record = self.at_mut(index);
        (record.size, record.previous, record.next) = (size, HEAD | class as u32, next);
        self.at_mut(next).previous = index;
    }

    #[inline(always)]
    fn unfile(&mut self, &Record { previous, next, .. }: &Record) {
        self.at_mut(next).previous = previous;
        if previous & HEAD == 0 {
            self.at_mut(previous).next = next;
            return;
        }
        let class = (previous & !HEAD) as usize;
        self.table.heads_mut()[class] = next;
        let classes = &mut self.table.stocked_mut()[class / 64];
        *classes &= !(u64::from(next == END) << (class % 64));
        let emptied = *classes == 0;
        self.stocked_words &= !(u64::from(emptied) << (class / 64));
    }

    #[inline(always)]
    fn take_spare(&mut self) -> Option<u32> {
        let index = self.spare;
        if index == END {
            return self.append();
        }
        self.spare = self.at(index).next;
        Some(index)
    }

    #[cold]
    fn append(&mut self) -> Option<u32> {
        loop {
            let index = self.table.records().len() as u32;
            if index == HEAD || !self.table.try_push(Record::BLANK) {
                return None;
            }
            if index > EDGE {
                return Some(index);
            }
        }
    }

    #[inline(always)]
    fn give_spare(&mut self, index: u32) {
        self.at_mut(index).next = core::mem::replace(&mut self.spare, index);
    }

    /// Adds a range that merges with no other. `None` means that there is no record for it.
    pub(super) fn add_range(&mut self, range: Range<u64>) -> Option<u32> {
        let index = self.take_spare()?;
        *self.at_mut(index) = Record { offset: range.start, ..Record::BLANK };
        self.file(index, range.end - range.start);
        Some(index)
    }

    #[cfg(feature = "alloc")]
    pub(super) fn is_whole_range(&self, index: u32) -> bool {
        self.at(index).left == EDGE && self.at(index).right == EDGE
    }

    #[cfg(feature = "alloc")]
    pub(super) fn remove_range(&mut self, index: u32) {
        debug_assert!(self.is_whole_range(index));
        let gap = *self.at(index);
        self.unfile(&gap);
        self.give_spare(index);
    }

    /// Turns the first `size` bytes of a gap into a block, which keeps the gap's record. `None`
    /// means that there is no record for the rest, and that nothing changed.
    #[inline(always)]
    pub(super) fn take_start(&mut self, index: u32, size: u64) -> Option<u32> {
        let gap = *self.at(index);
        if gap.size == size {
            self.unfile(&gap);
        } else {
            let rest = self.take_spare()?;
            self.unfile(&gap);
            self.split(index, &gap, size, rest);
        }
        self.at_mut(index).previous = TAKEN;
        Some(index)
    }

    /// As [`Self::take_start`], for a block that starts `padding` bytes into the gap.
    #[inline(never)]
    pub(super) fn take_inside(&mut self, index: u32, padding: u64, size: u64) -> Option<u32> {
        let gap = *self.at(index);
        let block = self.take_spare()?;
        if gap.size > padding + size {
            // Makes sure of the second record before anything changes.
            let rest = self.take_spare();
            self.give_spare(rest.unwrap_or(block));
            rest?;
        }
        self.unfile(&gap);
        self.split(index, &gap, padding, block);
        self.file(index, padding);
        self.take_start(block, size)
    }

    /// Cuts a block down to `size`, and returns the record of the rest as a block of its own.
    #[cfg(feature = "alloc")]
    pub(super) fn cut_block(&mut self, index: u32, size: u64) -> Option<u32> {
        let (whole, rest) = (*self.at(index), self.take_spare()?);
        self.split(index, &whole, size, rest);
        let rest_size = self.at(rest).size;
        self.take_start(rest, rest_size)
    }

    /// Cuts record `index` down to `size`, and files what follows as the gap `rest`.
    #[inline(always)]
    fn split(&mut self, index: u32, whole: &Record, size: u64, rest: u32) {
        let first = self.at_mut(index);
        (first.size, first.right) = (size, rest);
        self.at_mut(whole.right).left = rest;
        let second = self.at_mut(rest);
        (second.offset, second.left, second.right) = (whole.offset + size, index, whole.right);
        self.file(rest, whole.size - size);
    }

    /// Turns a block into a gap, and returns that gap after merging it with its neighbours.
    #[inline(always)]
    pub(super) fn give_back(&mut self, index: u32) -> Range<u64> {
        let mut merged = *self.at(index);
        let left = *self.at(merged.left);
        if left.is_free() {
            self.unfile(&left);
            self.give_spare(merged.left);
            (merged.offset, merged.left) = (left.offset, left.left);
            merged.size += left.size;
            self.at_mut(left.left).right = index;
        }
        let right = *self.at(merged.right);
        if right.is_free() {
            self.unfile(&right);
            self.give_spare(merged.right);
            merged.right = right.right;
            merged.size += right.size;
            self.at_mut(right.right).left = index;
        }
        let record = self.at_mut(index);
        (record.offset, record.left, record.right) = (merged.offset, merged.left, merged.right);
        self.file(index, merged.size);
        merged.offset..merged.end()
    }
}
