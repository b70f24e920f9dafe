//! Worked cases of the policies, with the figures that ND4J's workspaces give for them. Those that
//! need threads or files are the `tenure` crate's.
#![cfg(feature = "alloc")]

mod plain;

use tenure_core::policy::{BumpConfig, DebugMode, Learning, RingConfig, Spill, Strategy};
use tenure_core::{Config, Error, Scope, Shortage};

use plain::Workspace;

const TEN_MIB: u64 = 10_485_760;

fn strict() -> BumpConfig {
    BumpConfig::new().headroom(0.0)
}

fn fixed(initial_size: u64) -> BumpConfig {
    BumpConfig::new().learning(Learning::Never).initial_size(initial_size)
}

fn bump(settings: BumpConfig) -> Config {
    Config::new().strategy(Strategy::Bump(settings))
}

fn ring(settings: RingConfig) -> Config {
    Config::new().strategy(Strategy::Ring(settings)).alignment(8)
}

fn made(config: Config) -> Workspace {
    Workspace::with_config(config).unwrap()
}

/// The offset that a request gets, or `None` outside the front.
fn at(scope: &Scope, size: usize) -> Option<u64> {
    scope.offset_of(scope.zeroed::<u8>(size).unwrap().leak().as_ptr().addr() as u64)
}

fn cycle(workspace: &mut Workspace, sizes: &[usize]) -> Vec<Option<u64>> {
    workspace.scope(|scope| sizes.iter().map(|&size| at(scope, size)).collect())
}

/// The front's size after each cycle of one request.
fn sizes_after<const N: usize>(workspace: &mut Workspace, requests: [usize; N]) -> [u64; N] {
    requests.map(|size| {
        cycle(workspace, &[size]);
        workspace.counters().front_bytes
    })
}

/// Compares the named counters with their values.
macro_rules! assert_counters {
    ($of:expr, $($counter:ident: $value:expr),+) => {{
        let counters = $of.counters();
        $(assert_eq!(counters.$counter, $value, stringify!($counter));)+
    }};
}

#[test]
fn s01_rounding() {
    for (alignment, second, third, end) in [(16, 48, 80, 96), (8, 40, 64, 72), (32, 64, 96, 128)] {
        let mut workspace = made(bump(strict().initial_size(TEN_MIB)).alignment(alignment));
        workspace.scope(|scope| {
            assert_eq!([40, 20, 1].map(|size| at(scope, size)), [0, second, third].map(Some));
            assert_counters!(scope, front_offset: end, is_open: true);
        });
        assert_counters!(workspace, front_offset: 0, last_cycle_bytes: end, cycles: 1, generation: 1, this_cycle_bytes: 0);
    }
}

#[test]
fn s02_headroom_at_construction() {
    assert_counters!(made(bump(fixed(1024).headroom(1.0))), front_bytes: 2048);
    assert_counters!(made(bump(fixed(81_920).headroom(0.1))), front_bytes: 90_112);
    assert_counters!(made(bump(fixed(1024).headroom(1.0).max_size(1500).min_size(9999))), front_bytes: 1500);
}

#[test]
fn s03_first_loop() {
    let mut workspace = made(bump(strict()));
    workspace.scope(|scope| {
        assert_eq!([at(scope, 800), at(scope, 80)], [None, None]);
        assert_counters!(scope, front_bytes: 0, front_offset: 0, spilled_bytes: 880, spills: 2);
    });
    assert_counters!(workspace, front_bytes: 880, spilled_bytes: 0, spills: 0);
    assert_eq!(cycle(&mut workspace, &[800, 80]), [Some(0), Some(800)]);
}

#[test]
fn s04_first_loop_with_headroom() {
    let doubled = || BumpConfig::new().headroom(1.0);
    for (config, size) in [
        (bump(BumpConfig::new().learning(Learning::FirstCycle)), 1040),
        (bump(doubled()), 1600),
        (bump(doubled().min_size(TEN_MIB)), TEN_MIB),
    ] {
        assert_eq!(sizes_after(&mut made(config), [800]), [size]);
    }
}

#[test]
fn s05_manual_sizing() {
    let mut workspace = made(bump(BumpConfig::new().learning(Learning::Manual).headroom(1.0)));
    assert_eq!(sizes_after(&mut workspace, [80, 400, 800]), [0; 3]);
    workspace.initialize().unwrap();
    assert_counters!(workspace, max_cycle_bytes: 800, front_bytes: 1600);
}

