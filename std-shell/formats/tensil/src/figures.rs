//! How much memory a compilation takes.

use std::fmt;

use crate::Clamps;

/// The use of a bank, or of all banks for one purpose, in vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// In use now.
    pub in_use: u64,
    /// The most in use at once.
    pub max: u64,
    /// The sum of all allocations. Blends add nothing.
    pub aggregate: u64,
}

impl Usage {
    pub(super) fn take(&mut self, vectors: u64) {
        self.in_use += vectors;
        self.max = self.max.max(self.in_use);
        self.aggregate = self.aggregate.saturating_add(vectors);
    }

    /// Of this layer and then the `next`.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self {
            in_use: next.in_use,
            max: self.max.max(next.max),
            aggregate: self.aggregate.saturating_add(next.aggregate),
        }
    }
}

/// A summary, which prints as a table. Temporaries are not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// The scalars in a vector.
    pub(crate) array_size: u64,
    /// Inputs, outputs and activations.
    pub variables: Usage,
    /// Emitted constants. The aggregate is the length of the stream.
    pub constants: Usage,
    /// The constants' elements, without padding.
    pub constant_scalars: u64,
    /// The mean over constants of the share of their vectors that elements fill. 0 with none.
    pub utilisation: f64,
    /// Scalars above the data type's range.
    pub clamped_high: Clamps,
    /// Scalars below it.
    pub clamped_low: Clamps,
}

impl Figures {
    /// The share of the whole stream that elements fill, in which a large constant counts for more.
    pub fn weighted_utilisation(&self) -> f64 {
        self.constant_scalars as f64 / (self.constants.aggregate * self.array_size).max(1) as f64
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, usage) in [("variables", self.variables), ("constants", self.constants)] {
            for (figure, vectors) in [("max", usage.max), ("aggregate", usage.aggregate)] {
                let scalars = u128::from(vectors) * u128::from(self.array_size);
                writeln!(
                    f,
                    "{:<22} {vectors} vectors, {scalars} scalars",
                    format!("{name} {figure}")
                )?;
            }
        }
        writeln!(f, "constants unpadded     {} scalars", self.constant_scalars)?;
        let (mean, weighted) = (100.0 * self.utilisation, 100.0 * self.weighted_utilisation());
        writeln!(f, "constants utilisation  {mean:.1}% on average, {weighted:.1}% by size")?;
        for (end, clamps) in [("high", self.clamped_high), ("low", self.clamped_low)] {
            let (count, largest, mean) =
                (clamps.count, clamps.largest_excess, clamps.mean_excess());
            writeln!(
                f,
                "clamped {end:<14} {count} scalars, by {largest} at most and {mean} on average"
            )?;
        }
        Ok(())
    }
}
