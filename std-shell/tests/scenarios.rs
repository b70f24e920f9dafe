//! The worked cases of ND4J's workspaces that need threads or files. The core has the others.

use tenure::policy::{BumpConfig, Learning, Strategy};
use tenure::{Config, Counters, Scope, thread};

fn fixed(size: u64) -> Config {
    let settings = BumpConfig::new().learning(Learning::Never).initial_size(size);
    Config::new().strategy(Strategy::Bump(settings))
}

/// The offset that a request gets, or `None` outside the bump region.
fn at(scope: &Scope, size: usize) -> Option<u64> {
    scope.offset_of(scope.zeroed::<u8>(size).unwrap().leak().as_ptr().addr() as u64)
}

#[test]
fn s11_reentry() {
    thread::create("P", &fixed(81_920)).unwrap();
    thread::scope("P", |scope| {
        at(scope, 800);
        assert_eq!(thread::scope("P", |again| at(again, 800)), Ok(Some(800)));
        assert!(matches!(scope.counters(), Counters { front_offset: 1600, cycles: 0, .. }));
        assert_eq!(at(scope, 800), Some(1600));
    })
    .unwrap();
    let after = thread::counters("P").unwrap();
    assert_eq!(
        (after.front_offset, after.cycles, after.generation, after.last_cycle_bytes),
        (0, 1, 1, 2400)
    );
}

#[test]
fn s12_nest_and_borrow() {
    let both = |counter: fn(Counters) -> u64| {
        ["P", "Q"].map(|name| counter(thread::counters(name).unwrap()))
    };
    let current = |name: Option<&str>| assert_eq!(thread::current().as_deref(), name);
    let in_borrow = |lender: &mut Scope| {
        assert_eq!(at(lender, 40), Some(48));
        assert_eq!(thread::scope_out(|| thread::in_current(|heap| at(heap, 40))), Ok(Ok(None)));
        assert_eq!(both(|counters| counters.front_offset), [96, 48]);
        current(Some("P"));
    };
    let in_inner = |inner: &mut Scope| {
        at(inner, 40);
        assert_eq!(both(|counters| counters.front_offset), [48, 48]);
        thread::borrow("P", in_borrow).unwrap();
        current(Some("Q"));
    };
    ["P", "Q"].iter().for_each(|name| thread::create(name, &fixed(81_920)).unwrap());
    thread::scope("P", |outer| {
        at(outer, 40);
        thread::scope("Q", in_inner).unwrap();
        current(Some("P"));
    })
    .unwrap();
    current(None);
    assert_eq!(both(|counters| counters.generation), [1, 1]);
}

#[cfg(feature = "file")]
#[test]
fn s15_mapped() {
    let file = tenure::file::MappedFile::temporary(std::env::temp_dir()).unwrap();
    let mut workspace = tenure::workspace::Workspace::with_backing(file, fixed(1_000_000)).unwrap();
    assert!(matches!(workspace.counters(), Counters { front_bytes: 1_000_000, .. }));
    workspace.scope(|scope| scope.unfilled::<u8>(800).unwrap().fill(7));
    workspace.scope(|scope| {
        let old = scope.unfilled::<u8>(800).unwrap();
        assert_eq!(
            (scope.offset_of(old.as_ptr().addr() as u64), &old[..]),
            (Some(0), &[7; 800][..])
        );
        assert_eq!(at(scope, 1_000_000), None);
        assert!(matches!(scope.counters(), Counters { spilled_bytes: 1_000_000, spills: 1, .. }));
    });
}

#[cfg(feature = "file")]
#[test]
fn an_existing_file_gives_its_size_and_its_contents() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [9; 5000]).unwrap();
    // SAFETY: nothing else knows of the file.
    let backing = unsafe { tenure::file::MappedFile::open(&file) }.unwrap();
    let mut workspace = tenure::workspace::Workspace::with_backing(backing, fixed(0)).unwrap();
    assert!(matches!(workspace.counters(), Counters { front_bytes: 5000, .. }));
    workspace.scope(|scope| assert_eq!(*scope.unfilled::<u8>(4992).unwrap(), [9; 4992]));
}
