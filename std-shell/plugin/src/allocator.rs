//! A device pool for callers that know blocks by address, and streams and graphs by number.

use std::collections::hash_map::Entry;
use std::path::Path;

use rustc_hash::FxHashMap;
use tenure::cuda::{Capture, DeviceBuffer, DevicePool, GraphMemory};

use crate::devices::{Plugged, StreamName};
use crate::failure::{Failure, Result, Status};
use crate::trace::Spool;

pub const NO_LIMIT: u64 = u64::MAX;

/// The header's `tenure_statistics`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Statistics {
    live_bytes: u64,
    peak_live_bytes: u64,
    held_bytes: u64,
    peak_held_bytes: u64,
    live_blocks: u64,
    peak_live_blocks: u64,
    requests: u64,
    requested_bytes: u64,
    refusals: u64,
    steps: u64,
    planned_steps: u64,
    backing_calls: u64,
    page_moves: u64,
    pub limit_bytes: u64,
    pub device_bytes: u64,
    is_simulated: u64,
}

struct Live<D: Plugged> {
    buffer: DeviceBuffer<u8, D>,
    /// Its number in the trace.
    id: u64,
    stream: StreamName,
    recorded: Vec<StreamName>,
}

struct Graph<D: Plugged> {
    memory: GraphMemory<D>,
    captures: Vec<Capture<D>>,
    /// Captures that have begun and whose graphs have not been released.
    uses: usize,
}

pub struct Allocator<D: Plugged> {
    ordinal: usize,
    blocks: FxHashMap<u64, Live<D>>,
    graphs: FxHashMap<u64, Graph<D>>,
    /// The pool on each stream that has asked for memory.
    pools: FxHashMap<StreamName, DevicePool<D>>,
    streams: FxHashMap<StreamName, D::Stream>,
    pool: DevicePool<D>,
    /// The figures that the pool does not keep, or keeps less exactly.
    own: Statistics,
    requests_at_last_step: u64,
    trace: Option<Spool>,
}

pub fn unknown(address: u64) -> Failure {
    let message = format!("{address:#x} is not a live block: it is freed already, or is not ours");
    Status::UnknownPointer.because(message)
}

impl<D: Plugged> Allocator<D> {
    pub fn new(device: D, ordinal: usize) -> Result<Self> {
        let own = Statistics {
            limit_bytes: NO_LIMIT,
            device_bytes: device.info().memory,
            is_simulated: D::IS_SIMULATED.into(),
            ..Statistics::default()
        };
        Ok(Self {
            ordinal,
            blocks: FxHashMap::default(),
            graphs: FxHashMap::default(),
            pools: FxHashMap::default(),
            streams: FxHashMap::default(),
            pool: DevicePool::builder().planned(true).build(device)?,
            own,
            requests_at_last_step: 0,
            trace: None,
        })
    }

