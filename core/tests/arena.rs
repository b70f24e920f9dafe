//! The bump arenas, as their users meet them.
#![cfg(feature = "alloc")]

mod plain;

use std::alloc::Layout;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use allocator_api2::alloc::Allocator;
use allocator_api2::{boxed, vec};
use tenure_core::{Arena, Error, SharedArena, StaticArena};

use plain::Workspace;

fn memory(size: usize) -> Box<[MaybeUninit<u8>]> {
    vec![MaybeUninit::new(0xFF); size].into_iter().collect()
}

#[test]
fn a_nested_scope_returns_its_bytes_and_leaves_the_parents_data() {
    let mut memory = memory(256);
    let mut arena = Arena::new(&mut memory);
    let kept = arena.copied(b"parent").unwrap();
    for _ in 0..3 {
        arena.scope(|child| {
            assert_eq!(child.zeroed::<u8>(250).unwrap(), [0; 250]);
            assert!(child.alloc(1u8).is_err());
        });
        arena.scope(|child| child.zeroed::<u8>(250).unwrap().fill(9));
    }
    assert_eq!((&*kept, arena.used()), (&b"parent"[..], 6));
}

#[test]
fn a_panic_in_a_scope_returns_its_bytes() {
    let mut memory = memory(256);
    let arena = SharedArena::new(&mut memory);
    assert!(
        catch_unwind(AssertUnwindSafe(|| arena.scope(200, |_| panic!("in the scope")))).is_err()
    );
    assert_eq!(arena.used(), 0);
}

#[test]
fn a_refusal_says_what_was_asked_for_and_what_was_left() {
    let mut memory = memory(100);
    let arena = Arena::new(&mut memory);
    arena.zeroed::<u8>(60).unwrap();
    assert_eq!(
        arena.zeroed::<u8>(41).unwrap_err().to_string(),
        "out of memory: no free block is large enough (requested 41 bytes; 60 live, 100 held, largest free block 40)"
    );
    assert_eq!(arena.zeroed::<u8>(40).unwrap().len(), 40);
    assert!(arena.zeroed::<u64>(0).unwrap().is_empty());
}

#[test]
fn sizes_that_overflow_change_nothing() {
    static STATIC: StaticArena<64> = StaticArena::new();
    let mut memory = memory(64);
    let arena = Arena::new(&mut memory);
    for len in [usize::MAX, usize::MAX / 4 + 1, usize::MAX / 8 + 1] {
        assert_eq!(arena.zeroed::<f32>(len).unwrap_err(), Error::SizeOverflow);
        assert_eq!(STATIC.zeroed::<f32>(len).unwrap_err(), Error::SizeOverflow);
    }
    assert_eq!(STATIC.lease(usize::MAX).unwrap_err(), Error::SizeOverflow);
    let largest = Layout::from_size_align(isize::MAX as usize, 1).unwrap();
    assert!(arena.alloc_layout(largest).is_err() && STATIC.alloc_layout(largest).is_err());
    assert_eq!((arena.used(), STATIC.used()), (0, 0));
}

#[test]
fn threads_fill_a_shared_arena_exactly_and_their_blocks_survive_the_join() {
    let mut memory = memory(1 << 20);
    let arena = SharedArena::new(&mut memory);
    let fill = |stamp: u8| {
        let sizes = (1..=64).cycle();
        let mut blocks: Vec<_> =
            sizes.map_while(|size| arena.filled_with(size, |_| stamp).ok()).collect();
        blocks.extend(std::iter::from_fn(|| arena.filled_with(1, |_| stamp).ok()));
        blocks
    };
    let made = std::thread::scope(|threads| {
        [0, 1, 2, 3]
            .map(|stamp| threads.spawn(move || fill(stamp)))
            .map(|thread| thread.join().unwrap())
    });
    for (stamp, blocks) in (0..).zip(&made) {
        assert!(blocks.iter().all(|block| block.iter().all(|&byte| byte == stamp)));
    }
    assert_eq!(made.iter().flatten().map(|block| block.len()).sum::<usize>(), 1 << 20);
}

#[test]
fn each_thread_scopes_its_own_lease_of_a_static_arena() {
    static ARENA: StaticArena<{ 5 * 1024 }> = StaticArena::new();
    let work = |stamp: u32| {
        let mut lease = ARENA.lease(1024).unwrap();
        (0..1000).all(|_| {
            lease.scope(|scope| scope.filled_with(256, |_| stamp).unwrap() == [stamp; 256])
        })
    };
    let threads = [1, 2, 3, 4].map(|stamp| std::thread::spawn(move || work(stamp)));
    assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
}

struct Counted<'a>(&'a Cell<u32>);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

fn use_collections(allocator: impl Allocator + Copy) {
    let drops = Cell::new(0);
    let mut squares = vec::Vec::new_in(allocator);
    let mut roots = hashbrown::HashMap::new_in(allocator);
    for n in 0..1000u64 {
        squares.push(n * n);
        roots.insert(n * n, boxed::Box::new_in((n, Counted(&drops)), allocator));
    }
    assert!((0..).zip(&squares).all(|(n, square)| roots[square].0 == n));
    drop(roots);
    assert_eq!(drops.get(), 1000);
}

#[test]
fn collections_live_in_every_kind_of_scope_and_drop_their_values_once() {
    static STATIC: StaticArena<{ 1 << 18 }> = StaticArena::new();
    let mut memory = memory(1 << 18);
    Arena::new(&mut memory).scope(|scope| use_collections(&*scope));
    use_collections(&SharedArena::new(&mut memory));
    use_collections(&STATIC);
    let mut workspace = Workspace::new();
    for _ in 0..2 {
        workspace.scope(|scope| use_collections(&*scope));
    }
    assert_eq!(workspace.counters().live_bytes, 0);
}

#[test]
fn the_newest_vec_grows_in_place_and_gives_its_bytes_back() {
    let mut memory = memory(4096);
    let arena = Arena::new(&mut memory);
    let mut bytes = vec::Vec::new_in(&arena);
    (0..4096).for_each(|n| bytes.push(n as u8));
    assert!(bytes.try_reserve(1).is_err());
    assert_eq!((bytes[4095], arena.used()), (255, 4096));
    drop(bytes);
    assert_eq!(arena.used(), 0);
}
