//! Steps through a model's operators as TFLite Micro does when it marks lifetimes.

use std::ops::Range;

use super::window::Window;
use super::{Call, Graph, Storage};
use crate::model::{Budget, DEEPEST, Reuse};
use crate::tflite::ALIGNMENT;
use crate::tflite::file::builtin::Builtin::{
    CONV_2D, DEPTHWISE_CONV_2D, DEQUANTIZE, FULLY_CONNECTED,
};
use crate::{Lifetimes, ModelError};

type Result<T> = std::result::Result<T, ModelError>;

/// When each tensor is alive and each operator runs.
#[derive(Default)]
pub(crate) struct Schedule {
    pub(crate) lifetimes: Lifetimes,
    /// For each of the graph's tensors, its index among the lifetimes.
    pub(crate) planned: Vec<Option<usize>>,
    /// For each operator, from its first run to its last. One that never runs has -1..0.
    pub(crate) steps: Vec<Range<i64>>,
    /// A tensor that is read before anything has written it, and so shows where it was placed.
    pub(crate) unwritten: Option<usize>,
}

struct Walk<'w, 'a> {
    graph: &'w Graph<'a>,
    schedule: Schedule,
    budget: &'w mut Budget,
    is_written: Vec<bool>,
    callers: Vec<usize>,
    step: i64,
}

impl Schedule {
    pub(crate) fn of(graph: &Graph, budget: &mut Budget) -> Result<Self> {
        let mut schedule = Self { steps: vec![-1..0; graph.operators.len()], ..Self::default() };
        for tensor in &graph.tensors {
            let refuse = |reason| ModelError::BadTensor { name: tensor.name.clone(), reason };
            let (elements, bytes) = (tensor.elements(), tensor.bytes());
            let mut planned = None;
            if tensor.storage == Storage::Arena && elements != 0 {
                tensor.kind.size().ok_or_else(|| refuse("has an element type of no known size"))?;
                let size = bytes.checked_next_multiple_of(ALIGNMENT);
                let size = size.ok_or_else(|| refuse("has more than 2^64 bytes"))?;
                let name = tensor.name.clone();
                planned = Some(schedule.lifetimes.add(name, elements, bytes, size, ALIGNMENT));
            }
            schedule.planned.push(planned);
        }
        let is_written = schedule.planned.iter().map(Option::is_none).collect();
        let mut walk = Walk { graph, schedule, budget, is_written, callers: Vec::new(), step: 0 };
        walk.subgraph(0)?;
        Ok(walk.schedule)
    }
}

impl Walk<'_, '_> {
    fn subgraph(&mut self, index: usize) -> Result<()> {
        let subgraph = self.graph.subgraphs.get(index);
        let subgraph = subgraph.ok_or(ModelError::Damaged("a subgraph is missing"))?;
        if self.callers.contains(&index) || self.callers.len() > DEEPEST {
            return Err(ModelError::Damaged("its subgraphs call themselves, or nest over 32 deep"));
        }
        self.budget.spend(8 + subgraph.inputs.len() + subgraph.outputs.len())?;
        self.callers.push(index);
        self.mark(&subgraph.inputs, Lifetimes::write);
        subgraph.inputs.iter().for_each(|&input| self.is_written[input] = true);
        subgraph.operators.clone().try_for_each(|operator| self.operator(operator))?;
        self.expect_written(&subgraph.outputs);
        self.mark(&subgraph.outputs, Lifetimes::keep);
        self.callers.pop();
        Ok(())
    }

    fn operator(&mut self, index: usize) -> Result<()> {
        let call = self.graph.call(index);
        let (builtin, outputs) = (call.operator.builtin, &call.operator.outputs);
        let inputs: Vec<_> = call.operator.inputs.iter().flatten().copied().collect();
        self.budget.spend(8 + call.operator.inputs.len() + outputs.len())?;

        self.step += 1;
        let start = self.step;
        self.expect_written(&inputs);
        self.mark(outputs, Lifetimes::write);
        outputs.iter().for_each(|&output| self.is_written[output] = true);
        for field in 0..builtin.calls() {
            let options = call.operator.options;
            let options = options.ok_or(ModelError::Damaged("control flow names no subgraph"))?;
            self.step += 1;
            self.subgraph(options.u32(field)? as usize)?;
        }
        self.mark(&inputs, Lifetimes::read);
        self.mark(outputs, Lifetimes::read);

        let Schedule { lifetimes, planned, steps, .. } = &mut self.schedule;
        steps[index] =
            (if steps[index].end == 0 { start } else { steps[index].start })..self.step + 1;
        if let Some(input) = inputs.first().and_then(|&input| planned[input]) {
            lifetimes.reread(input, reads_of_input(call).unwrap_or(1).saturating_sub(1));
        }
        let (reuse, sources) = match builtin {
            _ if builtin.is_view() => (Reuse::View, 1),
            _ if builtin.is_binary() || builtin.is_unary() && builtin != DEQUANTIZE => {
                (Reuse::Overwrite, 2)
            }
            _ => return Ok(()),
        };
        if let [output] = outputs[..]
            && let Some(output) = planned[output]
        {
            let sources = call.operator.inputs.iter().take(sources).flatten();
            for input in sources.filter_map(|&input| planned[input]) {
                lifetimes.offer(reuse, input, output);
            }
        }
        Ok(())
    }

    fn expect_written(&mut self, tensors: &[usize]) {
        let unwritten = tensors.iter().copied().find(|&tensor| !self.is_written[tensor]);
        self.schedule.unwritten = self.schedule.unwritten.or(unwritten);
    }

    fn mark(&mut self, tensors: &[usize], mark: fn(&mut Lifetimes, usize, i64)) {
        let Schedule { lifetimes, planned, .. } = &mut self.schedule;
        for tensor in tensors.iter().filter_map(|&index| planned[index]) {
            mark(lifetimes, tensor, self.step);
        }
    }
}

/// How often an operator with a filter reads each element of its first input.
fn reads_of_input(call: Call) -> Option<u64> {
    if call.operator.builtin == FULLY_CONNECTED {
        return call.input(1)?.shape.first().copied();
    }
    let window = Window::of(call)?;
    let filter = match call.operator.builtin {
        CONV_2D | DEPTHWISE_CONV_2D => {
            call.input(1)?.elements().checked_div(window.input_channels)?
        }
        _ => window.area(),
    };
    Some(filter / (window.x.stride * window.y.stride))
}
