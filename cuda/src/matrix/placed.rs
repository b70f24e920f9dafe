//! A matrix as a kernel sees it.

use super::form::{Form, Layout};

/// A matrix at a device address. It stores at least one value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    pub(crate) form: Form,
    pub(crate) address: u64,
}

impl Placed {
    /// A dense matrix's bytes, read as its transpose.
    pub(crate) fn t(self) -> Self {
        Self { form: self.form.transposed(), ..self }
    }

    pub(crate) fn is_row_major(self) -> bool {
        self.form.layout == Some(Layout::RowMajor)
    }

    pub(crate) fn columns(self) -> u64 {
        self.address + self.form.columns_start() as u64
    }

    pub(crate) fn offsets(self) -> u64 {
        self.address + self.form.offsets_start() as u64
    }
}
