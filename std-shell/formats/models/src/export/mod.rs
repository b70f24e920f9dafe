//! A plan as text for other programs. A buffer's name is only ever data in it.

mod c;
mod csv;
mod names;
mod network;
mod rust;

use std::ops::Range;

use tenure_core::plan::{Plan, PlanError, Problem};

#[cfg(feature = "minimalloc")]
pub(super) use csv::without_text_mark;

#[cfg(feature = "tflite")]
pub(super) use names::c_prefix;

use super::{Bank, BankError, Network, banks};
use names::{Unique, identifier};

/// The version of the generated Rust and C.
const FORMAT: u32 = 1;
/// Few programs use every constant, and a formatter would make the file differ from the next one.
const ATTRIBUTES: &str = "#[allow(dead_code)]\n#[rustfmt::skip]";

/// A second name for a buffer's bytes, such as the output of a reshape that copies nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alias {
    /// The name.
    pub name: String,
    /// The buffer's index among the problem's items.
    pub buffer: usize,
}

/// Writes a plan as CSV, Rust constants or a C header.
///
/// ```
/// use tenure::plan::{Export, Item, Planner, Problem};
///
/// let mut problem = Problem::new();
/// problem.push(Item::new("input", 0..2, 64))?;
/// let mut csv = Vec::new();
/// Export::new(&problem, &Planner::new().solve(&problem)?)?.write_csv(&mut csv)?;
/// assert!(String::from_utf8(csv)?.contains("input,0,2,64,0"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    problem: &'a Problem,
    offsets: &'a [u64],
    height: u64,
    aliases: &'a [Alias],
    /// If there are any, they stand in for the offsets and the height.
    banks: &'a [Bank],
    network: Option<&'a Network>,
}

/// A buffer or an alias, as generated code lists it.
struct Slot<'a> {
    name: &'a str,
    /// Capitals, digits and underscores. No two slots have the same.
    identifier: String,
    /// 0 if there are no banks.
    bank: usize,
    offset: u64,
    size: u64,
    lifetime: Range<i64>,
}

impl<'a> Export<'a> {
    /// An export of `plan`.
    ///
    /// # Errors
    /// If `plan` is not valid for `problem`.
    pub fn new(problem: &'a Problem, plan: &'a Plan) -> Result<Self, PlanError> {
        let (offsets, height) = (plan.offsets(), problem.check(plan.offsets())?);
        Ok(Self { problem, offsets, height, aliases: &[], banks: &[], network: None })
    }

    /// An export of the result of [`place_in_banks`](super::place_in_banks), as Rust or C.
    ///
    /// # Errors
    /// If `banks` are not valid for `problem`.
    pub fn in_banks(problem: &'a Problem, banks: &'a [Bank]) -> Result<Self, BankError> {
        banks::verify(problem, banks)?;
        Ok(Self { problem, offsets: &[], height: 0, aliases: &[], banks, network: None })
    }

    /// Describes the model in generated Rust and C, so that a program can call its kernels.
    ///
    /// # Panics
    /// If one of its tensors names a buffer that the problem does not have.
    #[must_use]
    pub fn network(self, network: &'a Network) -> Self {
        let mut buffers = network.tensors.iter().filter_map(|tensor| tensor.buffer);
        assert!(buffers.all(|buffer| buffer < self.problem.items().len()), "a foreign network");
        Self { network: Some(network), ..self }
    }

    /// Lists these names too, after the buffers.
    ///
    /// # Panics
    /// If one of them names a buffer that the problem does not have.
    #[must_use]
    pub fn aliases(self, aliases: &'a [Alias]) -> Self {
        let buffers = self.problem.items().len();
        assert!(aliases.iter().all(|alias| alias.buffer < buffers), "a foreign alias");
        Self { aliases, ..self }
    }

    fn slots(&self) -> Vec<Slot<'a>> {
        let items = self.problem.items();
        let buffers = items.iter().map(|item| &item.name).zip(0..);
        let aliases = self.aliases.iter().map(|alias| (&alias.name, alias.buffer));
        let mut places: Vec<_> = self.offsets.iter().map(|&offset| (0, offset)).collect();
        places.resize(items.len(), (0, 0));
        for (index, bank) in self.banks.iter().enumerate() {
            bank.buffers.iter().for_each(|&(buffer, offset)| places[buffer] = (index, offset));
        }
        let mut unique = Unique::default();
        let slot = |(index, (name, buffer)): (usize, (&'a String, usize))| {
            let (identifier, (bank, offset)) =
                (unique.name(identifier(name), index), places[buffer]);
            let (size, lifetime) = (items[buffer].size, items[buffer].lifetime.clone());
            Slot { name, identifier, bank, offset, size, lifetime }
        };
        buffers.chain(aliases).enumerate().map(slot).collect()
    }

    /// What the names of each piece of memory end with, and its height.
    fn memories(&self) -> Vec<(String, u64)> {
        if self.banks.is_empty() {
            return vec![(String::new(), self.height)];
        }
        let memory = |bank: &Bank| (format!("_{}", bank.name.to_ascii_uppercase()), bank.height);
        self.banks.iter().map(memory).collect()
    }

    /// What the arena's address must be a multiple of, for aligned offsets to be aligned addresses.
    fn alignment(&self) -> u64 {
        const LARGEST_IN_RUST: u32 = 29;
        let powers = self.problem.items().iter().map(|item| item.alignment.trailing_zeros());
        1 << powers.fold(4, u32::max).min(LARGEST_IN_RUST)
    }
}
