//! Nodes that run other graphs: branches, loops and calls of the model's own functions.

use std::iter::{once, repeat_with};
use std::mem;

use super::kind::Kind;
use super::proto::{Attributes, Function, Graph, Node};
use super::rules::{Call, Stuck};
use super::tensor::{Dim, Shaped, Value};
use super::walk::{Frame, Result, Walk};

/// The outputs, and why any of them has no shape.
type Outcome = (Vec<Value>, Option<Stuck>);

impl<'m> Walk<'m> {
    /// Walks the function's nodes as if they stood in the caller's place.
    pub(super) fn call(
        &mut self,
        node: &'m Node,
        function: &'m Function,
        inputs: Vec<Option<Value>>,
        mut attributes: Attributes<'m>,
    ) -> Result<()> {
        attributes.extend(function.defaults.iter().map(|default| (default.name, default)));
        let parameters = function.body.inputs.iter().map(|input| input.name);
        let scopes = vec![parameters.zip(inputs.into_iter().chain(repeat_with(|| None))).collect()];
        let prefix = format!("{}{}/", self.frame.prefix, node.outputs.first().unwrap_or(&""));
        let caller = mem::replace(&mut self.frame, Frame { scopes, attributes, prefix });
        let outputs = self.body(&function.body)?;
        self.frame = caller;
        node.outputs.iter().zip(outputs).try_for_each(|(name, value)| self.define(name, value))
    }

    pub(super) fn control_flow(&mut self, call: &Call<'m, '_>) -> Result<Outcome> {
        let (first_read, first_inner) = (self.reads.len(), self.lifetimes.len());
        let graph = |name| call.attribute(name).and_then(|attribute| attribute.graph.as_deref());
        let outcome =
            match (call.node.operator, graph("then_branch"), graph("else_branch"), graph("body")) {
                ("If", Some(then), Some(otherwise), _) => self.branch(call, then, otherwise)?,
                ("Loop", .., Some(body)) if call.inputs.len() >= 2 => self.repeat(call, body)?,
                _ => {
                    for graph in call.attributes.iter().filter_map(|(_, it)| it.graph.as_deref()) {
                        self.subgraph(graph, &[], true)?;
                    }
                    (Vec::new(), None)
                }
            };
        // What the subgraphs take from outside has to last through all of their runs.
        for &tensor in self.reads[first_read..].iter().filter(|&&tensor| tensor < first_inner) {
            self.lifetimes.read(tensor, self.step);
        }
        Ok(outcome)
    }

    /// Entering is a step, and so is leaving, in which results are copied out or round.
    fn subgraph(
        &mut self,
        graph: &'m Graph,
        arguments: &[Value],
        repeats: bool,
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        self.step += 1;
        let (inputs, outputs) = self.graph(graph, arguments)?;
        self.step += 1;
        self.keep(&outputs);
        if repeats {
            self.keep(&inputs);
        }
        Ok((inputs, outputs))
    }

    fn branch(&mut self, call: &Call, then: &'m Graph, otherwise: &'m Graph) -> Result<Outcome> {
        if let Ok(&[condition]) = call.values(0) {
            let taken = if condition != 0.0 { then } else { otherwise };
            return Ok((self.subgraph(taken, &[], false)?.1, None));
        }
        let (_, one) = self.subgraph(then, &[], false)?;
        let (_, other) = self.subgraph(otherwise, &[], false)?;
        let common = one.iter().zip(&other).map(|(one, other)| {
            like(one, shape(one).filter(|_| shape(one) == shape(other)).cloned())
        });
        let condition = call.node.inputs.first().unwrap_or(&"");
        let cause = format!("its branches differ, and the value of {condition:?} picks one");
        Ok((common.collect(), Some(Stuck::Unknown(cause))))
    }

    fn repeat(&mut self, call: &Call, body: &'m Graph) -> Result<Outcome> {
        let scalar = |kind| Value { kind, shaped: Some(Vec::new().into()), planned: None };
        let initial =
            call.inputs[2..].iter().flatten().map(|value| like(value, shape(value).cloned()));
        let arguments: Vec<_> =
            [scalar(Kind::I64), scalar(Kind::BOOL)].into_iter().chain(initial).collect();
        let (inputs, outputs) = self.subgraph(body, &arguments, true)?;

        let carried = arguments.len() - 2;
        let mut results = Vec::new();
        for ((input, declared), output) in
            inputs.iter().zip(&body.inputs).skip(2).zip(outputs.iter().skip(1))
        {
            if shape(input) != shape(output) && !self.options.shapes.contains_key(declared.name) {
                let cause = "it changes from one round of a Loop to the next";
                return Err(self.unknown_shape(declared.name, cause, shape(input).map(Vec::len)));
            }
            results.push(like(output, shape(output).cloned()));
        }
        // A loop that ends early fills less.
        let rounds = call.int(0).map(|rounds| rounds.max(0));
        let stacked = |output: &Value| {
            let rounds = rounds.as_ref().ok().filter(|&&rounds| rounds < i32::MAX.into())?;
            Some(once(rounds).chain(shape(output)?).copied().collect())
        };
        results
            .extend(outputs.iter().skip(1 + carried).map(|output| like(output, stacked(output))));
        let endless = Stuck::Unknown("its Loop has no limit on the number of rounds".to_owned());
        Ok((
            results,
            rounds.err().filter(|stuck| matches!(stuck, Stuck::Unknown(_))).or(Some(endless)),
        ))
    }
}

fn shape(value: &Value) -> Option<&Vec<Dim>> {
    value.shaped.as_ref().map(|shaped| &shaped.shape)
}

/// Of the same type as `value`, with values that are not known.
fn like(value: &Value, shape: Option<Vec<Dim>>) -> Value {
    Value { kind: value.kind, shaped: shape.map(Shaped::from), planned: None }
}
