//! What a graph costs beside its tensors.

use std::ops::Add;

use crate::tflite::file::builtin::Builtin::*;
use crate::tflite::graph::window::Window;
use crate::tflite::graph::{Call, Graph, product};
use crate::tflite::runtime::{Runtime, kernels};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    /// Of records and kernel data.
    pub(super) bytes: u64,
    /// Multiplications and other steps of arithmetic.
    pub(super) work: u64,
    /// A rough count of instructions, which unlike `work` has the copying in it.
    pub(super) time: u64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, u64::saturating_add)
    }
}

impl Cost {
    pub(super) fn of(graph: &Graph, runtime: Runtime) -> Self {
        let build = runtime.sized_for()[0];
        let of_call = |call| {
            let (work, time) = effort(call).unwrap_or_default();
            Self { bytes: build.operator_record() + kernels::needs(call, build).kept(), work, time }
        };
        let bytes = build.tensor_record() * graph.tensors.len() as u64;
        graph.calls().map(of_call).fold(Self { bytes, ..Self::default() }, Add::add)
    }

    /// The bytes are not limited, as they count towards the arena.
    pub(super) fn is_within(self, most: Self) -> bool {
        self.work <= most.work && self.time <= most.time
    }

    pub(super) fn beyond(self, other: Self) -> Self {
        self.with(other, u64::saturating_sub)
    }

    fn with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            bytes: combine(self.bytes, other.bytes),
            work: combine(self.work, other.work),
            time: combine(self.time, other.time),
        }
    }
}

/// Its work and its time. The times are about those of CMSIS-NN on a Cortex-M4.
fn effort(call: Call) -> Option<(u64, u64)> {
    const CALL: u64 = 600;
    let output = call.output()?;
    let last = (*output.shape.last()?).max(1);
    // For each element of the output, and for each run of elements along its last axis.
    let (work, time, time_of_run) = match call.operator.builtin {
        CONV_2D | FULLY_CONNECTED => {
            let window = product(call.input(1)?.shape.get(1..)?).min(1 << 32);
            let is_copied = Window::of(call).is_some_and(|it| it.area() > 1);
            (window, 2 * window + 40, if is_copied { 6 * window } else { 0 })
        }
        builtin if builtin.has_window() => {
            let area = Window::of(call)?.area().min(1 << 32);
            (area, 6 * area + 30, 0)
        }
        SLICE => (0, 8, 20),
        CONCATENATION if call.option(0, 0)? == 1 => (0, 1, 0),
        CONCATENATION => (0, 1, 60 * call.operator.inputs.len() as u64),
        PAD => (0, 1, 0),
        TRANSPOSE => (0, 10, 0),
        builtin if builtin.is_view() => (0, 0, 0),
        _ => (1, 40, 0),
    };
    let elements = output.elements();
    let time = product(&[elements, time]).saturating_add(product(&[elements / last, time_of_run]));
    Some((product(&[elements, work]), time.saturating_add(CALL)))
}
