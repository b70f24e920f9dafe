//! What an operator takes from the arena beside its tensors.

use super::cmsis_nn;
use super::records::{options_and_data, tensor_record};
use crate::tflite::file::builtin::Builtin::*;
use crate::tflite::file::schema::Type;
use crate::tflite::graph::{Call, Storage, Tensor, product};
use crate::tflite::runtime::Build;
use crate::tflite::{ALIGNMENT, padded};

#[derive(Default)]
pub(crate) struct Needs {
    /// Its parsed options.
    pub(crate) options: u64,
    /// What its kernel keeps from when it is created, and from when it is prepared.
    pub(crate) initial: u64,
    pub(crate) prepared: u64,
    /// The buffers that it has while it runs.
    pub(crate) scratch: Vec<u64>,
    /// What it has only while it is prepared.
    pub(crate) temporary: u64,
}

/// Of an unknown kernel, nothing is counted.
pub(crate) fn needs(call: Call, build: Build) -> Needs {
    let Some((options, data)) = options_and_data(call.operator.builtin, build) else {
        return Needs::default();
    };
    let temporary = temporary(call, build);
    let mut needs = Needs { options, initial: padded(data), temporary, ..Needs::default() };
    // With an operand missing, the interpreter refuses the model.
    needs.prepare(call, build);
    needs
}

/// The records of the tensors that a kernel looks at. Some look twice.
fn temporary(call: Call, build: Build) -> u64 {
    let record = |tensor| tensor_record(tensor, build);
    let once: u64 = call.operands().map(record).sum();
    let input = |index| call.input(index).map_or(0, record);
    match call.operator.builtin {
        ARG_MAX | ARG_MIN | MAXIMUM | MINIMUM | NEG | PACK | UNPACK => 0,
        CONV_2D | DEPTHWISE_CONV_2D => 2 * once - input(2),
        TRANSPOSE_CONV => 2 * (once - input(0)) - input(3),
        MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN => 2 * once,
        AVERAGE_POOL_2D if build.is_cmsis_nn() => 2 * once,
        CONCATENATION | TANH => once + input(0),
        _ => once,
    }
}

fn words(count: u64) -> u64 {
    count.saturating_mul(4)
}

/// A list of dimensions.
fn dimensions(tensor: &Tensor) -> u64 {
    words(1 + tensor.shape.len() as u64)
}

