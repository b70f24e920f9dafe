//! What became of earlier blocks of about a size. It chooses only how fast a block is served: the
//! account holds the bound whether a guess is right or wrong.

use tenure_core::MIB;

/// Four to a power of two of the size, for `malloc` and `calloc` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class(u16);

impl Class {
    pub(crate) fn of(size: u64, is_zeroed: bool) -> Self {
        let shift = (size | 4).ilog2() - 2;
        let step = (4 * u64::from(shift) + (size >> shift)).min(255) as u16;
        Self(2 * step + u16::from(is_zeroed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Habit {
    Unknown,
    Filled,
    /// Lending to it was wasted work.
    Sparse,
}

#[derive(Debug)]
pub(crate) struct Habits {
    of_class: [Habit; 512],
    /// The bytes that have been seen written, in all.
    proofs: u64,
    turns: u8,
}

impl Habits {
    pub(crate) const NONE: Self = Self { of_class: [Habit::Unknown; 512], proofs: 0, turns: 0 };

    pub(crate) fn of(&self, class: Class) -> Habit {
        self.of_class[usize::from(class.0)]
    }

    /// A block that was lent pages can look filled though it is not, so this clears no sparse class.
    pub(crate) fn note_filled(&mut self, class: Class, bytes: u64) {
        if self.of(class) == Habit::Unknown {
            self.of_class[usize::from(class.0)] = Habit::Filled;
        }
        self.count_written(bytes);
    }

    pub(crate) fn forget(&mut self, class: Class) {
        self.of_class[usize::from(class.0)] = Habit::Unknown;
    }

    pub(crate) fn note_sparse(&mut self, class: Class) {
        self.of_class[usize::from(class.0)] = Habit::Sparse;
    }

    pub(crate) fn count_written(&mut self, bytes: u64) {
        self.proofs = self.proofs.saturating_add(bytes);
    }

    /// True for one call in eight.
    pub(crate) fn takes_a_turn(&mut self) -> bool {
        self.turns = (self.turns + 1) % 8;
        self.turns == 0
    }

    /// A program that has filled less than this gains too little from huge pages to risk any.
    pub(crate) fn fills_memory(&self) -> bool {
        self.proofs >= 8 * MIB
    }
}