#[test]
fn s06_over_time_fixed() {
    let mut workspace = made(bump(strict().learning(Learning::AfterCycles(3))));
    assert_eq!(
        sizes_after(&mut workspace, [800, 1600, 2400, 3200, 7200]),
        [0, 0, 2400, 2400, 2400]
    );
    workspace.initialize().unwrap();
    assert_counters!(workspace, max_cycle_bytes: 7200, front_bytes: 2400);
}

#[test]
fn s07_over_time_growing() {
    let mut workspace = made(bump(strict().learning(Learning::AfterCycles(3)).spill(Spill::Grow)));
    assert_eq!(
        sizes_after(&mut workspace, [800, 1600, 2400, 3200, 8000, 800]),
        [0, 0, 2400, 3200, 8000, 8000]
    );
}

#[test]
fn s08_growth_after_manual_sizing() {
    let mut workspace = made(bump(strict().learning(Learning::Manual).spill(Spill::Grow)));
    cycle(&mut workspace, &[800]);
    workspace.initialize().unwrap();
    assert_counters!(workspace, front_bytes: 800);
    assert_eq!(cycle(&mut workspace, &[8000]), [None]);
    assert_counters!(workspace, front_bytes: 8000);
    assert_eq!(cycle(&mut workspace, &[4000]), [Some(0)]);
}

#[test]
fn s09_fail() {
    made(bump(strict().spill(Spill::Fail).initial_size(1_048_576))).scope(|scope| {
        assert_eq!(at(scope, 40), Some(0));
        let Err(Error::OutOfMemory(refusal)) = scope.zeroed::<u8>(80_000_000) else {
            panic!("it does not fit")
        };
        assert_eq!(
            (refusal.cause, refusal.live, refusal.largest_free),
            (Shortage::Front, 48, 1_048_528)
        );
        assert_counters!(scope, front_offset: 48, spilled_bytes: 0, refusals: 1);
        assert_eq!(at(scope, 40), Some(48));
        assert_counters!(scope, front_offset: 96, this_cycle_bytes: 96);
    });
}

#[test]
fn s10_toggle() {
    let mut workspace = made(bump(strict()));
    for expected in [[None; 3], [Some(0), None, Some(800)]] {
        workspace.scope(|scope| {
            let offsets = [true, false, true].map(|on| {
                scope.set_enabled(on);
                at(scope, 800)
            });
            assert_eq!(offsets, expected);
            assert_counters!(scope, uncounted_bytes: 800, spills: if expected[0].is_none() { 2 } else { 0 });
            scope.set_enabled(false);
        });
        assert_counters!(workspace, front_bytes: 1600, last_cycle_bytes: 1600, uncounted_bytes: 0, live_bytes: 0);
    }
    assert_eq!(cycle(&mut workspace, &[800]), [Some(0)], "leaving turns it back on");
}

#[test]
fn s13_stale_buffer() {
    let mut workspace = made(bump(strict().initial_size(TEN_MIB)).name("training"));
    (0..2).for_each(|_| drop(cycle(&mut workspace, &[40])));
    let (handle, detached) = workspace.scope(|scope| {
        let handle = scope.handle::<f32>(2).unwrap();
        scope.get_mut(handle).unwrap()[1] = 5.0;
        (handle, scope.get(handle).unwrap().to_vec())
    });
    assert_eq!(handle.generation(), 3);
    let closed = workspace.get(handle).unwrap_err().to_string();
    assert!(closed.contains("generation 3 of `training`, which is not open"), "{closed}");
    workspace.scope(|scope| {
        scope.handle::<f32>(2).unwrap();
        let outdated = scope.get(handle).unwrap_err().to_string();
        assert!(
            outdated.contains("generation 3 of `training`, which is now in generation 4; copy"),
            "{outdated}"
        );
    });
    assert_eq!(detached, [0.0, 5.0]);
}

#[test]
fn s14_spill_everything() {
    for initial_size in [TEN_MIB, 0] {
        let mut workspace = made(bump(strict().initial_size(initial_size)).debug(DebugMode::Spill));
        for _ in 0..2 {
            workspace.scope(|scope| {
                assert_counters!(scope, front_bytes: initial_size, spills: 0);
                at(scope, 800);
                assert_counters!(scope, front_offset: 0, spilled_bytes: 800, spills: 1);
            });
        }
    }
}

#[test]
fn s16_byte_ring() {
    let mut workspace = made(ring(RingConfig::keeping(0).initial_size(80_000)));
    for k in 1..=100 {
        cycle(&mut workspace, &[800]);
        assert_counters!(workspace, front_offset: 800 * k);
    }
    cycle(&mut workspace, &[]);
    assert_counters!(workspace, front_offset: 80_000);
    assert_eq!(cycle(&mut workspace, &[800]), [Some(0)]);
}

