//! Copies a strided array out in row-major order, one block of whole rows at a time.

use std::cmp::Reverse;

use crate::entry::{Entry, row_major_strides};

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// The stride in the data.
    from: usize,
    /// The stride in row-major order.
    to: usize,
}

pub(super) struct Gather {
    axes: Vec<Axis>,
    element_size: usize,
}

impl Gather {
    /// The array must have two elements or more.
    pub(super) fn new(entry: &Entry) -> Self {
        let axes = entry.shape.iter().zip(&entry.strides).zip(row_major_strides(&entry.shape));
        let axes = axes.map(|((&len, &from), to)| Axis { len, from, to });
        Self {
            axes: axes.filter(|axis| axis.len > 1).collect(),
            element_size: entry.data.dtype.size(),
        }
    }

    /// Copies elements from the row-major index `first` on, and returns how many. Each call must
    /// start where the last ended, with the same room.
    pub(super) fn copy(&self, data: &[u8], first: usize, into: &mut [u8]) -> usize {
        let room = into.len() / self.element_size;
        let index = |axis: &Axis| first / axis.to % axis.len;
        let start = self.axes.iter().map(|axis| index(axis) * axis.from).sum();

        let mut block: Vec<_> = self.axes.iter().copied().filter(|axis| axis.to <= room).collect();
        block[0].len = (block[0].len - index(&block[0])).min(room / block[0].to);
        let count = block[0].len * block[0].to;
        // The data may be far larger than any cache and the block is not, so the data sets the order.
        block.sort_by_key(|axis| (axis.len > 1, Reverse(axis.from)));
        match self.element_size {
            1 => copy_block::<1>(&block, &data.as_chunks().0[start..], into.as_chunks_mut().0),
            2 => copy_block::<2>(&block, &data.as_chunks().0[start..], into.as_chunks_mut().0),
            4 => copy_block::<4>(&block, &data.as_chunks().0[start..], into.as_chunks_mut().0),
            _ => copy_block::<8>(&block, &data.as_chunks().0[start..], into.as_chunks_mut().0),
        }
        count
    }
}

fn copy_block<const N: usize>(axes: &[Axis], from: &[[u8; N]], to: &mut [[u8; N]]) {
    let (axis, inner) = (axes[0], &axes[1..]);
    if inner.is_empty() {
        for index in 0..axis.len {
            to[index * axis.to] = from[index * axis.from];
        }
    } else {
        for index in 0..axis.len {
            copy_block(inner, &from[index * axis.from..], &mut to[index * axis.to..]);
        }
    }
}
