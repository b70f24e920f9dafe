//! Summing through a view.

use anyhow::Result;

use crate::row::Row;

pub fn run() -> Result<Vec<Row>> {
    anyhow::bail!("this case is not written yet")
}
