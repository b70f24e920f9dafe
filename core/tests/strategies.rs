//! What holds for every way of serving a cycle.
#![cfg(feature = "alloc")]

mod plain;

use tenure_core::policy::{BumpConfig, Learning, PlanConfig, RingConfig, Spill, Strategy};
use tenure_core::{Buffer, Config, Error, KIB, MIB, Scope};

use plain::Workspace;

fn strategies() -> [Config; 8] {
    let ring = RingConfig::keeping(1);
    [
        Config::new(),
        Config::new().strategy(Strategy::Bump(BumpConfig::new().learning(Learning::Never))),
        Config::new().strategy(Strategy::Bump(BumpConfig::new())),
        Config::new().strategy(Strategy::Bump(BumpConfig::new().initial_size(20 * MIB))),
        Config::new().strategy(Strategy::Bump(BumpConfig::new().spill(Spill::Grow))),
        Config::new().strategy(Strategy::Ring(ring)),
        Config::new().strategy(Strategy::Ring(ring.spill(Spill::Grow))),
        Config::new().strategy(Strategy::Plan(PlanConfig::new())),
    ]
}

fn made(config: &Config) -> Workspace {
    Workspace::with_config(config.clone()).unwrap()
}

/// Cycles that each keep `count` buffers alive together. Returns what is held afterwards.
fn hold(workspace: &mut Workspace, cycles: usize, count: usize, size: u64) -> u64 {
    for _ in 0..cycles {
        workspace.scope(|scope| {
            drop((0..count).map(|_| scope.scratch(size, 64).unwrap()).collect::<Vec<_>>());
        });
    }
    workspace.counters().held_bytes
}

fn chain(scope: &mut Scope, layers: usize, len: usize) {
    let mut layer = scope.filled_with(len, |_| 7u8).unwrap();
    for _ in 0..layers {
        layer = scope.copied(&layer).unwrap();
    }
    assert_eq!((layer[0], layer[len - 1]), (7, 7));
}

#[test]
fn the_default_follows_what_is_alive_whatever_the_size() {
    for (layers, len, most) in [(50, 8 << 20, 18 * MIB), (50_000, 1000, 2 * MIB)] {
        for mut workspace in [Workspace::new(), made(&Config::new().strategy(Strategy::default()))]
        {
            (0..3).for_each(|_| workspace.scope(|scope| chain(scope, layers, len)));
            assert!(workspace.counters().peak_held_bytes <= most, "{workspace:?}");
        }
    }
}

#[test]
fn the_newest_small_buffer_is_reused_at_once() {
    Workspace::new().scope(|scope| {
        let address = || scope.scratch(100, 64).unwrap().address();
        let (first, _kept) = (address(), scope.scratch(10, 1).unwrap());
        assert_eq!([address(), address()], [first + 64; 2]);
    });
}

#[test]
fn an_empty_request_is_aligned_before_and_after_there_is_a_region() {
    let alignments = [1, 2, 16, 256];
    for config in strategies().iter().flat_map(|it| alignments.map(|n| it.clone().alignment(n))) {
        let mut workspace = made(&config);
        for _ in 0..4 {
            workspace.scope(|scope| {
                for align in (0..14).map(|shift| 1 << shift) {
                    let address = scope.scratch(0, align).unwrap().address();
                    assert!(address != 0 && address % align == 0, "{address:#x} in {config:?}");
                }
                assert!(scope.zeroed::<u64>(0).unwrap().is_empty());
                let handle = scope.handle::<u64>(0).unwrap();
                assert!(scope.get(handle).unwrap().is_empty());
                chain(scope, 2, 1001);
            });
        }
    }
}

#[test]
fn a_region_that_grows_does_not_run_away() {
    let mut workspace =
        made(&Config::new().strategy(Strategy::Bump(BumpConfig::new().spill(Spill::Grow))));
    (1..20).for_each(|step| workspace.scope(|scope| chain(scope, 2 * step, 4 << 20)));
    assert!(workspace.counters().peak_held_bytes <= 24 * MIB, "{workspace:?}");
}