impl Needs {
    /// All its scratch buffers, side by side.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().fold(0, |sum, &size| sum.saturating_add(padded(size)))
    }

    /// What stays in the arena.
    pub(crate) fn kept(&self) -> u64 {
        self.prepared.saturating_add(self.options.next_multiple_of(4) + self.initial)
    }

    fn keep(&mut self, count: u64, bytes: u64) {
        self.prepared = self.prepared.saturating_add(product(&[count, padded(bytes)]));
    }

    fn prepare(&mut self, call: Call, build: Build) -> Option<()> {
        let (builtin, input, output) = (call.operator.builtin, call.input(0)?, call.output()?);
        let is_quantized = matches!(output.kind, Type::INT8 | Type::INT16);
        let is_int8 = output.kind == Type::INT8;
        if builtin.resizes() {
            self.keep(1, dimensions(output));
        }
        match builtin {
            CONV_2D | DEPTHWISE_CONV_2D | AVERAGE_POOL_2D => self.window(call, build)?,
            TRANSPOSE_CONV => self.transposed(call, build)?,
            FULLY_CONNECTED => self.fully_connected(call, build)?,
            BATCH_MATMUL => {
                for (index, is_copied) in [call.flag(0), !call.flag(1)].into_iter().enumerate() {
                    let operand = call.input(index)?;
                    for bytes in [3 * build.word(), dimensions(operand), operand.bytes()] {
                        self.keep(is_copied.into(), bytes);
                    }
                }
                self.keep(is_quantized.into(), 28);
                if build == Build::Helium && is_int8 {
                    self.scratch.push(words(*output.shape.last()?));
                }
            }
            SVDF => {
                let filters = *call.input(1)?.shape.first()?;
                self.scratch.push(product(&[4, *input.shape.first()?, filters]));
                if is_int8 {
                    self.scratch.push(words(output.elements()));
                    self.keep((build == Build::Helium).into(), words(filters));
                }
            }
            UNIDIRECTIONAL_SEQUENCE_LSTM => {
                let (state, is_fused) = (call.input(19)?, build.is_cmsis_nn() && is_quantized);
                self.scratch = vec![state.bytes(); if is_fused { 3 } else { 4 }];
                let sums = product(&[if is_int8 { 4 } else { 8 }, *output.shape.last()?]);
                self.keep(if is_fused { 8 } else { 0 }, sums);
            }
            MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN => {
                if is_quantized && matches!(builtin, MEAN | SUM) {
                    self.scratch.push(words(output.elements()));
                }
                self.scratch
                    .extend([input.shape.len() as u64, call.input(1)?.elements()].map(words));
            }
            MIRROR_PAD => self.scratch = vec![words(input.shape.len() as u64); 2],
            ADD_N => {
                self.scratch.push(build.word() * call.operator.inputs.len() as u64);
                self.keep(is_int8.into(), 40);
            }
            // Two tables of 513 values.
            SOFTMAX if input.kind == Type::INT16 => self.keep(2, 1026),
            CUMSUM if is_int8 => self.keep(1, 36),
            LOG_SOFTMAX if is_int8 => self.keep(1, build.pick(28, 40)),
            EMBEDDING_LOOKUP => self.keep(1, ALIGNMENT),
            RESHAPE if output.was_stretched() => self.keep(1, dimensions(output)),
            _ => {}
        }
        Some(())
    }

    fn window(&mut self, call: Call, build: Build) -> Option<()> {
        let output = call.output()?;
        if let Some(filter) = call.input(1) {
            // A multiplier and a shift for each channel, which the reference keeps for floats too.
            if !build.is_cmsis_nn() || output.kind != Type::FLOAT32 {
                self.keep(2, words(*output.shape.last()?));
            }
            self.unpack(filter, build);
        }
        if build.is_cmsis_nn()
            && let size @ 1.. = cmsis_nn::window_scratch(call, build)?
        {
            self.scratch.push(size);
        }
        Some(())
    }

    /// The reference kernels widen 4-bit weights each time that they run.
    fn unpack(&mut self, filter: &Tensor, build: Build) {
        if filter.kind == Type::INT4 && !build.is_cmsis_nn() {
            self.scratch.push(filter.elements());
        }
    }

    fn transposed(&mut self, call: Call, build: Build) -> Option<()> {
        let output = call.output()?;
        self.keep(2, words(*call.input(1)?.shape.first()?));
        match output.kind {
            Type::INT8 if build.is_cmsis_nn() => {
                self.scratch.extend(cmsis_nn::transposed_scratch(call, build)?)
            }
            Type::INT8 => self.scratch.push(words(output.elements())),
            Type::INT16 => {
                self.scratch.push(product(&[8, output.elements()]));
                let narrow_bias = call.input(3).filter(|bias| bias.kind == Type::INT16);
                self.scratch.extend(narrow_bias.map(|bias| product(&[8, bias.elements()])));
            }
            _ => {}
        }
        Some(())
    }

    fn fully_connected(&mut self, call: Call, build: Build) -> Option<()> {
        let (filter, output) = (call.input(1)?, call.output()?);
        let (depth, units) = (*filter.shape.last()?, *output.shape.last()?);
        let is_per_channel = filter.scales > 1 && output.kind != Type::FLOAT32;
        self.keep(if is_per_channel { 2 } else { 0 }, words(filter.scales));
        self.unpack(filter, build);
        if !build.is_cmsis_nn() || (output.kind, filter.kind) != (Type::INT8, Type::INT8) {
            return Some(());
        }
        let is_constant = |tensor: &Tensor| matches!(tensor.storage, Storage::Constant(_));
        if output.shape.len() > 2 && depth.is_multiple_of(4) {
            // It runs as a convolution, which wants a multiplier and a shift for each channel.
            if !is_per_channel {
                self.scratch.push(product(&[8, units]));
            }
            self.scratch.extend(cmsis_nn::pointwise_scratch(depth, build));
        } else if build == Build::Helium {
            // The sum of each row of weights.
            if is_constant(filter) && call.input(2).is_none_or(is_constant) {
                self.keep(1, words(units));
            } else {
                self.scratch.push(words(units));
            }
        }
        Some(())
    }
}
