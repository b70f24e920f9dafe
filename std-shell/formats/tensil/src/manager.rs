//! Objects, their consumers and their freeing.

use std::collections::HashMap;

use tenure_core::plan::{Item, PlanError, Problem};

use crate::bank::HeapBank;
use crate::constants::Constants;
use crate::tracepoint::Listener;
use crate::{
    Allocation, Architecture, ArenaBank, Bank, Convention, Dimensions, Figures, GraphError, Object,
    Result, Span, Usage,
};

/// How a model is laid out.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) convention: Convention,
    variables_in_local: bool,
    pub(super) constants_in_local: bool,
    conditions: Vec<(Bank, String)>,
}

impl Options {
    /// ONNX's order of axes, everything in DRAM, and no tracepoints.
    ///
    /// # Errors
    /// [`GraphError::BadArchitecture`] if a field of `architecture` is out of range.
    pub fn new() -> Self {
        Self::default()
    }

    /// The order in which shapes are given.
    pub fn convention(self, convention: Convention) -> Self {
        Self { convention, ..self }
    }

    /// Puts activations in Local. Inputs and outputs stay in DRAM0.
    pub fn variables_in_local(self, variables_in_local: bool) -> Self {
        Self { variables_in_local, ..self }
    }

    /// Puts constants in Local, as one block from 0. They must all be emitted before anything else
    /// is allocated there.
    pub fn constants_in_local(self, constants_in_local: bool) -> Self {
        Self { constants_in_local, ..self }
    }

    /// Sets [tracepoints](Manager::tracepoints) on the addresses in `bank` of objects whose names
    /// start with `prefix`.
    pub fn trace(mut self, bank: Bank, prefix: impl Into<String>) -> Self {
        self.conditions.push((bank, prefix.into()));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It is swept once it has no consumers. The others are never freed.
    Passing,
    Output,
    Constant,
}

/// An object that can be looked up.
#[derive(Clone, Debug)]
pub(super) struct Live {
    pub(super) object: Object,
    pub(super) consumers: Vec<String>,
    waiting_for: Vec<String>,
    pub(super) role: Role,
}

#[derive(Clone, Debug)]
struct Record {
    object: Object,
    first_layer: i64,
    /// The layer after the one that last freed any of it.
    end_layer: i64,
    vectors_held: u64,
}

/// The memory of one model while it is compiled.
///
/// ```
/// use tenure::graph::{Architecture, Bank, Manager, Options};
///
/// let mut memory = Manager::new(Architecture::PYNQ_Z1, Options::new())?;
/// memory.allocate("hidden", &[1, 16], &["relu"])?;
/// assert_eq!(memory.usage(Bank::Dram0).in_use, 2);
/// memory.consume("hidden", &["relu"])?;
/// memory.sweep();
/// assert_eq!(memory.usage(Bank::Dram0).in_use, 0);
/// # Ok::<(), tenure::graph::GraphError>(())
/// ```
#[derive(Debug)]
pub struct Manager {
    pub(super) architecture: Architecture,
    pub(super) options: Options,
    pub(super) banks: [HeapBank; 5],
    pub(super) live: HashMap<String, Live>,
    pub(super) inputs: Vec<Object>,
    pub(super) outputs: Vec<Object>,
    pub(super) constants: Constants,
    pub(super) figures: Figures,
    pub(super) listener: Listener,
    allocations: Vec<Record>,
    /// The names that the next sweep looks at.
    spent: Vec<String>,
    layer: i64,
}

impl Manager {
    /// With empty banks.
    ///
    /// # Errors
    /// [`GraphError::BadArchitecture`] if a field of `architecture` is out of range.
    pub fn new(architecture: Architecture, options: Options) -> Result<Self> {
        architecture.check()?;
        Ok(Self {
            banks: Bank::ALL.map(|bank| HeapBank::new(bank, architecture.depth(bank))),
            live: HashMap::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            constants: Constants::default(),
            figures: Figures { array_size: architecture.array_size, ..Figures::default() },
            listener: Listener::new(options.conditions.clone()),
            allocations: Vec::new(),
            spent: Vec::new(),
            layer: 0,
            architecture,
            options,
        })
    }

    /// The layout of an activation.
    ///
    /// # Errors
    /// [`GraphError::BadShape`] unless the shape has rank 1, 2 or 4, and from 1 to 2^40 elements.
    pub fn dimensions(&self, shape: &[u64]) -> Result<Dimensions> {
        Dimensions::activation(shape, self.options.convention, self.architecture.array_size)
    }