#[test]
fn s17_ring_learned_over_time() {
    let mut workspace = made(ring(RingConfig::keeping(4).learning(Learning::AfterCycles(5))));
    assert_eq!(sizes_after(&mut workspace, [800; 4]), [0; 4]);
    assert_counters!(workspace, spilled_bytes: 3200, spills: 4);
    cycle(&mut workspace, &[800]);
    assert_counters!(workspace, block_bytes: 1048, front_bytes: 5240, front_offset: 0, spilled_bytes: 4000, spills: 5);
    for offset in [0, 1048, 2096, 3144, 4192, 0] {
        assert_counters!(workspace, spills: 5);
        assert_eq!(cycle(&mut workspace, &[800]), [Some(offset)]);
    }
    assert_counters!(workspace, spilled_bytes: 0, spills: 0, step: 2, max_cycle_bytes: 800);
}

#[test]
fn s18_ring_with_a_floor() {
    let mut workspace = made(ring(RingConfig::keeping(0).min_size(TEN_MIB)));
    cycle(&mut workspace, &[80_000]);
    assert_counters!(workspace, block_bytes: 104_008, front_bytes: TEN_MIB, spilled_bytes: 80_000, spills: 1);
    for block in 0..=100 {
        assert_counters!(workspace, front_offset: block * 104_008);
        assert_eq!(cycle(&mut workspace, &[80_000]), [Some(block * 104_008)]);
    }
    assert_counters!(workspace, front_offset: TEN_MIB, spills: 1);
    assert_eq!(cycle(&mut workspace, &[80_000]), [Some(0)]);
    assert_counters!(workspace, spilled_bytes: 0, spills: 0);
}

#[test]
fn s19_pinning() {
    let mut workspace = made(ring(RingConfig::keeping(3)));
    let after: Vec<_> = (1..=13)
        .map(|number| {
            cycle(&mut workspace, if number == 2 { &[16_000] } else { &[4000, 4000] });
            workspace.counters()
        })
        .collect();
    let shown = [1, 2, 3, 4, 5, 6, 7, 12, 13].map(|number| after[number - 1]);
    assert_eq!(
        shown.map(|c| c.front_offset),
        [0, 0, 10_408, 20_816, 31_224, 41_632, 10_408, 20_816, 31_224]
    );
    assert_eq!(shown.map(|c| c.step), [0, 0, 0, 0, 1, 1, 1, 2, 3]);
    assert_eq!(
        shown.map(|c| (c.spilled_bytes, c.spills)),
        [1, 1, 1, 1, 1, 1, 0, 0, 0].map(|n| (8000 * n, 2 * n))
    );
    assert_eq!(
        shown.map(|c| (c.pinned_bytes, c.pinned_blocks)),
        [0, 1, 1, 1, 1, 1, 1, 1, 0].map(|n| (16_000 * n, n))
    );
    assert!(after.iter().all(|c| (c.block_bytes, c.front_bytes) == (10_408, 41_632)));
}

#[test]
fn s20_trimming() {
    let mut workspace = made(ring(RingConfig::keeping(3).spill(Spill::Grow)));
    let after: Vec<_> = (1..=17)
        .map(|number| {
            cycle(&mut workspace, &[if number == 3 { 1_638_400 } else { 819_200 }]);
            workspace.counters()
        })
        .collect();
    let (shown, still) = ([1, 2, 3, 4, 5, 12, 13, 17].map(|number| after[number - 1]), 1_064_968);
    assert_eq!(shown.map(|c| c.front_offset), [0, still, still, still, still, still, 0, 8_519_712]);
    assert_eq!(shown.map(|c| c.step), [0, 0, 0, 0, 1, 2, 3, 4]);
    assert_eq!(shown.map(|c| c.pinned_blocks), [0, 0, 1, 2, 3, 10, 8, 4]);
    assert!(after[..12].iter().all(|c| (c.block_bytes, c.front_bytes) == (1_064_968, 4_259_872)));
    assert!(after[12..].iter().all(|c| (c.block_bytes, c.front_bytes) == (2_129_928, 8_519_712)));
}

// Where ND4J has a defect, or no such feature.

#[test]
fn headroom_is_added_at_every_growth_and_growth_reaches_the_cap() {
    assert_eq!(
        sizes_after(&mut made(bump(BumpConfig::new().spill(Spill::Grow))), [1600, 3200]),
        [2080, 4160]
    );
    let mut capped = made(bump(strict().spill(Spill::Grow).max_size(4096)));
    assert_eq!(sizes_after(&mut capped, [1024, 8192, 9000]), [1024, 4096, 4096]);
    assert_eq!(sizes_after(&mut made(bump(strict().min_size(9000).max_size(4096))), [16]), [4096]);
}

