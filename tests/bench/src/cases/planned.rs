//! A workspace that has learned a plan.

use std::alloc::Layout;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use tenure::backing::Backing;
use tenure::cuda::{DevicePool, Unbacked};
use tenure::policy::{PlanConfig, Strategy};
use tenure::trace::{Op, Trace};
use tenure::workspace::Workspace;
use tenure::{Block, Config, MIB, Ram};

use crate::Arguments;
use crate::race::{per, race};
use crate::row::{Row, Unit};
use crate::workloads::Workload;

const ALIGNMENT: usize = 64;
const CYCLES: usize = 20;

/// A row of a step. Blocks are numbered from the step's first.
#[derive(Clone, Copy)]
enum Call {
    Request { block: u32, size: u64 },
    Free { block: u32 },
}

fn steps(trace: &Trace) -> impl Iterator<Item = &[Op]> {
    trace.ops().split_inclusive(|op| *op == Op::EndStep).take(trace.steps())
}

/// The last step, without the blocks that outlive one.
fn last_step(trace: &Trace) -> Vec<Call> {
    let mut first = None;
    let call = |&op: &Op| match op {
        Op::Allocate(index) if !trace.requests()[index].outlives_step => {
            let block = (index - *first.get_or_insert(index)) as u32;
            Some(Call::Request { block, size: trace.requests()[index].bytes })
        }
        Op::Free(index) if !trace.requests()[index].outlives_step => {
            Some(Call::Free { block: (index - first?) as u32 })
        }
        _ => None,
    };
    steps(trace).last().unwrap_or_default().iter().filter_map(call).collect()
}

#[inline(never)]
fn serve(calls: &[Call], workspace: &mut Workspace<Ram>, blocks: &mut [Option<Block>]) {
    for &call in calls {
        match call {
            Call::Request { block, size } => {
                blocks[block as usize] =
                    Some(workspace.allocate(size, ALIGNMENT as u64).expect("room"));
            }
            Call::Free { block } => {
                workspace.free(blocks[block as usize].take().expect("alive")).expect("its own");
            }
        }
    }
    workspace.end_cycle();
}

/// Only the requests, with nothing to choose between and nothing to free.
#[inline(never)]
fn bump(layouts: &[Layout], bump: &mut bumpalo::Bump, blocks: &mut [usize]) {
    for (&layout, block) in layouts.iter().zip(blocks) {
        *block = bump.alloc_layout(layout).addr().get();
    }
    bump.reset();
}

/// The loop of [`serve`] around bumpalo, which shows how much of our time is the loop's.
#[inline(never)]
fn serve_by_bump(calls: &[Call], bump: &mut bumpalo::Bump, blocks: &mut [Option<usize>]) {
    for &call in calls {
        match call {
            Call::Request { block, size } => {
                let layout = Layout::from_size_align(size as usize, ALIGNMENT).expect("small");
                blocks[block as usize] = Some(bump.alloc_layout(layout).addr().get());
            }
            Call::Free { block } => _ = blocks[block as usize].take().expect("alive"),
        }
    }
    bump.reset();
}

/// Time for a request or a free, on a step of ResNet-18 in RAM.
pub fn call() -> Result<Vec<Row>> {
    let Workload { name, trace, .. } = Workload::resnet18()?;
    let calls = last_step(&trace);
    let layout = |call: &Call| match *call {
        Call::Request { size, .. } => Layout::from_size_align(size as usize, ALIGNMENT).ok(),
        Call::Free { .. } => None,
    };
    let layouts: Vec<_> = calls.iter().filter_map(layout).collect();
    let capacity = layouts.iter().map(|layout| layout.size() + ALIGNMENT).sum();
    let [mut bumpalo, mut in_loop] = [capacity; 2].map(bumpalo::Bump::with_capacity);
    let mut slots = vec![None; calls.len()];
    let mut addresses = vec![0; layouts.len()];
    let mut planned = Workspace::with_config(
        Config::new().strategy(Strategy::Plan(PlanConfig::new().patience(Duration::MAX))),
    )?;
    let time = |workspace: &mut Workspace<Ram>| {
        let mut blocks: Vec<_> = calls.iter().map(|_| None).collect();
        per(CYCLES * calls.len(), || {
            (0..CYCLES).for_each(|_| serve(&calls, workspace, &mut blocks))
        })
    };
    let mut pooled = Workspace::new();
    let [ours, pool, looped, peer] = race(
        501,
        [
            &mut || time(&mut planned),
            &mut || time(&mut pooled),
            &mut || {
                per(CYCLES * calls.len(), || {
                    (0..CYCLES).for_each(|_| serve_by_bump(&calls, &mut in_loop, &mut slots))
                })
            },
            &mut || {
                per(CYCLES * layouts.len(), || {
                    (0..CYCLES)
                        .for_each(|_| bump(&layouts, &mut bumpalo, black_box(&mut addresses)));
                })
            },
        ],
    );
    let counters = planned.counters();
    ensure!(counters.planned_cycles + 1 == counters.cycles, "the plan was not followed");
    Ok(vec![
        Row::time(&name, "bumpalo, a request", ours, peer).target(0.5),
        Row::time(&name, "bumpalo, a call in the same loop", ours, looped),
        Row::time(&name, "our pool", ours, pool).target(1.0),
    ])
}

/// Calls to the backing in each step.
fn replay(trace: &Trace, workspace: &mut Workspace<impl Backing>) -> Result<Vec<u64>> {
    let mut blocks: Vec<_> = trace.requests().iter().map(|_| None).collect();
    let step = |ops: &[Op]| {
        let before = workspace.counters().backing_calls;
        for &op in ops {
            match op {
                Op::Allocate(index) => {
                    blocks[index] = Some(workspace.allocate(trace.requests()[index].bytes, 256)?)
                }
                Op::Free(index) => workspace.free(blocks[index].take().expect("alive"))?,
                _ => workspace.end_cycle(),
            }
        }
        Ok(workspace.counters().backing_calls - before)
    };
    steps(trace).map(step).collect()
}

/// The most memory held by the device pool's rules, learning included, and the driver calls.
pub fn held(arguments: &Arguments) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Workload { name, trace, .. } in Workload::chosen(&arguments.traces)? {
        let backing = DevicePool::builder().backing(Unbacked::new())?;
        let mut workspace = Workspace::with_backing(
            backing,
            Config::new().strategy(Strategy::Plan(PlanConfig::new().patience(Duration::MAX))),
        )?;
        let calls = replay(&trace, &mut workspace)?;
        let live = trace.peak_live_bytes() as f64;
        let (held, goal) =
            (workspace.counters().peak_held_bytes as f64, 1.01 * live + (16 * MIB) as f64);
        rows.push(
            Row::new(Unit::OverLive, &name, "1.01 x live + 16 MiB", held / live, goal / live)
                .target(1.0),
        );
        if let Some(late) = calls.get(4..).filter(|late| !late.is_empty()) {
            let mean = late.iter().sum::<u64>() as f64 / late.len() as f64;
            rows.push(Row::alone(
                Unit::PerStep,
                &format!("{name}, driver calls from step 5"),
                mean,
            ));
        }
    }
    Ok(rows)
}
