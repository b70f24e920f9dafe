//! Finds the code that makes a request: its frames of Python, or else its native functions.
//!
//! A request only walks its stack and hashes it. Names and lines are worked out the first time that
//! a stack is seen, and later rows of the trace refer to it by number.

mod description;
mod native;
mod python;
mod symbols;

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt::Write;
use core::hash::Hasher;

use hashbrown::HashMap;
use rustc_hash::{FxBuildHasher, FxHasher};
use tenure_host::process::{Labeller, NewLabeller};

use description::{Bounded, Description};

/// Past this many, a new stack is written out in each of its rows.
const MOST_STACKS: usize = 1 << 18;
/// A description with every character doubled fits.
const LONGEST_CELLS: usize = 56 * 1024;

/// Looks for an interpreter. That takes the loader's lock, so the pool's must not be held.
pub(crate) fn prepare() -> NewLabeller {
    python::look_up();
    || Box::<Stacks>::default()
}

#[derive(Debug, Default)]
struct Stacks {
    /// For the hash of each stack that the file has, its label and number as cells.
    known: HashMap<u64, String, FxBuildHasher>,
    native: native::Stack,
    description: Description,
    cells: Bounded<LONGEST_CELLS>,
}

impl Labeller for Stacks {
    fn cells(&mut self) -> &str {
        let mut hasher = FxHasher::default();
        let is_python = python::hash(&mut hasher);
        if !is_python {
            self.native.capture(&mut hasher);
        }
        let key = hasher.finish();
        if self.known.contains_key(&key) {
            return &self.known[&key];
        }
        self.description.clear();
        if is_python {
            python::describe(&mut self.description);
        } else {
            self.native.describe(&mut self.description);
        }
        // With no memory to spare, the request goes unlabelled.
        if self.write_new(key).is_some() { &self.cells } else { ",," }
    }
}

impl Stacks {
    fn write_new(&mut self, key: u64) -> Option<()> {
        let (number, cells) = (self.known.len(), &mut self.cells);
        cells.truncate(0);
        tenure_text::labels::write_cell(cells, self.description.label()).ok()?;
        if number < MOST_STACKS { write!(cells, ",{number},") } else { write!(cells, ",,") }
            .ok()?;
        let short = cells.len();
        tenure_text::labels::write_cell(cells, self.description.frames()).ok()?;
        if number < MOST_STACKS {
            let mut kept = String::new();
            kept.try_reserve_exact(short).ok()?;
            kept.push_str(&cells[..short]);
            self.known.try_reserve(1).ok()?;
            self.known.insert(key, kept);
        }
        Some(())
    }
}
