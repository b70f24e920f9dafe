//! Named workspaces that belong to a thread.

use std::sync::Arc;

use rayon::prelude::*;
use tenure::policy::{BumpConfig, Strategy};
use tenure::thread::{self, ThreadError::*};
use tenure::{Config, Error};

#[test]
fn the_manager_makes_lists_replaces_and_destroys() {
    let (small, large) = (
        Config::new().strategy(Strategy::Bump(BumpConfig::new().initial_size(1000))),
        Config::new().strategy(Strategy::Bump(BumpConfig::new().initial_size(2000))),
    );
    assert_eq!((thread::create("b", &small), thread::create("b", &small)), (Ok(()), Ok(())));
    assert_eq!(thread::create("b", &large), Err(Conflict("b".into())));
    thread::replace("b", &large).unwrap();
    assert!(thread::replace("b", &Config::new().alignment(24)).is_err());
    assert_eq!(thread::counters("b").unwrap().front_bytes, 2600);
    thread::scope("a", |_| {
        assert!(thread::is_open("a") && !thread::is_open("b"));
        let open = Err(Open("a".into()));
        let refused = [
            thread::destroy("a"),
            thread::destroy_all(),
            thread::replace("a", &small),
            thread::ensure_none_open(),
        ];
        assert!(
            refused.iter().all(|result| *result == open)
                && thread::with_closed("a", |_| ()) == open
        );
        assert_eq!(thread::borrow("b", |_| ()), Err(NotOpen("b".into())));
        assert_eq!(
            thread::borrow("a", |_| thread::borrow("a", |_| ())),
            Ok(Err(Borrowed("a".into())))
        );
        assert_eq!(
            thread::scope("b", |_| thread::ensure_current("a")),
            Ok(Err(NotCurrent("a".into())))
        );
        assert!(!std::thread::spawn(|| thread::exists("a")).join().unwrap());
    })
    .unwrap();
    assert_eq!(thread::names(), ["a", "b"]);
    assert_eq!((thread::destroy("a"), thread::destroy("a")), (Ok(()), Err(Unknown("a".into()))));
    thread::destroy_all().unwrap();
    assert!(thread::names().is_empty());
}

#[test]
fn entering_an_open_workspace_through_another_resets_nothing() {
    for _ in 0..2 {
        thread::scope("a", |outer| {
            let kept = outer.copied(&[1u8; 64]).unwrap();
            thread::scope("b", |_| thread::scope("a", |again| again.copied(&[2u8; 64]).map(drop)))
                .unwrap()
                .unwrap()
                .unwrap();
            thread::scope_out(|| thread::scope("a", |again| again.copied(&[3u8; 64]).map(drop)))
                .unwrap()
                .unwrap()
                .unwrap();
            assert_eq!(*kept, [1; 64]);
        })
        .unwrap();
    }
    assert_eq!(thread::counters("a").unwrap().cycles, 2);
}

#[test]
fn a_nested_scope_cannot_take_back_what_a_reentry_was_given() {
    thread::create(
        "a",
        &Config::new().strategy(Strategy::Bump(BumpConfig::new().initial_size(4096))),
    )
    .unwrap();
    thread::scope("a", |outer| {
        thread::scope("a", |again| {
            let given = outer.scope(|_| again.copied(&[1u8; 64]).unwrap());
            outer.copied(&[2u8; 64]).unwrap();
            assert_eq!(*given, [1; 64]);
        })
    })
    .unwrap()
    .unwrap();
}

#[test]
fn data_is_copied_to_the_parent_and_outlives_the_inner_cycle() {
    let handle = thread::scope("outer", |outer| {
        let handle = thread::scope("inner", |inner| {
            thread::copy_to(&thread::parent().unwrap(), &inner.copied(&[4u16, 5]).unwrap()).unwrap()
        });
        assert_eq!(*outer.get(handle.clone().unwrap()).unwrap(), [4, 5]);
        handle.unwrap()
    });
    let error =
        thread::with_closed("outer", |outer| outer.get(handle.unwrap()).unwrap_err()).unwrap();
    assert!(
        matches!(error, Error::Stale(stale) if stale.owner.as_str() == "outer" && !stale.is_open)
    );
    assert_eq!(thread::copy_to("outer", &[1u8]), Err(NotOpen("outer".into())));
}

#[test]
fn a_panic_closes_the_workspace() {
    assert!(
        std::panic::catch_unwind(|| thread::scope("a", |_| thread::scope("a", |_| panic!(
            "inside"
        ))))
        .is_err()
    );
    assert!(thread::current().is_none() && !thread::counters("a").unwrap().is_open);
}

#[test]
fn stolen_tasks_share_a_thread_with_the_tasks_that_they_interrupt() {
    fn task(depth: u32, stamp: u32) {
        thread::scope("rayon", |scope| {
            let own = scope.filled_with(500, |_| stamp).unwrap();
            (0..4 * depth.min(1))
                .into_par_iter()
                .for_each(|child| task(depth - 1, stamp * 4 + child));
            assert_eq!(*own, [stamp; 500]);
        })
        .unwrap();
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| (0..20).into_par_iter().for_each(|stamp| task(4, stamp)));
    assert!(pool.broadcast(|_| thread::ensure_none_open()).iter().all(Result::is_ok));
}

#[test]
fn short_threads_leave_nothing_behind() {
    // Each hook owns a count of this, and is dropped with its workspace.
    let alive = Arc::new(());
    for _ in 0..500 {
        let token = alive.clone();
        let work = move || {
            thread::create(
                "short",
                &Config::new()
                    .strategy(Strategy::Bump(BumpConfig::new().initial_size(64)))
                    .limit(1 << 20),
            )
            .unwrap();
            thread::with_closed("short", |workspace| {
                drop(workspace.set_hook(move |_| drop(token.clone())))
            })
            .unwrap();
        };
        std::thread::spawn(work).join().unwrap();
    }
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn the_environment_sets_the_debug_mode_and_the_default_settings_reach_new_threads() {
    const NAME: &str =
        "the_environment_sets_the_debug_mode_and_the_default_settings_reach_new_threads";
    // Both are for the whole process, so they are tried in one of their own.
    if std::env::var_os("TENURE_DEBUG").is_some() {
        thread::set_default_config(
            Config::new()
                .strategy(Strategy::Bump(BumpConfig::new().headroom(0.0).initial_size(4096))),
        )
        .unwrap();
        let work =
            || thread::scope("logged", |scope| scope.zeroed::<u8>(800).map(|_| scope.counters()));
        let counters = std::thread::spawn(work).join().unwrap().unwrap().unwrap();
        return assert_eq!((counters.front_bytes, counters.spills), (4096, 1));
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.arg(NAME).env("TENURE_DEBUG", "Spill, log").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("tenure: logged: Allocated"));
}
