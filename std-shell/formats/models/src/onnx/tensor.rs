//! What is known of a tensor before the model runs.

use std::rc::Rc;

use super::kind::Kind;

/// Wide enough that no rule overflows on 64-bit attributes.
pub(super) type Dim = i128;

pub(super) const HIGHEST_RANK: usize = 32;
/// The values of tensors up to this size are followed, since models compute shapes with them.
pub(super) const MOST_VALUES: usize = 512;

/// A shape, and perhaps the values.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Shaped {
    pub(super) shape: Vec<Dim>,
    /// In row-major order. `f64` holds every integer that can be a real size.
    pub(super) values: Option<Rc<[f64]>>,
    /// For a sequence, the shape of each tensor in it.
    pub(super) parts: Option<Rc<[Vec<Dim>]>>,
}

impl From<Vec<Dim>> for Shaped {
    fn from(shape: Vec<Dim>) -> Self {
        Self { shape, values: None, parts: None }
    }
}

pub(super) fn count(shape: &[Dim]) -> Dim {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len))
}

/// Why no tensor can have this shape. Rules may assume that their inputs have no such fault.
pub(super) fn fault(shape: &[Dim]) -> Option<&'static str> {
    if shape.len() > HIGHEST_RANK {
        Some("has more than 32 dimensions")
    } else if shape.iter().any(|&len| len < 0) {
        Some("has a negative dimension")
    } else {
        let product = shape.iter().fold(1, |product: Dim, &len| product.saturating_mul(len.max(1)));
        (product > 1 << 56).then_some("has more than 2^56 elements")
    }
}

impl Shaped {
    /// The values are kept if they are few and fill the shape.
    pub(super) fn with(shape: Vec<Dim>, values: Option<Rc<[f64]>>) -> Self {
        let fits = |values: &Rc<[f64]>| {
            values.len() <= MOST_VALUES && values.len() as Dim == count(&shape)
        };
        Self { values: values.filter(fits), shape, parts: None }
    }

    pub(super) fn vector(values: impl Iterator<Item = f64>) -> Self {
        let values: Rc<[f64]> = values.collect();
        Self::with(vec![values.len() as Dim], Some(values))
    }

    /// If the tensor is small, `value_at` gives its value at each index.
    pub(super) fn computed(shape: Vec<Dim>, value_at: impl Fn(&[Dim]) -> Option<f64>) -> Self {
        if fault(&shape).is_some() || count(&shape) > MOST_VALUES as Dim {
            return shape.into();
        }
        let mut index = vec![0; shape.len()];
        let value = |mut flat: Dim| {
            for (place, len) in index.iter_mut().zip(&shape).rev() {
                (flat, *place) = (flat / len, flat % len);
            }
            value_at(&index)
        };
        Self { values: (0..count(&shape)).map(value).collect(), shape, parts: None }
    }

    /// The value at `index`, with broadcasting.
    pub(super) fn at(&self, index: &[Dim]) -> Option<f64> {
        let values = self.values.as_ref()?;
        let mut flat = 0;
        for (&place, &len) in
            index[index.len().checked_sub(self.shape.len())?..].iter().zip(&self.shape)
        {
            let place = if len == 1 { 0 } else { place };
            flat = flat * len + Some(place).filter(|place| (0..len).contains(place))?;
        }
        values.get(flat as usize).copied()
    }
}

/// A tensor as the nodes after it see it.
#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    pub(super) kind: Kind,
    pub(super) shaped: Option<Shaped>,
    /// Its index among the lifetimes. A constant has none.
    pub(super) planned: Option<usize>,
}

impl Value {
    pub(super) fn parts(&self) -> usize {
        self.shaped.as_ref().and_then(|shaped| shaped.parts.as_ref()).map_or(0, |parts| parts.len())
    }
}
