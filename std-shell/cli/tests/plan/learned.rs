//! Workspaces and device pools that learn a plan.

use std::collections::VecDeque;

use tenure::cuda::{DeviceBacking, DevicePool, Mapping, Simulated, Unbacked};
use tenure::plan::{LearnedPlan, SavedPlanError};
use tenure::policy::{PlanConfig, Strategy};
use tenure::{Block, Config, Error, MIB, Workspace};

type OnDevice = tenure::workspace::Workspace<DeviceBacking<Unbacked>>;

fn planning() -> Config {
    Config::new().strategy(Strategy::Plan(PlanConfig::new()))
}

fn on_device(config: Config) -> OnDevice {
    OnDevice::with_backing(DevicePool::builder().backing(Unbacked::new()).unwrap(), config).unwrap()
}

/// Layers that each read the one before. Returns the sum of the last.
fn forward(workspace: &mut Workspace, widths: &[usize]) -> u64 {
    workspace.scope(|scope| {
        let mut layer = scope.filled_with(widths[0], |i| i as u64).unwrap();
        for &width in &widths[1..] {
            layer = scope.filled_with(width, |i| layer[i % layer.len()] + 1).unwrap();
        }
        layer.iter().sum()
    })
}

const WIDTHS: [usize; 5] = [4096, 1024, 8192, 2048, 1024];
const SUM: u64 = 1023 * 1024 / 2 + 4 * 1024;

#[test]
fn scopes_are_served_by_table_from_the_second_cycle() {
    let mut workspace = Workspace::with_config(planning()).unwrap();
    (0..2).for_each(|_| assert_eq!(forward(&mut workspace, &WIDTHS), SUM));
    let before = workspace.counters();
    for _ in 0..10 {
        assert_eq!(forward(&mut workspace, &WIDTHS), SUM);
        workspace.scope(|_| ());
    }
    let after = workspace.counters();
    assert_eq!((after.planned_cycles, after.departures), (11, 0));
    assert_eq!(after.backing_calls, before.backing_calls);
    assert_eq!((after.plan_bytes, after.peak_live_bytes), (8 * (8192 + 2048), 8 * (8192 + 2048)));
}

#[test]
fn an_odd_cycle_keeps_the_plan_and_new_work_replaces_it() {
    let mut workspace = Workspace::with_config(planning()).unwrap();
    let mut planned = |widths: &[usize], cycles| {
        let before = workspace.counters().planned_cycles;
        (0..cycles).for_each(|_| _ = forward(&mut workspace, widths));
        (workspace.counters().planned_cycles - before, workspace.learned_plan().unwrap().blocks())
    };
    assert_eq!(planned(&WIDTHS, 4), (3, 5));
    assert_eq!(planned(&[10, 20], 1), (0, 5));
    assert_eq!(planned(&WIDTHS, 4), (4, 5));
    assert_eq!(planned(&[10, 20, 30], 10), (7, 3));
}

#[test]
fn varying_sizes_settle_on_the_largest() {
    let mut workspace = Workspace::with_config(planning()).unwrap();
    for batch in [2, 1, 4, 3, 1, 4, 2, 4] {
        forward(&mut workspace, &WIDTHS.map(|width| batch * width));
    }
    let counters = workspace.counters();
    assert_eq!((counters.departures, counters.plan_bytes), (1, 4 * 8 * (8192 + 2048)));
}

#[test]
fn work_that_never_repeats_stops_being_planned() {
    let mut workspace = Workspace::with_config(planning()).unwrap();
    (2..100).for_each(|layers| _ = forward(&mut workspace, &vec![64; layers]));
    assert_eq!(workspace.counters().departures, 2);
}

/// Training with the step mark after the optimiser: gradients are freed early in the next step,
/// and each loss only when the next one replaces it.
#[derive(Default)]
struct Training {
    gradients: Vec<Block>,
    losses: VecDeque<Block>,
}

impl Training {
    fn step(&mut self, workspace: &mut OnDevice) {
        let batch = workspace.allocate(3 * MIB, 256).unwrap();
        self.gradients.drain(..).for_each(|block| workspace.free(block).unwrap());
        let activations: Vec<_> =
            (1..=20).map(|i| workspace.allocate(i * 7 * MIB, 256).unwrap()).collect();
        self.losses.push_back(workspace.allocate(4, 4).unwrap());
        if self.losses.len() > 1 {
            workspace.free(self.losses.pop_front().unwrap()).unwrap();
        }
        for activation in activations.into_iter().rev() {
            self.gradients.push(workspace.allocate(31 * MIB + 100, 256).unwrap());
            workspace.free(activation).unwrap();
        }
        workspace.free(batch).unwrap();
        workspace.end_cycle();
    }
}

#[test]
fn blocks_that_cross_the_end_of_a_step_are_planned_too() {
    let (mut workspace, mut training) = (on_device(planning()), Training::default());
    let _weights = workspace.allocate(620 * MIB, 256).unwrap();
    workspace.end_cycle();
    (0..3).for_each(|_| training.step(&mut workspace));
    let before = workspace.counters();
    (0..10).for_each(|_| training.step(&mut workspace));
    let after = workspace.counters();
    assert_eq!(after.planned_cycles - before.planned_cycles, 10);
    assert_eq!((after.backing_calls, after.departures), (before.backing_calls, before.departures));
    assert!(after.peak_held_bytes <= after.peak_live_bytes / 100 * 101 + 16 * MIB, "{after:?}");
    assert_eq!(workspace.learned_plan().unwrap().blocks(), 40);
}

