use std::mem::MaybeUninit;

use tenure::{Arena, SharedArena};

fn reset(arena: &mut SharedArena) {
    let value = arena.alloc(1u8).unwrap();
    arena.reset();
    *value = 2;
}

fn lease(arena: &mut SharedArena) {
    let lease = arena.lease(8).unwrap();
    arena.reset();
    lease.used();
}

fn memory_dropped() {
    let mut memory = vec![MaybeUninit::uninit(); 8];
    let value = Arena::new(&mut memory).alloc(1u8).unwrap();
    drop(memory);
    *value = 2;
}

fn parent_inside_child(arena: &mut Arena) {
    arena.scope(|_| arena.alloc(1u8).is_ok());
}

fn main() {}
