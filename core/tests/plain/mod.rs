//! The simplest backing that holds data, so that workspaces can be tested without the shell.

use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};
use tenure_core::backing::{Backing, Geometry, Host, Paging};
use tenure_core::{BackingError, MIB};

const PAGE: u64 = 2 * MIB;
const BYTES: u64 = if cfg!(miri) { 8 * MIB } else { 512 * MIB };

pub type Workspace = tenure_core::workspace::Workspace<Plain>;

/// One mapping, whose pages arrive at their first use and stay.
pub struct Plain(MmapRaw);

impl Default for Plain {
    fn default() -> Self {
        Self(MmapOptions::new().len((BYTES + PAGE) as usize).map_anon().unwrap().into())
    }
}

// SAFETY: the range lies in a private mapping that can be read and written until it is dropped.
unsafe impl Backing for Plain {
    type Place = Host;

    fn reserve(&mut self, _: Option<u64>) -> Result<Geometry, BackingError> {
        let start = (self.0.as_mut_ptr().expose_provenance() as u64).next_multiple_of(PAGE);
        Ok(Geometry::new(Paging::InPlace, start..start + BYTES, PAGE, 64))
    }

    fn commit(&mut self, _: Range<u64>) -> Result<(), BackingError> {
        Ok(())
    }

    fn release(&mut self, _: Range<u64>) -> Result<(), BackingError> {
        Ok(())
    }
}
