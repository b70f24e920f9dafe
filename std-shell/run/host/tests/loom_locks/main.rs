//! The interleavings of the pool's lock and of `fork`. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

mod sync;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::{AtomicBool, AtomicU32};
use loom::thread;
use sync::forks::Forks;
use sync::lock::Patience::{Endless, Limited};
use sync::lock::{Latch, Lock};

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(body);
}

/// The last two are only ever changed, never loaded, since a load may see an old value.
struct Process {
    forks: Forks,
    pool: Lock<()>,
    shard: Lock<()>,
    registrations: AtomicU32,
    is_changing: AtomicBool,
}

impl Process {
    fn new() -> Arc<Self> {
        sync::WAKES_ALL.store(true, Relaxed);
        let (pool, shard) = (Lock::new(()), Lock::new(()));
        let (registrations, is_changing) = Default::default();
        Arc::new(Self { forks: Forks::new(), pool, shard, registrations, is_changing })
    }

    fn latches(&self) -> impl Iterator<Item = &Latch> + Clone {
        [&self.pool.latch, &self.shard.latch].into_iter()
    }

    fn watch(&self) -> bool {
        self.forks.watch(|| _ = self.registrations.fetch_add(1, Relaxed))
    }

    fn change(&self) {
        self.is_changing.swap(true, Relaxed);
        self.is_changing.swap(false, Relaxed);
    }

    /// A child gets the memory as it is at one moment, and none of the other threads.
    fn fork(&self) {
        let is_changing = || self.is_changing.fetch_or(false, Relaxed);
        let was_changing = is_changing();
        if self.registrations.fetch_add(0, Relaxed) == 0 {
            return assert!(!was_changing, "a fork with no handlers copies half of a change");
        }
        self.forks.before(self.latches(), || ());
        assert!(!is_changing(), "the child has half of a change");
        assert!(self.forks.after(self.latches()));
    }
}

fn beside(process: &Arc<Process>, work: fn(&Process)) -> thread::JoinHandle<()> {
    let process = process.clone();
    thread::spawn(move || work(&process))
}

#[test]
fn one_thread_at_a_time_has_the_value_and_none_sleeps_for_ever() {
    model(|| {
        let lock = Arc::new(Lock::new(0));
        let add = |lock: &Lock<u32>| lock.with(Endless, |count| *count += 1).unwrap();
        let threads = [lock.clone(), lock.clone()].map(|lock| thread::spawn(move || add(&lock)));
        if lock.try_with(sync::this_thread(), |count| *count += 1).is_none() {
            add(&lock);
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(lock.with(Endless, |count| *count), Some(3));
    });
}

#[test]
fn a_holder_is_refused_while_it_uses_the_value_and_served_while_it_forks() {
    model(|| {
        let lock = Lock::new(());
        assert_eq!(lock.with(Endless, |()| lock.with(Endless, |()| ())), Some(None));
        assert!(lock.latch.hold(Endless) && !lock.latch.hold(Endless));
        assert!(lock.with(Endless, |()| ()).is_some() && lock.latch.is_held_here());
    });
}

#[test]
fn no_child_sees_half_of_a_change_even_during_the_first_request() {
    model(|| {
        let process = Process::new();
        let first = beside(&process, |process| _ = process.watch());
        let forker = beside(&process, Process::fork);
        let second = beside(&process, |process| {
            if process.watch() {
                process.shard.with(Endless, |()| process.change()).unwrap();
            }
        });
        [first, forker, second].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(process.registrations.load(Relaxed), 1);
    });
}

#[test]
fn a_handler_can_exit_while_a_fork_waits_for_its_thread() {
    model(|| {
        let process = Process::new();
        process.watch();
        let interrupted = beside(&process, |process| {
            sync::TIMES_OUT.with(|it| it.set(true));
            let report = || process.pool.with(Limited, |()| ());
            if process.shard.latch.try_hold(sync::this_thread()) {
                report();
                process.shard.latch.let_go();
            }
        });
        process.fork();
        interrupted.join().unwrap();
        assert!(process.latches().all(|latch| latch.is_held_by(0)));
    });
}

#[test]
fn a_fork_in_a_handler_leaves_every_other_forks_locks_alone() {
    model(|| {
        let process = Process::new();
        process.watch();
        let interrupted = beside(&process, |process| {
            process.pool.with(Endless, |()| {
                process.forks.before(process.latches(), || panic!("it must take no lock"));
                assert!(!process.forks.after(process.latches()));
            });
        });
        process.forks.before(process.latches(), || ());
        process.forks.before(process.latches(), || panic!("it has them all"));
        assert!(!process.forks.after(process.latches()));
        assert!(process.latches().all(Latch::is_held_here));
        assert!(process.forks.after(process.latches()));
        interrupted.join().unwrap();
    });
}

#[test]
fn the_child_of_a_bare_fork_does_not_wait_for_our_thread() {
    model(|| {
        let (lock, left_behind) = (Lock::new(()), usize::MAX);
        assert!(lock.latch.try_hold(left_behind));
        sync::GONE.with(|it| it.set(left_behind));
        assert_eq!(lock.with(Endless, |()| ()), None);
    });
}