    /// An activation, which lives until all of `consumers` have read it.
    ///
    /// # Errors
    /// A live object has this name, the bank is full, or [`dimensions`](Self::dimensions) refuses
    /// the shape.
    pub fn allocate(&mut self, name: &str, shape: &[u64], consumers: &[&str]) -> Result<Object> {
        let bank = if self.options.variables_in_local { Bank::Local } else { Bank::Dram0 };
        self.variable(bank, name, shape, consumers)
    }

    /// An input of the graph, in DRAM0. It is freed like an activation.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate), and [`GraphError::LateInput`] once anything in DRAM0
    /// has been freed.
    pub fn input(&mut self, name: &str, shape: &[u64], consumers: &[&str]) -> Result<Object> {
        let usage = self.usage(Bank::Dram0);
        if usage.in_use != usage.aggregate {
            return Err(GraphError::LateInput(name.to_owned()));
        }
        let object = self.variable(Bank::Dram0, name, shape, consumers)?;
        self.loaded_ahead(&object);
        self.inputs.push(object.clone());
        Ok(object)
    }

    /// An output of the graph, in DRAM0. It is never freed.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate).
    pub fn output(&mut self, name: &str, shape: &[u64], consumers: &[&str]) -> Result<Object> {
        self.variable(Bank::Dram0, name, shape, consumers)?;
        self.mark_output(name)
    }

    /// Makes an output of a live object, such as a blend.
    ///
    /// # Errors
    /// No live object has this name, or it does not lie wholly in DRAM0 at rising addresses.
    pub fn mark_output(&mut self, name: &str) -> Result<Object> {
        let live =
            self.live.get_mut(name).ok_or_else(|| GraphError::NoSuchObject(name.to_owned()))?;
        // The manifest lists an object's runs by address, so that must be their order.
        let runs = live.object.span().runs();
        let ascend = runs.is_sorted_by(|one, next| one.vectors.end <= next.vectors.start);
        if !ascend || runs.iter().any(|run| run.bank != Bank::Dram0) {
            return Err(GraphError::OutputElsewhere(name.to_owned()));
        }
        if std::mem::replace(&mut live.role, Role::Output) != Role::Output {
            self.outputs.push(live.object.clone());
        }
        Ok(live.object.clone())
    }

    /// A value inside one layer, in the Temp bank. It cannot be looked up by name.
    ///
    /// # Errors
    /// As for [`dimensions`](Self::dimensions).
    pub fn temporary(&mut self, name: &str, shape: &[u64]) -> Result<Object> {
        self.take(Bank::Temp, name, self.dimensions(shape)?)
    }

    /// An object made of addresses that live objects hold, in any order, with no copy. Each vector
    /// is freed when the last object that holds it is swept.
    ///
    /// # Errors
    /// A live object has this name, the shape is refused or needs another number of vectors than
    /// `span` has, or no live object holds one of the addresses.
    pub fn blend(
        &mut self,
        name: &str,
        shape: &[u64],
        span: Span,
        consumers: &[&str],
    ) -> Result<Object> {
        self.check_name(name)?;
        let object = Object::new(name, self.dimensions(shape)?, span)?;
        let runs = object.span().runs();
        if let Some(address) =
            runs.iter().find_map(|run| self.banks[run.bank as usize].first_lost(run))
        {
            return Err(GraphError::NotHeld { address });
        }
        runs.iter().for_each(|run| self.banks[run.bank as usize].hold(run.vectors.clone()));
        self.listener.blend(&object);
        self.list(name, &object, consumers, Role::Passing);
        Ok(object)
    }

    /// Strikes `consumers` off an object's list, and returns it. With none, this is a look-up.
    ///
    /// # Errors
    /// No live object has this name, or a consumer is not on its list any more.
    pub fn consume(&mut self, name: &str, consumers: &[&str]) -> Result<Object> {
        let live =
            self.live.get_mut(name).ok_or_else(|| GraphError::NoSuchObject(name.to_owned()))?;
        for (struck, &consumer) in consumers.iter().enumerate() {
            let Some(place) = live.waiting_for.iter().position(|waiting| waiting == consumer)
            else {
                live.waiting_for.extend(consumers[..struck].iter().map(|&it| it.to_owned()));
                let (name, consumer) = (name.to_owned(), consumer.to_owned());
                return Err(GraphError::NoSuchConsumer { name, consumer });
            };
            live.waiting_for.swap_remove(place);
        }
        if live.waiting_for.is_empty() && !consumers.is_empty() {
            self.spent.push(name.to_owned());
        }
        Ok(live.object.clone())
    }

