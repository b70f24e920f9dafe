//! Bulk conversion.

use anyhow::Result;

use crate::row::Row;

pub fn to_f16() -> Result<Vec<Row>> {
    anyhow::bail!("this case is not written yet")
}

pub fn to_bf16() -> Result<Vec<Row>> {
    anyhow::bail!("this case is not written yet")
}

pub fn large() -> Result<Vec<Row>> {
    anyhow::bail!("this case is not written yet")
}
