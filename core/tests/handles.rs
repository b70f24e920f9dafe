//! Handles of the arenas, the ring and the pool, as their users meet them.

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::thread::{scope, yield_now};

use tenure_core::handle::{HandleArena, HandlePool, HandleRing, SharedHandleArena};
use tenure_core::memory::{Borrowed, Inline};
use tenure_core::{Error, Handle};

/// Runs the body with a maker of each allocator, and its way of reclaiming a handle.
macro_rules! for_each_allocator {
    (|$make:ident, $reclaim:ident| $body:block) => {
        for_each_allocator!(@ $make, $reclaim, $body, HandleArena<Inline<256>>,
            HandleArena::new(Inline::new()), |arena, _| arena.reset());
        for_each_allocator!(@ $make, $reclaim, $body, SharedHandleArena<Inline<256>>,
            SharedHandleArena::new(Inline::new()), |arena, _| arena.reset().unwrap());
        for_each_allocator!(@ $make, $reclaim, $body, HandleRing<Inline<256>, 8>,
            HandleRing::new(Inline::new()), |ring, handle| ring.free(handle).unwrap());
        for_each_allocator!(@ $make, $reclaim, $body, HandlePool<Inline<256>, 8>,
            HandlePool::new(Inline::new()).unwrap(), |pool, handle| pool.free(handle).unwrap());
    };
    (@ $make:ident, $reclaim:ident, $body:block, $kind:ty, $new:expr, $how:expr) => {{
        let $make = || -> $kind { $new };
        let $reclaim: fn(&mut $kind, Handle<u32>) = $how;
        #[allow(unused_mut)]
        $body
    }};
}

#[test]
fn the_stale_error_names_the_owner_both_generations_and_the_remedy() {
    for_each_allocator!(|make, reclaim| {
        let mut allocator = make().named("frames");
        let old = allocator.copied(&[1]).unwrap();
        reclaim(&mut allocator, old);
        let new = allocator.copied(&[2]).unwrap();
        let Err(Error::Stale(stale)) = allocator.get(old) else { panic!("not stale") };
        let start =
            "stale handle: it is from generation 0 of `frames`, which is now in generation 1";
        assert_eq!(stale.to_string(), format!("{start}; {}", stale.remedy));
        assert!(!stale.remedy.is_empty());
        assert_eq!(allocator.get(new).unwrap()[..], [2]);
    });
}

#[test]
fn a_new_allocator_at_the_same_address_refuses_old_handles() {
    for_each_allocator!(|make, _reclaim| {
        let mut allocator = make();
        let old = allocator.copied(&[1u32]).unwrap();
        allocator = make();
        assert_eq!(allocator.get(old).err(), Some(Error::ForeignHandle));
        allocator.copied(&[2u32]).unwrap();
        assert_eq!(allocator.get_mut(old).err(), Some(Error::ForeignHandle));
    });
}

#[test]
fn handles_survive_a_move_of_their_allocator() {
    for_each_allocator!(|make, _reclaim| {
        let mut allocator = make();
        let handles = (allocator.copied(&[1u8]).unwrap(), allocator.copied(&[2u128, 3]).unwrap());
        let moved = Box::new((0u8, allocator));
        assert_eq!(moved.1.get(handles.0).unwrap()[..], [1]);
        assert_eq!(moved.1.get(handles.1).unwrap()[..], [2, 3]);
        assert!(moved.1.get(handles.1).unwrap().as_ptr().is_aligned());
    });
}

/// More rounds than a 16-bit generation has, and than a lock's tag has many times over.
#[test]
fn reuse_neither_wears_an_allocator_out_nor_revives_a_handle() {
    for_each_allocator!(|make, reclaim| {
        let mut allocator = make();
        let first = allocator.zeroed(4).unwrap();
        reclaim(&mut allocator, first);
        for _ in 0..if cfg!(miri) { 20 } else { 70_000 } {
            let handle = allocator.zeroed(4).unwrap();
            assert_eq!(allocator.get(handle).unwrap()[..], [0; 4]);
            allocator.get_mut(handle).unwrap().fill(u32::MAX);
            assert!(matches!(allocator.get(first), Err(Error::Stale(_))));
            reclaim(&mut allocator, handle);
        }
    });
}

#[test]
fn a_refused_request_changes_nothing() {
    for_each_allocator!(|make, _reclaim| {
        let mut allocator = make();
        assert_eq!(allocator.zeroed::<u64>(usize::MAX / 4), Err(Error::SizeOverflow));
        assert!(allocator.zeroed::<u8>(isize::MAX as usize).is_err());
        assert!(allocator.zeroed::<u8>(257).is_err());
        assert_eq!((allocator.used(), allocator.capacity()), (0, 256));
        let units = allocator.zeroed::<()>(usize::MAX).unwrap();
        assert_eq!(allocator.get(units).unwrap().len(), usize::MAX);
    });
}

