//! Places at which an emulator compares tensors with their expected values.

use std::collections::{BTreeSet, HashMap};

use crate::{Address, Allocation, Bank, Manager, Object, Run, Span};

/// Addresses to look at before one instruction, and the objects that they belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tracepoint {
    /// The instruction's offset. -1 is before the program starts.
    pub instruction: i64,
    /// The traced object with its matching addresses, then each blend with those that it shares.
    pub objects: Vec<(Object, Span)>,
}

impl Tracepoint {
    /// The objects to which `address` belongs here.
    pub fn at(&self, address: Address) -> impl Iterator<Item = &Object> {
        let has = move |run: &Run| {
            run.vectors.contains(&address.vector) && run.address(address.vector) == address
        };
        self.objects
            .iter()
            .filter(move |(_, span)| span.runs().iter().any(has))
            .map(|(object, _)| object)
    }
}

#[derive(Debug)]
pub(super) struct Listener {
    conditions: Vec<(Bank, String)>,
    tracepoints: Vec<Tracepoint>,
    by_allocation: HashMap<Allocation, BTreeSet<usize>>,
}

impl Listener {
    pub(super) fn new(conditions: Vec<(Bank, String)>) -> Self {
        Self { conditions, tracepoints: Vec::new(), by_allocation: HashMap::new() }
    }

    pub(super) fn add(&mut self, instruction: i64, object: &Object) {
        let matches = |run: &&Run| {
            self.conditions
                .iter()
                .any(|(bank, prefix)| *bank == run.bank && object.name().starts_with(prefix))
        };
        let span: Span = object.span().runs().iter().filter(matches).cloned().collect();
        for run in span.runs() {
            self.by_allocation.entry(run.allocation).or_default().insert(self.tracepoints.len());
        }
        if !span.is_empty() {
            self.tracepoints
                .push(Tracepoint { instruction, objects: vec![(object.clone(), span)] });
        }
    }

    pub(super) fn blend(&mut self, blend: &Object) {
        let runs = blend.span().runs();
        let touched: BTreeSet<_> = runs
            .iter()
            .filter_map(|run| self.by_allocation.get(&run.allocation))
            .flatten()
            .collect();
        for &index in touched {
            let objects = &mut self.tracepoints[index].objects;
            let traced = objects[0].1.runs();
            let shared: Span = runs
                .iter()
                .flat_map(|run| traced.iter().filter_map(|it| it.shared_with(run)))
                .collect();
            if !shared.is_empty() {
                objects.push((blend.clone(), shared));
            }
        }
    }
}

impl Manager {
    /// Sets a tracepoint on an object that an instruction has computed, if it meets a
    /// [condition](super::Options::trace). Inputs and constants get theirs unasked.
    pub fn trace(&mut self, instruction: i64, object: &Object) {
        self.listener.add(instruction, object);
    }

    /// In the order in which they were set.
    pub fn tracepoints(&self) -> &[Tracepoint] {
        &self.listener.tracepoints
    }
}
