//! One module for each job at which we mean to beat a peer.

mod bump;
mod cycle;
mod device;
mod pool;
mod shared;

use anyhow::Result;

use crate::Arguments;
use crate::row::Row;

type Case = fn(&Arguments) -> Result<Vec<Row>>;

pub(crate) const ALL: [(&str, Case); 8] = [
    ("bump", |_| Ok(bump::run())),
    ("shared", |_| Ok(shared::run())),
    ("pool", |_| pool::run()),
    ("cycle", |_| cycle::run()),
    ("device-call", device::call),
    ("device-held", device::held),
    ("device-limit", device::limit),
    ("device-step", device::step),
];
