//! Turns bytes into choices. Past their end every choice is 0.

pub(crate) struct Script<'a>(pub(crate) &'a [u8]);

impl Script<'_> {
    pub(crate) fn has_more(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number below `count`, which is at most 65,536.
    pub(crate) fn below(&mut self, count: usize) -> usize {
        let high = if count > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % count
    }

    pub(crate) fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A size below `2^bits`, with every magnitude about as likely. Round sizes come up often, so
    /// that blocks repeat and fit exactly.
    pub(crate) fn size(&mut self, bits: usize) -> u64 {
        let magnitude = self.below(bits) + 1;
        let fraction = if self.flag() { self.below(4) << 14 } else { self.below(1 << 16) };
        (((fraction as u128) << magnitude) >> 16) as u64
    }

    /// Takes out one of `items`, if there are any.
    pub(crate) fn remove<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len().min(1 << 16))))
    }
}
