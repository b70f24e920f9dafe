//! `Tenure` as the program's allocator. The tests share one pool, so they take turns.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::hint::black_box;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use tenure::{Error, Tenure};

#[global_allocator]
static GLOBAL: Tenure = Tenure;

const MIB: usize = 1 << 20;

fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn statistics_follow_large_blocks_and_trim_gives_them_back() {
    let _turn = turn();
    GLOBAL.reset_peak();
    let before = GLOBAL.statistics();
    for _ in 0..3 {
        black_box((vec![1u8; 20 * MIB], vec![1u8; 1000]));
    }
    let after = GLOBAL.statistics();
    assert_eq!((after.requests, after.live_bytes), (before.requests + 3, before.live_bytes));
    assert_eq!(after.peak_live_bytes, before.live_bytes + 20 * tenure::MIB);
    assert!(after.held_bytes >= 20 * tenure::MIB);
    GLOBAL.trim();
    assert!(GLOBAL.statistics().held_bytes < tenure::MIB);
}

#[test]
fn a_request_past_the_limit_fails_and_changes_nothing() {
    let _turn = turn();
    let mut kept = vec![7u8; 20 * MIB];
    assert!(matches!(GLOBAL.set_limit(Some(8 * tenure::MIB)), Err(Error::LimitTooLow { .. })));
    GLOBAL.set_limit(Some(32 * tenure::MIB)).unwrap();
    let refused =
        [black_box(Vec::<u8>::new()).try_reserve(20 * MIB), kept.try_reserve_exact(20 * MIB)];
    let served = kept.try_reserve_exact(5 * MIB);
    GLOBAL.set_limit(None).unwrap();
    assert!(refused.iter().all(Result::is_err) && served.is_ok());
    assert!(kept.iter().all(|&byte| byte == 7));
}

#[test]
fn alignment_and_contents_survive_every_change_of_size() {
    let _turn = turn();
    for align in [1, 128, 4096, 2 * MIB, 8 * MIB] {
        let mut layout = Layout::from_size_align(100, align).unwrap();
        // SAFETY: each call gets the block's present layout, and only its first bytes are used.
        unsafe {
            let mut block = alloc::alloc_zeroed(layout);
            block.add(99).write(5);
            for size in [MIB, 9 * MIB, 30 * MIB, 200_000, 100] {
                let behind = black_box(Vec::<u8>::with_capacity(MIB));
                block = alloc::realloc(block, layout, size);
                layout = Layout::from_size_align(size, align).unwrap();
                assert!(!block.is_null() && block.addr().is_multiple_of(align));
                assert_eq!([block.read(), block.add(99).read()], [0, 5]);
                drop(behind);
            }
            alloc::dealloc(block, layout);
        }
    }
}

/// Nothing tells the pool of these calls.
#[test]
fn what_is_done_to_a_blocks_pages_ends_with_it() {
    use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
    let _turn = turn();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&vec![b'A'; MIB]).unwrap();
    for (size, is_mapped) in [(31 * MIB, true), (40 * MIB, true), (40 * MIB + 1, false)] {
        (0..3).for_each(|_| drop(black_box(vec![1u8; 40 * MIB])));
        let layout = Layout::from_size_align(size, 4096).unwrap();
        // SAFETY: only the block's own pages are changed, and it is not used afterwards.
        unsafe {
            let block = alloc::alloc(layout);
            let (access, flags) =
                (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
            match is_mapped {
                true => _ = mm::mmap(block.cast(), MIB, access, flags, &file, 0).unwrap(),
                false => mm::mprotect(block.cast(), size, MprotectFlags::empty()).unwrap(),
            }
            alloc::dealloc(block, layout);
        }
        black_box([0; 3].map(|_| vec![b'Z'; size]));
        let mut bytes = vec![0; MIB];
        file.read_exact_at(&mut bytes, 0).unwrap();
        assert!(bytes.iter().all(|&byte| byte == b'A'));
    }
}

/// With this many blocks, the pool's own tables are large requests.
#[test]
fn the_pools_own_records_do_not_come_from_the_pool() {
    let _turn = turn();
    let before = GLOBAL.statistics().live_blocks;
    let blocks: [Vec<Vec<u8>>; 2] =
        std::array::from_fn(|_| (0..4000).map(|_| Vec::with_capacity(128 * 1024)).collect());
    assert_eq!(GLOBAL.statistics().live_blocks, before + 8000 + blocks.len() as u64);
    drop(black_box(blocks));
}

#[test]
fn any_thread_frees_any_block_even_as_it_ends() {
    thread_local!(static LAST: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });
    let _turn = turn();
    let before = GLOBAL.statistics().live_bytes;
    let (sender, receiver) = mpsc::sync_channel::<Vec<u64>>(4);
    let producers: Vec<_> = (0..3)
        .map(|seed| {
            let sender = sender.clone();
            thread::spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                for round in 0..100 {
                    let mut block = vec![0; random.usize(1..MIB / 2)];
                    assert!(block.iter().step_by(500).all(|&word| word == 0));
                    block.resize(block.len() * 2, 0);
                    block.iter_mut().step_by(500).for_each(|word| *word = seed + round);
                    sender.send(LAST.replace(block)).unwrap();
                    if round % 40 == 39 {
                        GLOBAL.trim();
                    }
                }
            })
        })
        .collect();
    drop(sender);
    for block in receiver {
        assert!(block.iter().step_by(500).all(|&word| word == block[0]));
    }
    producers.into_iter().for_each(|producer| producer.join().unwrap());
    assert_eq!(GLOBAL.statistics().live_bytes, before);
}
