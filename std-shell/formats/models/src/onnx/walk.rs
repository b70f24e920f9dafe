//! Steps through a model's nodes in order, inferring shapes and marking lifetimes.

use std::collections::HashMap;

use super::Options;
use super::kind::Kind;
use super::names::{Names, bound_shape};
use super::proto::{Attributes, Extent, Function, Graph, Model, Node};
use super::rules::{self, Call, Stuck};
use super::tensor::{Shaped, Value, count, fault};
use crate::model::{Budget, DEEPEST, Reuse};
use crate::{Lifetimes, ModelError};

pub(super) type Result<T> = std::result::Result<T, ModelError>;

/// The main graph, or one call of a function.
#[derive(Default)]
pub(super) struct Frame<'m> {
    /// One for each graph that is being walked, the innermost last. `None` is an omitted argument.
    pub(super) scopes: Vec<HashMap<&'m str, Option<Value>>>,
    pub(super) attributes: Attributes<'m>,
    /// Tells its tensors from those of other calls.
    pub(super) prefix: String,
}

pub(super) struct Walk<'m> {
    pub(super) options: &'m Options,
    pub(super) lifetimes: Lifetimes,
    pub(super) frame: Frame<'m>,
    pub(super) step: i64,
    /// Every planned tensor that has been read so far, in order.
    pub(super) reads: Vec<usize>,
    names: Names<'m>,
    functions: HashMap<[&'m str; 3], &'m Function<'m>>,
    opset: i64,
    budget: Budget,
    depth: usize,
}

pub(super) fn lifetimes(model: &Model, options: &Options, budget: Budget) -> Result<Lifetimes> {
    let functions = model.functions.iter();
    let mut walk = Walk {
        options,
        lifetimes: Lifetimes::default(),
        frame: Frame::default(),
        step: 0,
        reads: Vec::new(),
        names: Names::of(model, options)?,
        functions: functions.map(|it| ([it.domain, it.name, it.overload], it)).collect(),
        opset: model.opset,
        budget,
        depth: 0,
    };
    let (_, outputs) = walk.graph(&model.graph, &[])?;
    walk.keep(&outputs);
    Ok(walk.lifetimes)
}

impl<'m> Walk<'m> {
    /// Gives each input bytes of its own, shaped like its argument or as stored. Returns the
    /// inputs and the outputs.
    pub(super) fn graph(
        &mut self,
        graph: &'m Graph,
        arguments: &[Value],
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        self.frame.scopes.push(HashMap::new());
        for constant in &graph.initializers {
            let value =
                Value { kind: constant.kind, shaped: Some(constant.shaped.clone()), planned: None };
            self.define(constant.name, value)?;
        }
        let mut inputs = Vec::new();
        for (index, input) in graph.inputs.iter().enumerate() {
            if self.frame.scopes.last().is_some_and(|scope| scope.contains_key(input.name)) {
                continue;
            }
            let mut value =
                self.completed(input.name, arguments.get(index).cloned().unwrap_or_default())?;
            self.place(
                input.name,
                &mut value,
                self.step,
                ("it is an input, and the model leaves that open or stores a dimension as 0", None),
            )?;
            inputs.push(value.clone());
            self.define(input.name, value)?;
        }
        Ok((inputs, self.body(graph)?))
    }

