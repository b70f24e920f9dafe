//! A layout's offsets in row-major order.

use super::MAX_RANK;
use super::layout::Layout;

/// Goes through a layout by *runs*: the longest stretches whose elements are evenly spaced. A
/// contiguous layout is one run, whatever its rank.
#[derive(Clone)]
pub(super) struct Walk {
    /// The offset of the next element, while `left_in_run` is not 0.
    at: usize,
    left_in_run: usize,
    pub stride: usize,
    run_len: usize,
    next_run: usize,
    runs: usize,
    origin: usize,
    /// The size and stride of the axes that count runs, innermost first.
    outer: heapless::Vec<(usize, usize), MAX_RANK>,
}

impl Walk {
    /// Starts at a row-major position, which is at most the layout's length.
    #[inline]
    pub(super) fn new(layout: &Layout, position: usize) -> Self {
        let mut walk = Self {
            at: 0,
            left_in_run: 0,
            stride: 1,
            run_len: 1,
            next_run: 0,
            runs: 0,
            origin: layout.offset,
            outer: heapless::Vec::new(),
        };
        if position < layout.shape.len() {
            let mut axes = layout.merged_axes();
            (walk.run_len, walk.stride) = axes.next().unwrap_or((1, 1));
            walk.outer.extend(axes);
            walk.runs = walk.outer.iter().map(|&(size, _)| size).product();
            if position > 0 {
                walk.next_run = position / walk.run_len;
                walk.advance(position % walk.run_len);
            }
        }
        walk
    }

    #[inline]
    pub(super) fn remaining(&self) -> usize {
        self.left_in_run + (self.runs - self.next_run) * self.run_len
    }

    /// How many evenly spaced elements come next. It is 0 only at the end.
    #[inline]
    pub(super) fn ahead(&mut self) -> usize {
        if self.left_in_run == 0 && self.next_run < self.runs {
            self.at = self.start_of(self.next_run);
            self.left_in_run = self.run_len;
            self.next_run += 1;
        }
        self.left_in_run
    }

    /// Passes up to `most` elements of one run, and gives the first one's offset and their count.
    #[inline]
    pub(super) fn advance(&mut self, most: usize) -> Option<(usize, usize)> {
        let ahead = self.ahead();
        if ahead == 0 {
            return None;
        }
        let (first, count) = (self.at, most.min(ahead));
        // After a run's last element this may leave the layout, and is not used.
        self.at = first.wrapping_add(count.wrapping_mul(self.stride));
        self.left_in_run -= count;
        Some((first, count))
    }

    #[inline]
    fn start_of(&self, mut run: usize) -> usize {
        let Some((&(_, outermost), inner)) = self.outer.split_last() else { return self.origin };
        let mut offset = self.origin;
        for &(size, stride) in inner {
            offset += run % size * stride;
            run /= size;
        }
        offset + run * outermost
    }
}

impl Iterator for Walk {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.advance(1).map(|(offset, _)| offset)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining(), Some(self.remaining()))
    }

    #[inline]
    fn fold<B, F: FnMut(B, usize) -> B>(mut self, mut state: B, mut step: F) -> B {
        while let Some((first, count)) = self.advance(usize::MAX) {
            // With the stride a constant, the compiler makes the same loop as for a slice.
            state = match self.stride {
                1 => (0..count).fold(state, |state, i| step(state, first + i)),
                stride => (0..count).fold(state, |state, i| step(state, first + i * stride)),
            };
        }
        state
    }
}
