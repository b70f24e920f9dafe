//! The rows of a trace in CSV. Whatever records or converts a trace writes them through this.

use core::fmt::Write;

use crate::labels::EARLIER;

/// The most rows that a trace may have, empty ones included.
pub const MAX_ROWS: u64 = 50_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Row {
    Request {
        id: u64,
        size: u64,
    },
    /// A block that is older than the file.
    Earlier {
        id: u64,
        size: u64,
    },
    Refused {
        size: u64,
    },
    Free {
        id: u64,
    },
    EndStep,
}

/// How much a trace says about the code that made each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Columns {
    Plain,
    Labels,
    Stacks,
}

impl Columns {
    pub const fn header(self) -> &'static str {
        match self {
            Self::Plain => "op,id,bytes\n",
            Self::Labels => "op,id,bytes,label\n",
            Self::Stacks => "op,id,bytes,label,stack,frames\n",
        }
    }

    /// Gives `write` the pieces of one line, and allocates nothing. If the row and the columns call
    /// for it, `origin` is asked for the cells after `bytes`, quoted and with commas between them.
    pub fn write<'a, R>(
        self,
        row: Row,
        origin: impl FnOnce() -> &'a str,
        write: impl FnOnce(&[&str]) -> R,
    ) -> R {
        let mut start = heapless::String::<64>::new();
        // Two numbers of 20 digits fit.
        let _ = match row {
            Row::Request { id, size } | Row::Earlier { id, size } => write!(start, "a,{id},{size}"),
            Row::Refused { size } => write!(start, "refused,,{size}"),
            Row::Free { id } => write!(start, "f,{id},"),
            Row::EndStep => write!(start, "s,,"),
        };
        let after_label = if self == Self::Stacks { ",,\n" } else { "\n" };
        match row {
            _ if self == Self::Plain => write(&[&start, "\n"]),
            Row::Request { .. } | Row::Refused { .. } => write(&[&start, ",", origin(), "\n"]),
            Row::Earlier { .. } => write(&[&start, ",", EARLIER, after_label]),
            Row::Free { .. } | Row::EndStep => write(&[&start, ",", after_label]),
        }
    }
}
