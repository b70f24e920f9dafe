//! The names in a model, and the caller's bindings of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Options;
use super::proto::{Declaration, Extent, Graph, Model};
use super::tensor::Dim;
use crate::ModelError;

#[derive(Default)]
pub(super) struct Names<'m> {
    /// Those that some node reads or some graph returns.
    pub(super) read: HashSet<&'m str>,
    pub(super) declared: HashMap<&'m str, &'m Declaration<'m>>,
    tensors: HashSet<&'m str>,
}

impl<'m> Names<'m> {
    /// Fails if `options` names what the model lacks, or leaves an input's symbol unbound.
    pub(super) fn of(model: &'m Model, options: &Options) -> Result<Self, ModelError> {
        let mut names = Self::default();
        model.functions.iter().for_each(|function| names.gather(&function.body));
        names.gather(&model.graph);

        let constants: HashSet<_> =
            model.graph.initializers.iter().map(|constant| constant.name).collect();
        let inputs = || model.graph.inputs.iter().filter(|input| !constants.contains(input.name));
        let all_symbols = symbols(names.declared.values().copied());
        let is_tensor = |name: &String| names.tensors.contains(&**name);
        let missing = |kind, name: &String, known: BTreeSet<&str>| {
            let known = known.into_iter().take(20).map(str::to_owned).collect();
            Err(ModelError::NoSuchName { kind, name: name.clone(), known })
        };
        if let Some(name) =
            options.dims.keys().find(|name| !all_symbols.contains(&***name) && !is_tensor(name))
        {
            return missing("dimension", name, symbols(inputs()));
        }
        if let Some(name) =
            options.shapes.keys().chain(options.dtypes.keys()).find(|name| !is_tensor(name))
        {
            return missing("tensor", name, inputs().map(|input| input.name).collect());
        }
        let needed = symbols(inputs().filter(|input| !options.shapes.contains_key(input.name)));
        let unbound = needed.into_iter().filter(|&symbol| !options.dims.contains_key(symbol));
        let unbound: Vec<_> = unbound.map(str::to_owned).collect();
        if unbound.is_empty() { Ok(names) } else { Err(ModelError::UnboundDimensions(unbound)) }
    }

    fn gather(&mut self, graph: &'m Graph) {
        for node in &graph.nodes {
            self.read.extend(&node.inputs);
            self.tensors.extend(&node.outputs);
            let subgraphs = node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref());
            subgraphs.for_each(|subgraph| self.gather(subgraph));
        }
        self.read.extend(graph.outputs.iter().map(|output| output.name));
        self.tensors.extend(graph.inputs.iter().map(|input| input.name));
        let all = graph.inner.iter().chain(&graph.outputs).chain(&graph.inputs);
        self.declared.extend(all.map(|declaration| (declaration.name, declaration)));
    }
}

fn symbols<'m>(declarations: impl Iterator<Item = &'m Declaration<'m>>) -> BTreeSet<&'m str> {
    let extents = declarations.flat_map(|declaration| declaration.shape.iter().flatten());
    extents
        .filter_map(|&extent| if let Extent::Symbol(name) = extent { Some(name) } else { None })
        .collect()
}

/// The stored shape, if every dimension of it is fixed or bound.
pub(super) fn bound_shape(declaration: &Declaration, options: &Options) -> Option<Vec<Dim>> {
    let len = |extent: &Extent| match *extent {
        Extent::Fixed(len) => Some(len.into()),
        Extent::Symbol(name) => options.dims.get(name).map(|&len| len.into()),
        Extent::Open => None,
    };
    declaration.shape.as_ref()?.iter().map(len).collect()
}