#[test]
fn a_plan_gives_its_memory_up_before_anything_is_refused() {
    let mut workspace = on_device(planning().limit(100 * MIB));
    let cycle = |workspace: &mut OnDevice, size| {
        workspace.scope(|scope| scope.scratch(size * MIB, 256).map(drop)).unwrap();
        workspace.counters().plan_bytes / MIB
    };
    assert_eq!([80, 80, 100].map(|size| cycle(&mut workspace, size)), [0, 80, 0]);
    assert_eq!(cycle(&mut workspace, 90), 100);
    workspace.set_limit(Some(10 * MIB)).unwrap();
    assert_eq!(cycle(&mut workspace, 8), 0);
    workspace.trim().unwrap();
    assert_eq!(workspace.counters().held_bytes, 0);
}

/// One cycle that holds `count` blocks of `size` bytes at once.
fn hold(workspace: &mut OnDevice, count: usize, size: u64) {
    workspace.scope(|scope| {
        drop((0..count).map(|_| scope.scratch(size, 256).unwrap()).collect::<Vec<_>>())
    });
}

#[test]
fn small_blocks_do_not_scatter_over_the_places_of_large_ones() {
    let mut workspace = on_device(planning().limit(256 * MIB));
    (0..3).for_each(|_| hold(&mut workspace, 128, 2 * MIB));
    let _small: Vec<_> = (0..128).map(|_| workspace.allocate(64, 64).unwrap()).collect();
    assert!(workspace.allocate(250 * MIB, 256).is_ok());
}

#[test]
fn a_large_request_does_not_pass_for_a_small_lasting_one() {
    let mut workspace = on_device(planning());
    for _ in 0..3 {
        let _lasting = workspace.allocate(64, 64).unwrap();
        hold(&mut workspace, 1, 200 * MIB);
    }
    for _ in 0..10 {
        workspace.scope(|scope| (0..2).for_each(|_| drop(scope.scratch(200 * MIB, 256).unwrap())));
    }
    assert!(workspace.counters().peak_held_bytes <= 218 * MIB);
}

#[test]
fn a_plan_uses_the_holes_between_lasting_blocks() {
    let mut workspace = on_device(planning());
    let blocks: Vec<_> = (0..200).map(|_| workspace.allocate(MIB, 256).unwrap()).collect();
    blocks.into_iter().step_by(2).for_each(|block| workspace.free(block).unwrap());
    workspace.end_cycle();
    for _ in 0..5 {
        workspace.scope(|scope| {
            let _small: Vec<_> = (0..100).map(|_| scope.scratch(MIB, 256).unwrap()).collect();
            drop(scope.scratch(50 * MIB, 256).unwrap());
        });
    }
    let counters = workspace.counters();
    assert!(counters.planned_cycles >= 3 && counters.peak_held_bytes <= 268 * MIB, "{counters:?}");
}

#[test]
fn a_plan_that_no_longer_fits_is_replaced() {
    let mut workspace = on_device(planning());
    (0..3).for_each(|_| hold(&mut workspace, 8, 8 * MIB));
    let large = workspace.learned_plan().unwrap();
    workspace.set_limit(Some(32 * MIB)).unwrap();
    (0..3).for_each(|_| hold(&mut workspace, 8, MIB));
    assert_eq!(workspace.counters().plan_bytes, 8 * MIB);

    let mut workspace = on_device(planning());
    workspace.load_plan(large).unwrap();
    (0..2).for_each(|_| hold(&mut workspace, 8, MIB));
    assert_eq!(workspace.counters().plan_bytes, 64 * MIB);
    workspace.trim().unwrap();
    hold(&mut workspace, 8, MIB);
    assert_eq!(workspace.counters().plan_bytes, 0);
    (0..2).for_each(|_| hold(&mut workspace, 8, MIB));
    assert_eq!(workspace.counters().plan_bytes, 8 * MIB);
}

#[test]
fn a_device_pool_keeps_its_values_with_and_without_mapping() {
    for (mapping, planned_cycles) in [(Mapping::Required, 4), (Mapping::Off, 0)] {
        let builder = DevicePool::builder().planned(true).mapping(mapping);
        let pool = builder.build(Simulated::new(64 * MIB)).unwrap();
        for step in 0..5u32 {
            let buffers =
                [1000, 300_000, 7].map(|len| pool.copied(&vec![step + len; len as usize]).unwrap());
            for buffer in buffers {
                assert_eq!(
                    buffer.to_vec().unwrap(),
                    vec![step + buffer.len() as u32; buffer.len()]
                );
            }
            pool.end_cycle();
        }
        assert_eq!(pool.counters().planned_cycles, planned_cycles);
    }
}

const VERSION_1: &[u8] = include_bytes!("version-1.plan");

#[test]
fn a_saved_plan_serves_the_first_cycle() {
    let plan = LearnedPlan::from_bytes(VERSION_1).unwrap();
    assert_eq!((plan.blocks(), plan.height(), &plan.to_bytes()[..]), (5, 81_920, VERSION_1));
    let mut workspace = Workspace::with_config(planning()).unwrap();
    workspace.load_plan(plan.clone()).unwrap();
    assert_eq!(forward(&mut workspace, &WIDTHS), SUM);
    assert_eq!(workspace.counters().planned_cycles, 1);
    assert!(matches!(Workspace::new().load_plan(plan), Err(Error::BadConfig(_))));
}

#[test]
fn a_damaged_plan_is_refused() {
    for at in 0..VERSION_1.len() {
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= 4;
        let error = LearnedPlan::from_bytes(&bytes).unwrap_err();
        match at {
            0..8 => assert_eq!(error, SavedPlanError::NotAPlan),
            8..16 => assert!(matches!(error, SavedPlanError::Version(_))),
            _ => assert!(matches!(error, SavedPlanError::Damaged(_))),
        }
        assert!(LearnedPlan::from_bytes(&VERSION_1[..at]).is_err());
    }
}
