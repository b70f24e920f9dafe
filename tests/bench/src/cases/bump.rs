//! Small mixed requests from one owner, with one byte written to each, and then a reset.

use std::alloc::Layout;
use std::ptr::NonNull;

use bump_scope::traits::BumpAllocatorTyped;
use tenure::Arena;

use crate::race::{per, race};
use crate::row::Row;
use crate::workloads::small_layouts;

const CAPACITY: usize = 512 * 1024;
const CYCLES: usize = 50;

/// A function that is handed its allocator, so the cursor stays in memory as in a real program.
#[inline(never)]
pub fn fill<A>(layouts: &[Layout], allocator: &A, allocate: impl Fn(&A, Layout) -> NonNull<u8>) {
    for &layout in layouts {
        // SAFETY: the block is new, and at least 8 bytes long.
        unsafe { allocate(allocator, layout).write_volatile(1) };
    }
}

pub fn run() -> Vec<Row> {
    let layouts = small_layouts(1024);
    let mut memory = Box::new_uninit_slice(CAPACITY);
    let mut arena = Arena::new(&mut memory);
    let mut bumpalo = bumpalo::Bump::with_capacity(CAPACITY);
    let mut bump_scope: bump_scope::Bump = bump_scope::Bump::with_size(CAPACITY);
    macro_rules! cycles {
        ($cycle:expr) => {
            &mut || per(CYCLES * layouts.len(), || (0..CYCLES).for_each(|_| $cycle))
        };
    }
    let [ours, first, second] = race(
        501,
        [
            cycles!(arena.scope(|scope| fill(&layouts, scope, |scope, layout| {
                scope.alloc_layout(layout).expect("room")
            }))),
            cycles!({
                fill(&layouts, &bumpalo, bumpalo::Bump::alloc_layout);
                bumpalo.reset();
            }),
            cycles!({
                fill(&layouts, &bump_scope, |bump, layout| bump.allocate_layout(layout));
                bump_scope.reset();
            }),
        ],
    );
    vec![
        Row::time("8 to 256 bytes", "bumpalo", ours, first).target(1.0),
        Row::time("8 to 256 bytes", "bump-scope", ours, second).target(1.0),
    ]
}