    fn stream(&mut self, name: StreamName) -> Result<D::Stream> {
        Ok(match self.streams.entry(name) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.pool.device().stream(name)?).clone(),
        })
    }

    /// An address, or 0 for an empty block.
    pub fn allocate(&mut self, size: usize, stream: StreamName, graph: Option<u64>) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let buffer =
            self.buffer(size, stream, graph).map_err(|failure| self.explain(failure, size))?;
        let (own, address) = (&mut self.own, buffer.address());
        let id = own.requests;
        self.blocks.insert(address, Live { buffer, id, stream, recorded: Vec::new() });
        own.requests += 1;
        own.requested_bytes = own.requested_bytes.wrapping_add(size as u64);
        own.live_bytes += size as u64;
        own.peak_live_bytes = own.peak_live_bytes.max(own.live_bytes);
        own.peak_live_blocks = own.peak_live_blocks.max(self.blocks.len() as u64);
        if let Some(trace) = &mut self.trace {
            trace.add(format_args!("a,{id},{size}"));
        }
        Ok(address)
    }

    fn buffer(
        &mut self,
        size: usize,
        name: StreamName,
        graph: Option<u64>,
    ) -> Result<DeviceBuffer<u8, D>> {
        if let (None, Some(pool)) = (graph, self.pools.get(&name)) {
            return Ok(pool.unfilled(size)?);
        }
        let stream = self.stream(name)?;
        let Some(graph) = graph else {
            let pool = self.pool.on_stream(&stream)?;
            return Ok(self.pools.entry(name).or_insert(pool).unfilled(size)?);
        };
        let capture = self.graphs.get(&graph).and_then(|graph| graph.captures.last());
        Ok(capture.ok_or_else(|| not_captured(graph))?.on_stream(&stream)?.unfilled(size)?)
    }

    #[cold]
    fn explain(&self, failure: Failure, size: usize) -> Failure {
        if failure.status != Status::OutOfMemory {
            return failure;
        }
        let mebibytes = |bytes: u64| format!("{:.2} MiB", bytes as f64 / f64::from(1 << 20));
        let figures = self.statistics();
        // Programs that search for a batch size match on the first sentence.
        failure.status.because(format!(
            "CUDA out of memory. Tried to allocate {} on {} {}, which has {}. Tenure holds {}, of \
             which {} is in use. In full: {}",
            mebibytes(size as u64),
            if D::IS_SIMULATED { "simulated device" } else { "GPU" },
            self.ordinal,
            mebibytes(figures.device_bytes),
            mebibytes(figures.held_bytes),
            mebibytes(figures.live_bytes),
            failure.message,
        ))
    }

    /// Says whether the block was one of this pool's.
    pub fn free(&mut self, address: u64) -> bool {
        let Some(Live { buffer, id, .. }) = self.blocks.remove(&address) else { return false };
        self.own.live_bytes -= buffer.len() as u64;
        if let Some(trace) = &mut self.trace {
            trace.add(format_args!("f,{id},"));
        }
        true
    }

    /// Says whether the block was one of this pool's.
    pub fn record_stream(&mut self, address: u64, mut name: StreamName) -> Result<bool> {
        name.other_device.take_if(|device| *device == self.ordinal);
        let Some(live) = self.blocks.get(&address) else { return Ok(false) };
        if live.stream != name && !live.recorded.contains(&name) {
            let stream = self.stream(name)?;
            let live = self.blocks.get_mut(&address).ok_or_else(|| unknown(address))?;
            live.buffer.record_stream(&stream)?;
            live.recorded.push(name);
        }
        Ok(true)
    }

    /// The stream may be another device's, which the pool knows under that device's number.
    pub fn forget_stream(&mut self, name: StreamName) -> Result {
        let is_it = |other: &StreamName| other.handle == name.handle;
        if !self.streams.keys().any(is_it) {
            return Ok(());
        }
        self.check_no_capture()?;
        if self.blocks.values().any(|live| is_it(&live.stream) || live.recorded.iter().any(is_it)) {
            return Err(Status::Busy.because("a live block was allocated on the stream or uses it"));
        }
        self.pools.remove(&name);
        if self.streams.iter().any(|(other, stream)| is_it(other) && self.pool.uses_stream(stream))
        {
            // A driver call failed on the way. This tries it again, and reports it.
            self.pool.trim()?;
        }
        self.streams.retain(|other, _| !is_it(other));
        Ok(())
    }

    fn check_no_capture(&self) -> Result {
        let is_clear = self.graphs.values().all(|graph| graph.captures.is_empty());
        is_clear.then_some(()).ok_or_else(|| Status::Busy.because("a graph is being captured"))
    }

    pub fn set_limit(&mut self, bytes: u64) -> Result {
        self.check_no_capture()?;
        self.pool.set_limit((bytes != NO_LIMIT).then_some(bytes))?;
        self.own.limit_bytes = bytes;
        Ok(())
    }

    pub fn trim(&self) -> Result {
        self.check_no_capture()?;
        Ok(self.pool.trim()?)
    }

    /// A step that asked for nothing is not one: an optimiser may wrap another, or use no GPU.
    pub fn end_step(&mut self) {
        if std::mem::replace(&mut self.requests_at_last_step, self.own.requests)
            != self.own.requests
        {
            self.own.steps += 1;
            self.pool.end_cycle();
            if let Some(trace) = &mut self.trace {
                trace.add(format_args!("s,,"));
            }
        }
    }

    pub fn statistics(&self) -> Statistics {
        let counters = self.pool.counters();
        Statistics {
            held_bytes: counters.held_bytes,
            peak_held_bytes: counters.peak_held_bytes,
            live_blocks: self.blocks.len() as u64,
            refusals: counters.refusals,
            planned_steps: counters.planned_cycles,
            backing_calls: counters.backing_calls,
            page_moves: counters.page_moves,
            ..self.own
        }
    }

    pub fn reset_peak(&mut self) {
        self.pool.reset_peak();
        self.own.peak_live_bytes = self.own.live_bytes;
        self.own.peak_live_blocks = self.blocks.len() as u64;
    }

    pub fn set_tracing(&mut self, is_on: bool) -> Result {
        if !is_on {
            self.trace = None;
        } else if self.trace.is_none() {
            let trace = self.trace.insert(Spool::new().map_err(|error| {
                Status::IoError.because(format!("no temporary file for the trace: {error}"))
            })?);
            let mut live: Vec<_> =
                self.blocks.values().map(|live| (live.id, live.buffer.len())).collect();
            live.sort_unstable();
            live.iter().for_each(|(id, size)| trace.add(format_args!("a,{id},{size}")));
        }
        Ok(())
    }

    pub fn save_trace(&mut self, path: &Path) -> Result {
        let trace = self.trace.as_mut();
        trace
            .ok_or_else(|| Status::BadArgument.because("no trace was started"))?
            .save(path)
            .map_err(|error| {
                Status::IoError.because(format!("cannot write {}: {error}", path.display()))
            })?;
        self.set_tracing(false)
    }

    pub fn begin_capture(&mut self, graph: u64) -> Result {
        let known = self.graphs.get(&graph).map(|graph| graph.memory.clone());
        let memory = known.unwrap_or_else(|| self.pool.graph_memory());
        let capture = memory.begin_capture()?;
        let graph =
            self.graphs.entry(graph).or_insert(Graph { memory, captures: Vec::new(), uses: 0 });
        graph.captures.push(capture);
        graph.uses += 1;
        Ok(())
    }

    pub fn end_capture(&mut self, graph: u64) -> Result {
        let capture = self.graphs.get_mut(&graph).and_then(|graph| graph.captures.pop());
        capture.map(drop).ok_or_else(|| not_captured(graph))
    }

    pub fn release_graph(&mut self, number: u64) -> Result {
        let Some(graph) = self.graphs.get_mut(&number) else {
            return Err(Status::BadArgument.because(format!("there is no graph {number}")));
        };
        if graph.uses == graph.captures.len() {
            return Err(Status::Busy.because(format!("graph {number} is being captured")));
        }
        graph.uses -= 1;
        if graph.uses == 0 {
            self.graphs.remove(&number);
        }
        Ok(())
    }

    pub fn share_with(&self, ordinal: usize) -> Result {
        self.pool.fallback().map_or_else(|| self.pool.device().share_with(ordinal), |_| Ok(()))
    }
}

fn not_captured(graph: u64) -> Failure {
    Status::BadArgument.because(format!("graph {graph} is not being captured"))
}
