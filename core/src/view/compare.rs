//! Exact and tolerant equality. Neither looks at strides, and in both a NaN matches nothing.

use super::{AnyView, View};
use crate::convert::Scalar;
use crate::dtype::Element;

/// The shapes and the values are equal.
impl<T: Element> PartialEq<View<'_, T>> for View<'_, T> {
    fn eq(&self, other: &View<'_, T>) -> bool {
        self.shape() == other.shape()
            && match (self.as_slice(), other.as_slice()) {
                (Some(ours), Some(theirs)) => ours == theirs,
                _ => self.iter().eq(other.iter()),
            }
    }
}

/// The types, the shapes and the values are equal.
impl PartialEq<AnyView<'_>> for AnyView<'_> {
    fn eq(&self, other: &AnyView<'_>) -> bool {
        (self.dtype(), self.shape()) == (other.dtype(), other.shape())
            && self.iter().eq(other.iter())
    }
}

impl AnyView<'_> {
    /// Whether the shapes are equal and each pair of values is within `tolerance`, whatever the
    /// types. Integers are not rounded first, so a tolerance of 0 is exact. An infinity matches
    /// itself.
    pub fn is_close<'b>(&self, other: impl Into<AnyView<'b>>, tolerance: f64) -> bool {
        let other = other.into();
        self.shape() == other.shape()
            && self.iter().zip(other).all(|(ours, theirs)| distance(ours, theirs) <= tolerance)
    }
}

impl<T: Element> View<'_, T> {
    /// As [`AnyView::is_close`].
    pub fn is_close<'b>(&self, other: impl Into<AnyView<'b>>, tolerance: f64) -> bool {
        AnyView::from(*self).is_close(other, tolerance)
    }
}

fn distance(left: Scalar, right: Scalar) -> f64 {
    match (left, right) {
        // The difference of two infinities would be NaN.
        _ if left == right => 0.0,
        (Scalar::F64(left), Scalar::F64(right)) => (left - right).abs(),
        _ => {
            let ((left, left_rest), (right, right_rest)) = (split(left), split(right));
            ((left - right) as f64 + (left_rest - right_rest)).abs()
        }
    }
}

/// An integer and a float that add up to the value.
fn split(value: Scalar) -> (i128, f64) {
    /// Past every 64-bit integer, and small enough that no difference overflows.
    const LIMIT: f64 = (1u128 << 65) as f64;
    match value {
        Scalar::Bool(value) => (value.into(), 0.0),
        Scalar::I64(value) => (value.into(), 0.0),
        Scalar::U64(value) => (value.into(), 0.0),
        Scalar::F64(value) if value.abs() < LIMIT => (value as i128, value - value as i128 as f64),
        Scalar::F64(value) => (0, value),
    }
}
