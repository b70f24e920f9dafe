//! What each strategy holds with no memory behind it, as `--on none` finds, but with no timing.

use std::io;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Result, bail};
use clap::ValueEnum;
use tenure::cuda::{Device, DevicePool, Unbacked};
use tenure::trace::{Op, Trace};
use tenure::workspace::Workspace;
use tenure::{Event, MIB};

use super::servers::{Bump, Pooled, Server, Watcher};
use super::strategy::Strategy;
use crate::ending::has_memory_limit;
use crate::progress::Progress;

/// A pool's work grows with its pages. This many of a GPU's make 256 GiB.
const MOST_PAGES: u64 = 1 << 17;

#[derive(Default)]
pub struct Survey {
    pub page_size: u64,
    pub peak_held_bytes: u64,
    pub backing_calls_last_step: u64,
    /// For each request.
    pub addresses: Vec<u64>,
    /// The held bytes, each from a request or free on.
    pub held: Vec<(usize, u64)>,
}

/// Every strategy that the command offers, each on a thread of its own if the system gives one.
pub fn survey_all(trace: &Trace) -> Vec<(Strategy, Result<Survey>)> {
    let strategies = Strategy::value_variants();
    let progress = Progress::new(
        "replaying each strategy",
        (strategies.len() * trace.requests().len()) as u64,
    );
    let work = |strategy| follow(trace, strategy, None, &progress);
    if has_memory_limit() {
        return strategies.iter().map(|&strategy| (strategy, work(strategy))).collect();
    }
    thread::scope(|threads| {
        let start = |&strategy| {
            (strategy, thread::Builder::new().spawn_scoped(threads, move || work(strategy)))
        };
        let running: Vec<_> = strategies.iter().map(start).collect();
        let join = |(strategy, thread): (_, io::Result<ScopedJoinHandle<_>>)| match thread {
            Ok(thread) => (strategy, thread.join().unwrap_or_else(|panic| resume_unwind(panic))),
            Err(_) => (strategy, work(strategy)),
        };
        running.into_iter().map(join).collect()
    })
}

/// One strategy, within a limit on what it holds.
pub fn survey(trace: &Trace, strategy: Strategy, limit: u64) -> Result<Survey> {
    let progress =
        Progress::new(format!("replaying {}", strategy.name()), trace.requests().len() as u64);
    follow(trace, strategy, Some(limit), &progress)
}

/// A GPU's, unless the strategy would hold more than any GPU has.
fn page_size(trace: &Trace, strategy: Strategy) -> u64 {
    let requested = |step: &[Op]| {
        step.iter().fold(0u64, |sum, op| match *op {
            Op::Allocate(index) => sum.saturating_add(trace.requests()[index].bytes),
            _ => sum,
        })
    };
    let mut need = trace.peak_live_bytes();
    if strategy == Strategy::Bump {
        need = trace.ops().split(|op| *op == Op::EndStep).map(requested).fold(need, u64::max);
    }
    need.min(Unbacked::new().info().memory).div_ceil(MOST_PAGES).next_power_of_two().max(2 * MIB)
}

fn follow(
    trace: &Trace,
    strategy: Strategy,
    limit: Option<u64>,
    progress: &Progress,
) -> Result<Survey> {
    let held = Arc::new(AtomicU64::new(0));
    let page_size = page_size(trace, strategy);
    let survey = Survey { page_size, ..Survey::default() };
    let surveyor = Surveyor { survey, held: held.clone(), events: 0, progress };
    let hook = move |event| {
        if let Event::Held { bytes, .. } = event {
            held.store(bytes, Relaxed);
        }
    };
    let builder = DevicePool::builder().page_size(page_size);
    let builder = limit.into_iter().fold(builder, |builder, it| builder.limit(it));
    match strategy {
        Strategy::Bump => {
            let config = strategy.config(limit).alignment(256);
            let mut workspace = Workspace::with_backing(builder.backing(Unbacked::new())?, config)?;
            workspace.set_hook(hook);
            surveyor.follow(trace, Bump::new(trace, workspace))
        }
        Strategy::Pool | Strategy::Planned => {
            let pool = builder
                .planned(strategy == Strategy::Planned)
                .plan_patience(std::time::Duration::MAX)
                .build(Unbacked::new())?;
            pool.set_hook(hook);
            surveyor.follow(trace, Pooled::new(trace, pool))
        }
        Strategy::System => bail!("the system's allocator needs real memory"),
    }
}

struct Surveyor<'p> {
    progress: &'p Progress,
    survey: Survey,
    held: Arc<AtomicU64>,
    events: usize,
}

impl Surveyor<'_> {
    fn follow(mut self, trace: &Trace, mut server: impl Server) -> Result<Survey> {
        for step in trace.ops().split_inclusive(|op| *op == Op::EndStep) {
            let before = server.counters().unwrap_or_default();
            server.serve(step, &mut self)?;
            let after = server.counters().unwrap_or_default();
            self.survey.peak_held_bytes = after.peak_held_bytes;
            if step.last() == Some(&Op::EndStep) {
                self.survey.backing_calls_last_step = after.backing_calls - before.backing_calls;
            }
        }
        Ok(self.survey)
    }

    fn note_event(&mut self) -> Result<()> {
        let held = self.held.load(Relaxed);
        if self.survey.held.last().is_none_or(|&(_, last)| last != held) {
            self.survey.held.push((self.events, held));
        }
        self.events += 1;
        Ok(())
    }
}

impl Watcher for Surveyor<'_> {
    fn allocated(&mut self, _: usize, address: u64) -> Result<()> {
        self.survey.addresses.push(address);
        // In batches, since the threads share the count.
        if self.survey.addresses.len().is_multiple_of(256) {
            self.progress.advance(256);
        }
        self.note_event()
    }

    fn freeing(&mut self, _: usize) -> Result<()> {
        self.note_event()
    }
}