#[test]
fn learning_over_time_takes_its_first_chance() {
    assert_eq!(
        sizes_after(&mut made(bump(strict().learning(Learning::AfterCycles(2)))), [0, 0, 0, 800]),
        [0, 0, 0, 800]
    );
}

#[test]
fn contradictory_settings_are_refused_when_built() {
    for config in [
        bump(BumpConfig::new().spill(Spill::Fail)),
        bump(BumpConfig::new().headroom(f64::NAN)),
        bump(BumpConfig::new().headroom(-0.1)),
        Config::new().alignment(24),
        bump(BumpConfig::new().learning(Learning::AfterCycles(0))),
        Config::new().shrink_after(0),
        bump(fixed(64).spill(Spill::Grow)),
        ring(RingConfig::keeping(1).learning(Learning::Never)),
    ] {
        assert!(
            matches!(Workspace::with_config(config.clone()), Err(Error::BadConfig(_))),
            "{config:?}"
        );
    }
    assert!(matches!(
        Workspace::with_config(bump(fixed(TEN_MIB)).limit(4096)),
        Err(Error::OutOfMemory(_))
    ));
    assert!(matches!(
        Workspace::with_config(bump(fixed(64).headroom(1e300))),
        Err(Error::SizeOverflow)
    ));
}

#[test]
fn ring_blocks_keep_the_alignment() {
    let mut workspace = made(ring(RingConfig::keeping(2)).alignment(32));
    let offsets = [0; 5].map(|_| cycle(&mut workspace, &[800])[0]);
    assert_eq!(offsets, [None, Some(0), Some(1056), Some(2112), Some(0)]);
}

#[test]
fn a_ring_never_overwrites_its_own_cycle_or_a_guard() {
    for spill in [Spill::Pool, Spill::Fail] {
        let mut workspace = made(ring(RingConfig::keeping(0).initial_size(1000).spill(spill)));
        let outside = |scope: &Scope, size| match scope.zeroed::<u8>(size) {
            Ok(buffer) => {
                spill == Spill::Pool && scope.offset_of(buffer.as_ptr().addr() as u64).is_none()
            }
            Err(_) => spill == Spill::Fail,
        };
        let old = workspace.scope(|scope| {
            assert!(outside(scope, 1001));
            let old = scope.handle::<u8>(600).unwrap();
            assert!(outside(scope, 600));
            old
        });
        workspace.scope(|scope| {
            let guard = scope.get(old).unwrap();
            assert!(outside(scope, 600));
            drop(guard);
            assert_eq!(at(scope, 600), Some(0));
            assert!(matches!(scope.get(old), Err(Error::Stale(_))));
        });
    }
}

#[test]
fn one_outlier_does_not_fix_the_size_for_good() {
    let mut workspace = made(bump(strict().spill(Spill::Grow)).shrink_after(3));
    let huge = 64 << 20;
    let sizes = sizes_after(&mut workspace, [800, huge, 800, 1600, huge, 800, 1600, 800]);
    assert_eq!(sizes, [800, huge, huge, huge, huge, huge, huge, 1600].map(|size| size as u64));
    assert_counters!(workspace, held_bytes: 2 << 20, max_cycle_bytes: huge as u64);
    let calls = workspace.counters().backing_calls;
    assert_eq!(sizes_after(&mut workspace, [1600, 800, 1600, 1000, 1600, 900]), [1600; 6]);
    assert_counters!(workspace, backing_calls: calls);
}

#[test]
fn old_contents_are_hidden_once_they_might_be_uninitialised() {
    let mut workspace = made(bump(fixed(1024)));
    workspace.scope(|scope| scope.copied(&[7u8; 64]).map(drop)).unwrap();
    workspace.scope(|scope| assert_eq!(*scope.unfilled::<u8>(64).unwrap(), [7; 64]));
    workspace.scope(|scope| scope.alloc((1u8, 1u32)).map(drop)).unwrap();
    workspace.scope(|scope| assert_eq!(*scope.unfilled::<u8>(64).unwrap(), [0; 64]));
}

#[test]
fn bypassing_takes_nothing_from_the_backing() {
    let mut workspace = made(bump(strict().initial_size(TEN_MIB)).debug(DebugMode::Bypass));
    assert_eq!(cycle(&mut workspace, &[800, 80]), [None, None]);
    assert_counters!(workspace, held_bytes: 0, front_bytes: 0, backing_calls: 0);
}