    /// Ends a layer, and frees every object that has no consumer left.
    pub fn sweep(&mut self) {
        self.layer += 1;
        for name in self.spent.drain(..) {
            if self.live[&name].role != Role::Passing {
                continue;
            }
            let Live { object, .. } = self.live.remove(&name).expect("it was just found");
            for run in object.span().runs() {
                // Constants and temporaries always keep their first holder, so these are variables.
                let freed = self.banks[run.bank as usize].release(run.vectors.clone());
                self.figures.variables.in_use -= freed;
                let record = &mut self.allocations[run.allocation.0];
                (record.vectors_held, record.end_layer) = (record.vectors_held - freed, self.layer);
            }
        }
    }

    /// The object for which an allocation was made, even after it has been freed.
    pub fn resolve(&self, allocation: Allocation) -> Option<&Object> {
        self.allocations.get(allocation.0).map(|record| &record.object)
    }

    /// An arena over the part of `bank` that lies above everything held now. The manager does not
    /// know what is placed in it, so it is good until the next allocation in that bank.
    pub fn arena(&self, bank: Bank) -> ArenaBank {
        self.banks[bank as usize].rest()
    }

    /// The use of one bank so far.
    pub fn usage(&self, bank: Bank) -> Usage {
        self.banks[bank as usize].usage
    }

    /// The summary so far.
    pub fn figures(&self) -> Figures {
        self.figures
    }

    /// The allocations in `bank`, for a planner that keeps each one contiguous. Sizes are in
    /// vectors, and time counts sweeps. An allocation lives whole while any part of it is held.
    ///
    /// # Errors
    /// The allocations are too many, or too large together, for a [`Problem`].
    pub fn lifetimes(&self, bank: Bank) -> std::result::Result<Problem, PlanError> {
        let mut problem = Problem::new();
        for Record { object, first_layer, end_layer, vectors_held } in &self.allocations {
            let end = if *vectors_held == 0 { *end_layer } else { self.layer + 1 };
            if object.span().runs()[0].bank == bank {
                problem.push(Item::new(object.name(), *first_layer..end, object.span().len()))?;
            }
        }
        Ok(problem)
    }

    fn variable(
        &mut self,
        bank: Bank,
        name: &str,
        shape: &[u64],
        consumers: &[&str],
    ) -> Result<Object> {
        self.check_name(name)?;
        let object = self.take(bank, name, self.dimensions(shape)?)?;
        self.figures.variables.take(object.span().len());
        self.list(name, &object, consumers, Role::Passing);
        Ok(object)
    }

    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        if self.live.contains_key(name) {
            return Err(GraphError::NameInUse(name.to_owned()));
        }
        Ok(())
    }

    pub(super) fn next_allocation(&self) -> Allocation {
        Allocation(self.allocations.len())
    }

    pub(super) fn take(
        &mut self,
        bank: Bank,
        name: &str,
        dimensions: Dimensions,
    ) -> Result<Object> {
        let (allocation, vectors) = (self.next_allocation(), dimensions.vectors());
        let span = self.banks[bank as usize].allocate(allocation, name, vectors)?;
        let object = Object::new(name, dimensions, span)?;
        let (first_layer, end_layer) = (self.layer, self.layer);
        self.allocations.push(Record {
            object: object.clone(),
            first_layer,
            end_layer,
            vectors_held: vectors,
        });
        Ok(object)
    }

    /// The newest allocation, `object`, is filled before the program starts.
    pub(super) fn loaded_ahead(&mut self, object: &Object) {
        self.allocations.last_mut().expect("it was just made").first_layer = 0;
        self.listener.add(-1, object);
    }

    pub(super) fn list(&mut self, name: &str, object: &Object, consumers: &[&str], role: Role) {
        let consumers: Vec<_> = consumers.iter().map(|&consumer| consumer.to_owned()).collect();
        if consumers.is_empty() {
            self.spent.push(name.to_owned());
        }
        let live = Live { object: object.clone(), waiting_for: consumers.clone(), consumers, role };
        self.live.insert(name.to_owned(), live);
    }
}