#[test]
fn collections_give_their_blocks_back() {
    let mut workspace = Workspace::new();
    workspace.scope(|scope| {
        for round in 0..50 {
            let mut values = allocator_api2::vec::Vec::new_in(&*scope);
            (0..(1 << 17)).for_each(|value| values.push(value + round));
            assert_eq!(values[1000], 1000u64 + round);
        }
    });
    assert!(workspace.counters().peak_held_bytes <= 4 * MIB, "{workspace:?}");
}

#[test]
fn what_fits_beside_the_living_is_served() {
    for config in strategies() {
        for (dropped, size) in [(5, 10 * MIB), (50_000, 1000)] {
            let mut workspace = made(&config.clone().limit(64 * MIB));
            hold(&mut workspace, 1, 6, 7 * MIB);
            for _ in 0..4 {
                workspace.scope(|scope| {
                    let first = scope.copied(&[1u8; 100]).unwrap();
                    (0..dropped).for_each(|_| drop(scope.scratch(size, 64).unwrap()));
                    let second = scope.copied(&[2u8; 100]).unwrap();
                    let large = scope
                        .zeroed::<u8>(58 << 20)
                        .unwrap_or_else(|error| panic!("{error}: {config:?}"));
                    assert_eq!((&*first, &*second, large[0]), (&[1; 100][..], &[2; 100][..], 0));
                });
            }
        }
    }
}

#[test]
fn an_empty_buffer_behind_a_collection_frees_nobody_elses_bytes() {
    made(&Config::new().limit(8 * MIB)).scope(|scope| {
        let first = scope.zeroed::<u8>(16).unwrap();
        let collection = allocator_api2::vec::Vec::<u8, _>::with_capacity_in(10, &*scope);
        let (empty, last) = (scope.zeroed::<u8>(0).unwrap(), scope.zeroed::<u8>(16).unwrap());
        drop((first, empty, last, collection));
        scope.scope(|child| {
            child.scope(|_| ());
            drop((child.zeroed::<u8>(40_000).unwrap(), child.zeroed::<u8>(16).unwrap()));
        });
        let live = scope.filled_with(40_000, |_| 7u8).unwrap();
        scope.zeroed::<u8>((8 << 20) - (128 << 10)).unwrap();
        assert!(live.iter().all(|&byte| byte == 7));
    });
}

#[test]
fn the_handles_in_a_ring_survive_its_being_given_up() {
    let mut workspace = made(
        &Config::new()
            .strategy(Strategy::Ring(RingConfig::keeping(0).initial_size(48 * MIB)))
            .limit(64 * MIB),
    );
    let handle = workspace.scope(|scope| {
        let handle = scope.handle::<u8>(1 << 20).unwrap();
        scope.get_mut(handle).unwrap().fill(9);
        handle
    });
    workspace.scope(|scope| drop(scope.zeroed::<u8>(60 << 20).unwrap()));
    assert!(workspace.get(handle).unwrap().iter().all(|&byte| byte == 9));
}

#[test]
fn a_spike_is_forgotten_by_itself_and_on_trim() {
    for config in strategies() {
        let mut workspace = made(&config);
        let usual = hold(&mut workspace, 10, 2, 4 * MIB);
        hold(&mut workspace, 1, 2, 80 * MIB);
        assert!(hold(&mut workspace, 50, 2, 4 * MIB) <= usual * 5 / 4, "{config:?} {workspace:?}");
        for cycles_before_trim in [0, 8] {
            hold(&mut workspace, 1, 2, 80 * MIB);
            hold(&mut workspace, cycles_before_trim, 2, 4 * MIB);
            workspace.trim().unwrap();
            assert!(
                hold(&mut workspace, 10, 2, 4 * MIB) <= usual * 5 / 4,
                "{config:?} {workspace:?}"
            );
        }
    }
}

