//! Small requests to one arena from one thread and from two, as each thread sees them.

use std::alloc::Layout;
use std::hint::{black_box, spin_loop};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use blink_alloc::SyncBlinkAlloc;
use tenure::SharedArena;

use crate::race::{per, race};
use crate::row::Row;
use crate::workloads::small_layouts;

const REPEATS: usize = 100;
const CAPACITY: usize = 64 << 20;
const LEASE: usize = 64 * 1024;

/// The slowest thread's time for each request, from a common start. The memory is not written.
fn on_threads<A: FnMut(Layout) -> NonNull<u8>>(
    threads: usize,
    layouts: &[Layout],
    make_allocator: impl Fn() -> A + Sync,
) -> f64 {
    let ready = AtomicUsize::new(0);
    let work = || {
        ready.fetch_add(1, Ordering::Relaxed);
        while ready.load(Ordering::Relaxed) < threads {
            spin_loop();
        }
        per(REPEATS * layouts.len(), || {
            let mut allocate = make_allocator();
            for _ in 0..REPEATS {
                for &layout in layouts {
                    black_box(allocate(layout));
                }
            }
        })
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let own = work();
        others.into_iter().map(|other| other.join().expect("no thread panics")).fold(own, f64::max)
    })
}

pub fn run() -> Vec<Row> {
    let layouts = small_layouts(1024);
    let mut memory = Box::new_uninit_slice(CAPACITY);
    let mut ours = SharedArena::new(&mut memory);
    let mut peer: SyncBlinkAlloc = SyncBlinkAlloc::with_chunk_size_in(CAPACITY, Default::default());
    let mut rows = Vec::new();
    for (threads, variant, target) in [(1, "1 thread", 2.5), (2, "2 threads", 1.5)] {
        let [our_time, peer_time] = race(
            61,
            [
                &mut || {
                    ours.reset();
                    on_threads(threads, &layouts, || {
                        |layout| ours.alloc_layout(layout).expect("room")
                    })
                },
                &mut || {
                    peer.reset();
                    on_threads(threads, &layouts, || {
                        |layout| peer.allocate(layout).expect("room").cast()
                    })
                },
            ],
        );
        rows.push(Row::time(variant, "SyncBlinkAlloc", our_time, peer_time).target(target));

        let [our_time, peer_time] = race(
            61,
            [
                &mut || {
                    ours.reset();
                    let shared = &ours;
                    on_threads(threads, &layouts, || {
                        let mut lease = shared.lease(LEASE).expect("room");
                        move |layout| {
                            lease.alloc_layout(layout).unwrap_or_else(|_| {
                                lease = shared.lease(LEASE).expect("room");
                                lease.alloc_layout(layout).expect("room")
                            })
                        }
                    })
                },
                &mut || {
                    peer.reset();
                    on_threads(threads, &layouts, || {
                        let local = peer.local();
                        move |layout| local.allocate(layout).expect("room").cast()
                    })
                },
            ],
        );
        rows.push(Row::time(
            &format!("{variant}, leases"),
            "SyncBlinkAlloc::local",
            our_time,
            peer_time,
        ));
    }
    rows
}
