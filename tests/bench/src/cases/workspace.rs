//! What workspaces in RAM hold, and what learning a plan costs.

use std::time::{Duration, Instant};

use anyhow::Result;
use tenure::policy::{BumpConfig, PlanConfig, RingConfig, Spill, Strategy};
use tenure::trace::{Op, Trace};
use tenure::{Block, Config, Error, MIB, Workspace};

use crate::Arguments;
use crate::row::{Row, Unit};
use crate::workloads::Workload;

/// Each step is a scope. Returns its nanoseconds and its calls to the backing.
fn replay(trace: &Trace, workspace: &mut Workspace, pause: Duration) -> Result<Vec<(f64, u64)>> {
    let mut lasting: Vec<Option<Block>> = trace.requests().iter().map(|_| None).collect();
    let step = |ops: &[Op]| {
        std::thread::sleep(pause);
        let (calls, start) = (workspace.counters().backing_calls, Instant::now());
        workspace.scope(|scope| {
            let (mut buffers, mut first) = (Vec::with_capacity(ops.len()), None);
            for &op in ops {
                match op {
                    Op::Allocate(index) => {
                        let request = &trace.requests()[index];
                        first.get_or_insert(index);
                        buffers.push(None);
                        if request.outlives_step {
                            lasting[index] = Some(scope.allocate(request.bytes, 64)?);
                        } else {
                            buffers[index - first.unwrap_or(0)] =
                                Some(scope.scratch(request.bytes, 64)?);
                        }
                    }
                    Op::Free(index) => match lasting[index].take() {
                        Some(block) => scope.free(block)?,
                        None => buffers[index - first.unwrap_or(0)] = None,
                    },
                    _ => {}
                }
            }
            Ok::<(), Error>(())
        })?;
        Ok((start.elapsed().as_nanos() as f64, workspace.counters().backing_calls - calls))
    };
    trace.ops().split_inclusive(|op| *op == Op::EndStep).map(step).collect()
}

pub fn held(arguments: &Arguments) -> Result<Vec<Row>> {
    let row = |Workload { name, trace, .. }| {
        let mut workspace = Workspace::new();
        replay(&trace, &mut workspace, Duration::ZERO)?;
        let live = trace.peak_live_bytes() as f64;
        let (held, goal) =
            (workspace.counters().peak_held_bytes as f64, 1.15 * live + (8 * MIB) as f64);
        Ok(Row::new(Unit::OverLive, &name, "1.15 x live + 8 MiB", held / live, goal / live)
            .target(1.0))
    };
    Workload::chosen(&arguments.traces)?.into_iter().map(row).collect()
}

/// What is held 50 cycles after one of 20 times the usual size, and before it.
pub fn spike() -> Result<Vec<Row>> {
    let growing = Config::new().strategy(Strategy::Bump(BumpConfig::new().spill(Spill::Grow)));
    let strategies = [
        ("pool", Config::new()),
        ("bump", Config::new().strategy(Strategy::Bump(BumpConfig::new()))),
        ("growing bump", growing.clone()),
        (
            "growing ring",
            Config::new().strategy(Strategy::Ring(RingConfig::keeping(1).spill(Spill::Grow))),
        ),
        ("plan", Config::new().strategy(Strategy::Plan(PlanConfig::new()))),
    ];
    let row = |(name, config)| {
        let mut workspace = Workspace::with_config(config)?;
        let mut held_after = |cycles: usize, size: u64| {
            for _ in 0..cycles {
                workspace.scope(|scope| {
                    scope.scratch(size, 64).and_then(|_kept| scope.scratch(size, 64).map(drop))
                })?;
            }
            anyhow::Ok(workspace.counters().held_bytes as f64 / (16 * MIB) as f64)
        };
        let before = held_after(20, 8 * MIB)?;
        let after = held_after(1, 160 * MIB).and(held_after(50, 8 * MIB))?;
        Ok(Row::new(Unit::OverLive, name, "before the spike", after, before).target(1.0 / 1.25))
    };
    strategies.into_iter().map(row).collect()
}

/// The step in which planning loses most to the pool, and the calls to the backing in each step.
pub fn planning(arguments: &Arguments) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Workload { name, trace, .. } in Workload::chosen(&arguments.traces)? {
        // The pause stands in for a step's work, during which a search runs.
        let quickest = |config: Config| {
            let run = || {
                replay(
                    &trace,
                    &mut Workspace::with_config(config.clone())?,
                    Duration::from_millis(50),
                )
            };
            let mut steps = run()?;
            for _ in 0..2 {
                steps.iter_mut().zip(run()?).for_each(|(step, again)| step.0 = step.0.min(again.0));
            }
            anyhow::Ok(steps)
        };
        let (ours, pool) = (
            quickest(Config::new().strategy(Strategy::Plan(PlanConfig::new())))?,
            quickest(Config::new())?,
        );
        // A step that takes new memory is timed by the kernel's faults, which vary by more than this.
        let warm = ours.iter().zip(&pool).filter(|(_, pool)| pool.1 == 0);
        let loss = warm.map(|(ours, pool)| ours.0 - pool.0).fold(1.0, f64::max);
        rows.push(
            Row::time(&format!("{name}, most lost in a step"), "2 ms", loss, 2e6).target(1.0),
        );
        let calls = |steps: &[(f64, u64)]| {
            steps.iter().map(|step| step.1).sum::<u64>() as f64 / steps.len() as f64
        };
        rows.push(
            Row::new(
                Unit::PerStep,
                &format!("{name}, calls"),
                "our pool",
                calls(&ours),
                calls(&pool),
            )
            .target(1.0),
        );
    }
    Ok(rows)
}