#[test]
fn the_wait_before_shrinking_can_be_chosen() {
    for config in strategies() {
        for (patience, forgets) in [(10, true), (u64::MAX, false)] {
            let mut workspace = made(&config.clone().shrink_after(patience));
            hold(&mut workspace, 1, 2, 40 * MIB);
            assert_eq!(hold(&mut workspace, 22, 2, MIB) < 40 * MIB, forgets, "{config:?}");
        }
    }
}

#[test]
fn a_region_that_shrank_comes_back_with_the_work() {
    let mut workspace =
        made(&Config::new().strategy(Strategy::Bump(BumpConfig::new().headroom(0.0))));
    let sizes = [(1, MIB), (40, KIB), (1, MIB)].map(|(cycles, size)| {
        hold(&mut workspace, cycles, 1, size);
        workspace.counters().front_bytes / KIB
    });
    assert_eq!(sizes, [1024, 1, 1024]);
}

fn layer<'s>(scope: &Scope<'s>, input: &[u32]) -> Result<Buffer<'s, u32>, Error> {
    scope.region("layer", || {
        scope.scope(|child| {
            let doubled = child.filled_with(input.len(), |at| 2 * input[at])?.leak();
            scope.filled_with(input.len(), |at| doubled[at] + 1)
        })
    })
}

#[test]
fn a_child_scope_returns_a_result_that_lives_in_its_parent() {
    let fixed = Config::new()
        .strategy(Strategy::Bump(BumpConfig::new().initial_size(MIB).spill(Spill::Fail)));
    for config in strategies().into_iter().chain([fixed]) {
        let mut workspace = made(&config);
        for _ in 0..3 {
            workspace.scope(|scope| {
                let first = layer(scope, &[0; 100]).unwrap();
                let second =
                    scope.scope(|child| layer(scope, &layer(child, &first).unwrap())).unwrap();
                scope.scope(|child| child.zeroed::<u32>(1000).unwrap().fill(99));
                assert_eq!((&*first, &*second), (&[1; 100][..], &[7; 100][..]));
            });
        }
    }
}

#[test]
fn a_childs_temporaries_come_back_while_its_results_stay() {
    let mut workspace = Workspace::new();
    workspace.scope(|scope| {
        let results: Vec<_> = (0..10).map(|_| layer(scope, &vec![0; 1 << 18]).unwrap()).collect();
        assert_eq!(scope.counters().live_bytes, results.len() as u64 * MIB);
    });
}

#[test]
fn a_parents_guard_keeps_a_childs_handle_whole() {
    for config in strategies() {
        made(&config).scope(|scope| {
            let guard = scope.scope(|child| {
                let handle = child.handle::<u8>(64).unwrap();
                child.get_mut(handle).unwrap().fill(5);
                scope.get(handle).unwrap()
            });
            scope.scope(|child| child.zeroed::<u8>(64).unwrap().fill(6));
            assert_eq!(*guard, [5; 64]);
        });
    }
}

#[test]
fn a_long_cycle_is_planned_beside_the_work() {
    let mut workspace = made(&Config::new().strategy(Strategy::Plan(PlanConfig::new())));
    (0..2).for_each(|_| workspace.scope(|scope| chain(scope, 2000, 5000)));
    assert_eq!(workspace.learned_plan().unwrap().blocks(), 2001);
    let before = workspace.counters().planned_cycles;
    (0..3).for_each(|_| workspace.scope(|scope| chain(scope, 2000, 5000)));
    assert_eq!(workspace.counters().planned_cycles, before + 3);
}

#[test]
fn on_growing_shapes_a_plan_calls_the_backing_no_more_than_the_pool() {
    let [pool, plan] = [Config::new(), Config::new().strategy(Strategy::Plan(PlanConfig::new()))]
        .map(|config| {
            let mut workspace = made(&config);
            (1..60).for_each(|step| _ = hold(&mut workspace, 1, 8, step * 100 * KIB));
            workspace.counters().backing_calls
        });
    assert!(plan <= pool, "{plan} against {pool}");
}