#[test]
fn alignment_holds_for_the_real_address_on_an_odd_base() {
    macro_rules! check {
        ($allocator:expr) => {{
            #[allow(unused_mut)]
            let mut allocator = $allocator;
            let handles =
                (allocator.copied(&[1u8; 3]).unwrap(), allocator.copied(&[2u128]).unwrap());
            let wide = allocator.get(handles.1).unwrap();
            assert!(wide.as_ptr().is_aligned() && wide[..] == [2]);
            assert_eq!(allocator.get(handles.0).unwrap()[..], [1; 3]);
        }};
    }
    let mut memory = [MaybeUninit::uninit(); 160];
    for base in 0..16 {
        let memory = &mut memory[base..];
        check!(HandleArena::new(Borrowed::new(memory)));
        check!(SharedHandleArena::new(Borrowed::new(memory)));
        check!(HandleRing::<_, 9>::new(Borrowed::new(memory)));
        check!(HandlePool::<_, 9>::new(Borrowed::new(memory)).unwrap());
    }
}

#[test]
fn a_forgotten_guard_keeps_its_bytes_for_good() {
    let arena = SharedHandleArena::new(Inline::<64>::new());
    let handle = arena.copied(&[1u8]).unwrap();
    std::mem::forget(arena.get(handle).unwrap());
    let error = arena.reset().unwrap_err();
    assert_eq!(error.to_string(), "`arena` is busy: a guard is alive, or was forgotten");
    assert_eq!(*arena.get(handle).unwrap(), [1]);

    let ring = HandleRing::<_, 2>::new(Inline::<64>::new());
    let handle = ring.copied(&[1u8]).unwrap();
    std::mem::forget(ring.get_mut(handle).unwrap());
    assert!(matches!(ring.free(handle), Err(Error::Busy { .. })));
    assert!(matches!(ring.get(handle), Err(Error::Busy { .. })));
}

#[test]
fn the_count_of_guards_never_wraps() {
    let ring = HandleRing::<_, 2>::new(Inline::<64>::new());
    let handle = ring.copied(&[1u8]).unwrap();
    let forgotten =
        (0..2 << 20).filter_map(|_| ring.get(handle).ok()).map(std::mem::forget).count();
    assert_eq!(forgotten, (1 << 20) - 2);
    assert!(matches!(ring.get_mut(handle), Err(Error::Busy { .. })));
    assert!(matches!(ring.free(handle), Err(Error::Busy { .. })));
}

/// Threads publish handles on a board, then read, rewrite and reclaim whichever they find there.
macro_rules! race_over_handles {
    ($allocator:ident, |$handle:pat_param| $reclaim:expr) => {
        let board = &Mutex::new([None::<(Handle<u32>, u32)>; 4]);
        let work = move |thread: u32| {
            let mut reads = 0;
            for step in 0..if cfg!(miri) { 20 } else { 20_000 } {
                let (mark, place) = (step * 3 + thread, step as usize % 4);
                let own = $allocator.copied(&[mark; 9]).ok().map(|handle| (handle, mark));
                let (replaced, other) = {
                    let mut board = board.lock().unwrap();
                    (std::mem::replace(&mut board[place], own), board[(place + 3) % 4])
                };
                if let Some((handle, mark)) = other {
                    if let Ok(mut values) = $allocator.get_mut(handle) {
                        values.fill(std::hint::black_box(0));
                        std::hint::black_box(&mut *values).fill(mark);
                    }
                    if let Ok(values) = $allocator.get(handle) {
                        assert_eq!(*values, [mark; 9]);
                        reads += 1;
                    }
                }
                if let Some(($handle, _)) = replaced {
                    while let Err(error) = $reclaim {
                        assert!(matches!(error, Error::Busy { .. }), "{error}");
                        yield_now();
                    }
                }
            }
            reads
        };
        let reads: u32 = scope(|threads| {
            let threads = [0, 1, 2].map(|thread| threads.spawn(move || work(thread)));
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert!(reads > 0);
    };
}

#[test]
fn threads_never_see_another_handles_data_in_an_arena() {
    let arena = &SharedHandleArena::new(Inline::<4096>::new());
    race_over_handles!(arena, |_| if arena.used() > 2048 { arena.reset() } else { Ok(()) });
}

#[test]
fn threads_never_see_another_handles_data_in_a_ring() {
    let ring = &HandleRing::<_, 16>::new(Inline::<1024>::new());
    race_over_handles!(ring, |handle| ring.free(handle));
}
