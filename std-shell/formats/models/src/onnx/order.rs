//! Puts nodes in an order in which they can run. ONNX asks for one, but converters do not all keep it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::proto::{Graph, Model, Node};

pub(super) fn sort(model: &mut Model) {
    sort_graph(&mut model.graph);
    for function in &mut model.functions {
        sort_graph(&mut function.body);
    }
}

/// Of the nodes that are ready, the first in the file runs next, so a valid order stays as it is.
/// Nodes in a cycle go last, where the walk names what they lack. Returns the names that the graph
/// takes from the graphs around it.
fn sort_graph<'m>(graph: &mut Graph<'m>) -> HashSet<&'m str> {
    let inputs = graph.inputs.iter().map(|input| input.name);
    let given: HashSet<_> =
        inputs.chain(graph.initializers.iter().map(|it| it.name)).chain([""]).collect();
    let mut makers = HashMap::new();
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        makers.extend(node.outputs.iter().map(|&name| (name, index)));
    }

    let mut outer = HashSet::new();
    let mut readers = vec![Vec::new(); graph.nodes.len()];
    let mut awaited = vec![0usize; graph.nodes.len()];
    for (index, node) in graph.nodes.iter_mut().enumerate() {
        for name in needs(node).into_iter().filter(|name| !given.contains(name)) {
            if let Some(&maker) = makers.get(name) {
                readers[maker].push(index);
                awaited[index] += 1;
            } else {
                outer.insert(name);
            }
        }
    }
    let returned = graph.outputs.iter().map(|output| output.name);
    outer.extend(returned.filter(|name| !given.contains(name) && !makers.contains_key(name)));

    let mut ready: BinaryHeap<_> =
        (0..awaited.len()).filter(|&it| awaited[it] == 0).map(Reverse).collect();
    let mut waiting: Vec<_> = graph.nodes.drain(..).map(Some).collect();
    while let Some(Reverse(index)) = ready.pop() {
        graph.nodes.extend(waiting[index].take());
        for &reader in &readers[index] {
            awaited[reader] -= 1;
            if awaited[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    graph.nodes.extend(waiting.into_iter().flatten());
    outer
}

/// Its inputs, and what its subgraphs take from outside. Those are sorted on the way.
fn needs<'m>(node: &mut Node<'m>) -> Vec<&'m str> {
    let subgraphs = node.attributes.iter_mut().filter_map(|it| it.graph.as_deref_mut());
    subgraphs.flat_map(sort_graph).chain(node.inputs.iter().copied()).collect()
}