    /// Walks the nodes in the innermost scope, closes it and returns the outputs.
    pub(super) fn body(&mut self, graph: &'m Graph) -> Result<Vec<Value>> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(ModelError::TooLarge("its graphs and functions nest more than 32 deep"));
        }
        self.budget.spend(1 + graph.inputs.len())?;
        graph.nodes.iter().try_for_each(|node| self.node(node))?;
        let outputs =
            graph.outputs.iter().map(|output| Ok(self.find(output.name)?.unwrap_or_default()));
        let outputs = outputs.collect();
        self.frame.scopes.pop();
        self.depth -= 1;
        outputs
    }

    pub(super) fn keep(&mut self, values: &[Value]) {
        for tensor in values.iter().filter_map(|value| value.planned) {
            self.lifetimes.keep(tensor, self.step);
            self.reads.push(tensor);
        }
    }

    fn node(&mut self, node: &'m Node) -> Result<()> {
        let inputs = node.inputs.iter().map(|name| self.find(name)).collect::<Result<Vec<_>>>()?;
        let attributes = self.attributes(node)?;
        if let Some(&function) = self.functions.get(&[node.domain, node.operator, node.overload]) {
            self.budget.spend(function.defaults.len())?;
            return self.call(node, function, inputs, attributes);
        }
        self.step += 1;
        let start = self.step;
        let call = Call {
            node,
            inputs: &inputs,
            attributes,
            opset: self.opset,
            worst_case: self.options.worst_case,
        };
        let has_graphs = call.attributes.iter().any(|(_, attribute)| attribute.graph.is_some());
        let (outputs, stuck) =
            if has_graphs { self.control_flow(&call)? } else { rules::infer(&call) };
        let cause = match stuck {
            Some(Stuck::Invalid(reason)) => return Err(self.refusal(&call, reason)),
            Some(Stuck::Unknown(cause)) => cause,
            None => {
                format!(
                    "there is no rule for this output of {}{}",
                    node.operator.escape_debug(),
                    node.of_domain()
                )
            }
        };

        let sources: Vec<_> = inputs.iter().map(|input| input.as_ref()?.planned).collect();
        for &tensor in sources.iter().flatten() {
            self.lifetimes.read(tensor, self.step);
            self.reads.push(tensor);
        }
        let is_constant = sources.iter().all(Option::is_none) && !has_graphs && !call.is_random();
        let mut outputs = outputs.into_iter();
        for (index, &name) in node.outputs.iter().enumerate() {
            let mut value = self.completed(name, outputs.next().unwrap_or_default())?;
            if !is_constant && !name.is_empty() && self.names.read.contains(name) {
                let output = self.place(name, &mut value, start, (&cause, call.rank(index)))?;
                if let (0, Some(reuse)) = (index, call.reuse()) {
                    let usable =
                        sources.iter().take(if reuse == Reuse::View { 1 } else { usize::MAX });
                    usable.flatten().for_each(|&input| self.lifetimes.offer(reuse, input, output));
                }
            }
            self.define(name, value)?;
        }
        Ok(())
    }

    /// The node's own attributes, with those that stand for the caller's looked up.
    fn attributes(&mut self, node: &'m Node) -> Result<Attributes<'m>> {
        let mut resolved = Vec::new();
        self.budget.spend(4 + node.attributes.len() * (1 + self.frame.attributes.len() / 8))?;
        for own in &node.attributes {
            let mut passed =
                self.frame.attributes.iter().filter(|(name, _)| *name == own.refers_to);
            let found =
                if own.refers_to.is_empty() { Some(own) } else { passed.next().map(|it| it.1) };
            if let Some(found) = found {
                self.budget.spend(found.ints.len() + found.floats.len() + found.text.len())?;
                resolved.push((own.name, found));
            }
        }
        Ok(resolved)
    }

    /// `None` for an omitted input.
    fn find(&mut self, name: &str) -> Result<Option<Value>> {
        self.budget.spend(2 + name.len() / 8)?;
        let value = match self.frame.scopes.iter().rev().find_map(|scope| scope.get(name)) {
            _ if name.is_empty() => None,
            Some(value) => value.clone(),
            None => return Err(self.bad_tensor(name, "is read before any node has made it")),
        };
        self.budget.spend(value.as_ref().map_or(0, Value::parts) / 8).map(|()| value)
    }

    pub(super) fn define(&mut self, name: &'m str, value: Value) -> Result<()> {
        let values = value.shaped.as_ref().and_then(|shaped| shaped.values.as_ref());
        let contents = values.map_or(0, |values| values.len() / 16) + 4 * value.parts();
        self.budget.spend(2 + (name.len() + self.frame.prefix.len()) / 2 + contents)?;
        if let Some(reason) = value.shaped.as_ref().and_then(|shaped| fault(&shaped.shape)) {
            return Err(self.bad_tensor(name, reason));
        }
        let scope = self.frame.scopes.last_mut().expect("a graph is being walked");
        if scope.insert(name, Some(value)).is_some() && !name.is_empty() {
            return Err(self.bad_tensor(name, "is made twice"));
        }
        Ok(())
    }

    /// The caller's word comes first, then what was inferred, and then what the file stores.
    fn completed(&self, name: &str, inferred: Value) -> Result<Value> {
        let Options { dims, shapes, dtypes, .. } = self.options;
        let declared = self.names.declared.get(name).filter(|_| self.frame.prefix.is_empty());
        let given =
            shapes.get(name).map(|shape| shape.iter().map(|&len| len.into()).collect::<Vec<_>>());
        let stored = || Some(bound_shape(declared?, self.options)?.into());
        let mut shaped = given.map(Shaped::from).or(inferred.shaped).or_else(stored);
        if let Some(shaped) = &mut shaped {
            if let Some(reason) = fault(&shaped.shape) {
                return Err(self.bad_tensor(name, reason));
            }
            if let Some(&value) = dims.get(name).filter(|_| count(&shaped.shape) == 1) {
                shaped.values = Some([value as f64].into());
            }
        }
        let given = dtypes.get(name).copied().map_or(Kind::UNKNOWN, Kind::of);
        let kind = given.or(inferred.kind).or(declared.map_or(Kind::UNKNOWN, |it| it.kind));
        Ok(Value { kind, shaped, planned: None })
    }

    /// Gives `value` bytes from `start` on. `cause` is why its shape or its type may be unknown,
    /// and `rank` what is known all the same.
    fn place(
        &mut self,
        name: &str,
        value: &mut Value,
        start: i64,
        (cause, rank): (&str, Option<usize>),
    ) -> Result<usize> {
        if value.kind == Kind::STRING {
            return Err(self.bad_tensor(name, "holds strings, which have no fixed size"));
        }
        let Some(shaped) = &value.shaped else {
            return Err(self.unknown_shape(name, cause, rank));
        };
        let Some(bits) = value.kind.bits() else {
            return Err(ModelError::UnknownType {
                name: name.to_owned(),
                shape: shaped.shape.iter().map(|&len| len as u64).collect(),
            });
        };
        let elements = count(&shaped.shape) as u64;
        let bytes = (elements * bits).div_ceil(8);
        let name = format!("{}{name}", self.frame.prefix);
        let tensor = self.lifetimes.add(name, elements, bytes, bytes, bits.div_ceil(8));
        self.lifetimes.write(tensor, start);
        self.lifetimes.read(tensor, self.step);
        value.planned = Some(tensor);
        Ok(tensor)
    }

    pub(super) fn unknown_shape(&self, name: &str, cause: &str, rank: Option<usize>) -> ModelError {
        let len = |extent: &Extent| match *extent {
            Extent::Fixed(len) => Some(len as u64),
            Extent::Symbol(name) => self.options.dims.get(name).copied(),
            Extent::Open => None,
        };
        let dims = match self.names.declared.get(name).and_then(|it| it.shape.as_ref()) {
            Some(stored) => Some(stored.iter().map(len).collect()),
            None => rank.map(|rank| vec![None; rank]),
        };
        ModelError::UnknownShape { name: name.to_owned(), cause: cause.to_owned(), dims }
    }

    fn bad_tensor(&self, name: &str, reason: &'static str) -> ModelError {
        ModelError::BadTensor { name: format!("{}{name}", self.frame.prefix), reason }
    }

    fn refusal(&self, call: &Call, reason: &'static str) -> ModelError {
        let known = call.inputs.iter().flatten().filter_map(|input| input.shaped.as_ref());
        ModelError::BadOperator {
            operator: call.node.operator.to_owned() + &call.node.of_domain(),
            name: format!("{}{}", self.frame.prefix, call.node.outputs.first().unwrap_or(&"")),
            shapes: known
                .take(8)
                .map(|shaped| format!("{:?}", shaped.shape))
                .collect::<Vec<_>>()
                .join(", "),
            reason,
        }
    }
}
