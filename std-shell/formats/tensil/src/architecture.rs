//! The accelerator, as a `.tarch` file describes it.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytes;
use serde::{Deserialize, Serialize};

use crate::{Bank, DataType, GraphError, Result};

const LONGEST_FILE: u64 = 1 << 20;

/// The contents of a `.tarch` file. Depths are in vectors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Architecture {
    /// How a scalar is stored.
    pub data_type: DataType,
    /// The scalars in a vector, at most 65,536.
    pub array_size: u64,
    /// The bank for inputs, outputs and activations.
    pub dram0_depth: u64,
    /// The bank for constants.
    pub dram1_depth: u64,
    /// On-chip memory, which the threads divide among them.
    pub local_depth: u64,
    /// The accumulators.
    pub accumulator_depth: u64,
    /// Only copied to the manifest.
    pub(crate) simd_registers_depth: u64,
    /// Only copied to the manifest.
    pub(crate) stride0_depth: u64,
    /// Only copied to the manifest.
    pub(crate) stride1_depth: u64,
    /// At least 1.
    pub number_of_threads: u64,
    /// Only copied to the manifest.
    pub(crate) thread_queue_depth: u64,
}

impl Architecture {
    /// The PYNQ-Z1 board. Change its fields to describe another.
    pub const PYNQ_Z1: Self = Self {
        data_type: DataType::Fp16Bp8,
        array_size: 8,
        dram0_depth: 1 << 20,
        dram1_depth: 1 << 20,
        local_depth: 8192,
        accumulator_depth: 2048,
        simd_registers_depth: 1,
        stride0_depth: 8,
        stride1_depth: 8,
        number_of_threads: 1,
        thread_queue_depth: 8,
    };

    /// Reads a `.tarch` file, which is a JSON object with these eleven keys. Other keys are
    /// ignored.
    ///
    /// # Errors
    /// [`GraphError::BadArchitecture`] if the input cannot be read, is larger than 1 MiB or is not
    /// such an object, or if a value is out of range.
    pub fn read(input: impl Read) -> Result<Self> {
        let mut limited = input.take(LONGEST_FILE + 1);
        let parsed = serde_json::from_reader(DecodeReaderBytes::new(&mut limited));
        if limited.limit() == 0 {
            return Err(GraphError::BadArchitecture("the file is larger than 1 MiB".to_owned()));
        }
        let architecture: Self =
            parsed.map_err(|error| GraphError::BadArchitecture(error.to_string()))?;
        architecture.check()?;
        Ok(architecture)
    }

    pub(super) fn check(&self) -> Result<()> {
        let depths = [self.dram0_depth, self.dram1_depth, self.local_depth, self.accumulator_depth];
        let fault = if !(1..=1 << 16).contains(&self.array_size) {
            "`array_size` must be from 1 to 65536"
        } else if self.number_of_threads == 0 {
            "`number_of_threads` must be at least 1"
        } else if depths.iter().any(|&depth| depth > 1 << 40) {
            "a bank's depth can be at most 2^40"
        } else {
            return Ok(());
        };
        Err(GraphError::BadArchitecture(fault.to_owned()))
    }

    pub(super) fn depth(&self, bank: Bank) -> u64 {
        match bank {
            Bank::Dram0 => self.dram0_depth,
            Bank::Dram1 => self.dram1_depth,
            Bank::Local => self.local_depth / self.number_of_threads,
            Bank::Accumulators => self.accumulator_depth,
            Bank::Temp => u64::MAX,
        }
    }
}
