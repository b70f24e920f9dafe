//! How a tensor's elements lie in vectors.

use crate::{GraphError, Result};

/// The order in which a model gives the axes of tensors of rank 4.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convention {
    /// Activations are N, C, H, W and weights Co, C, H, W.
    #[default]
    Onnx,
    /// Activations are N, H, W, C and weights H, W, C, Co, which is how both are stored.
    TensorFlow,
}

/// A tensor's shape, and its layout in vectors.
///
/// The innermost axis is padded to whole vectors. In a constant, so is the next, to a multiple of
/// `array_size`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dimensions {
    shape: Vec<u64>,
    /// The model's axes, from the outermost in memory to the innermost.
    order: &'static [usize],
    /// Whether the axis next to the innermost is padded too, so that the array loads whole tiles.
    is_tiled: bool,
    array_size: u64,
}

const AS_GIVEN: &[usize; 4] = &[0, 1, 2, 3];

pub(super) fn count_elements(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len))
}

pub(super) fn refuse_shape<T>(shape: &[u64], reason: &'static str) -> Result<T> {
    Err(GraphError::BadShape { shape: shape.to_vec(), reason })
}

impl Dimensions {
    pub(super) fn activation(
        shape: &[u64],
        convention: Convention,
        array_size: u64,
    ) -> Result<Self> {
        let order = if convention == Convention::Onnx { &[0, 2, 3, 1] } else { AS_GIVEN };
        Self::new(shape, order, false, array_size)
    }

    pub(super) fn constant(shape: &[u64], convention: Convention, array_size: u64) -> Result<Self> {
        let order = if convention == Convention::Onnx { &[2, 3, 1, 0] } else { AS_GIVEN };
        Self::new(shape, order, shape.len() > 1, array_size)
    }

    fn new(
        shape: &[u64],
        order_of_four: &'static [usize; 4],
        is_tiled: bool,
        array_size: u64,
    ) -> Result<Self> {
        let order = match shape.len() {
            rank @ (1 | 2) => &AS_GIVEN[..rank],
            4 => order_of_four,
            _ => return refuse_shape(shape, "is not of rank 1, 2 or 4"),
        };
        if !(1..=1 << 40).contains(&count_elements(shape)) {
            return refuse_shape(shape, "does not have from 1 to 2^40 elements");
        }
        Ok(Self { shape: shape.to_vec(), order, is_tiled, array_size })
    }

    /// The shape in the model's order.
    pub(crate) fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements, without padding.
    pub(crate) fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The size in vectors, with padding.
    pub fn vectors(&self) -> u64 {
        let innermost = self.order[self.order.len() - 1];
        let outer = self.axes().skip(1).map(|(_, _, padded)| padded).product::<u64>();
        outer * self.shape[innermost].div_ceil(self.array_size)
    }

    /// The vector that holds an element, and the element's position in it. Elements are counted
    /// row by row in memory order.
    pub fn locate(&self, element: u64) -> Option<(u64, u64)> {
        let (mut rest, mut place, mut stride) = (element, 0, 1u128);
        for (_, len, padded) in self.axes() {
            place += u128::from(rest % len) * stride;
            (rest, stride) = (rest / len, stride * u128::from(padded));
        }
        let width = u128::from(self.array_size);
        if rest == 0 { Some(((place / width) as u64, (place % width) as u64)) } else { None }
    }

    /// The index in the model's order of each stored scalar. In padding, it lies outside the shape.
    pub(super) fn indexes(&self) -> impl Iterator<Item = [u64; 4]> {
        let axes: Vec<_> = self.axes().collect();
        std::iter::successors(Some([0; 4]), move |&(mut index)| {
            for &(axis, _, padded) in &axes {
                index[axis] += 1;
                if index[axis] < padded {
                    return Some(index);
                }
                index[axis] = 0;
            }
            None
        })
    }

    /// From the innermost outwards: the model's axis, its length, and its length with padding.
    fn axes(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        self.order.iter().rev().enumerate().map(|(depth, &axis)| {
            let (len, is_padded) = (self.shape[axis], depth <= usize::from(self.is_tiled));
            (axis, len, if is_padded { len.next_multiple_of(self.array_size) } else { len })
        })
    }
}
