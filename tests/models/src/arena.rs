//! The bump arenas against a cursor.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::NonNull;

use tenure::{Arena, Error, SharedArena};

use crate::script::Script;

/// Requests, leases and nested scopes, over memory that starts at an odd address.
pub fn run(bytes: &[u8]) {
    let script = &mut Script(bytes);
    let mut memory = Box::new_uninit_slice(script.below(8192) + 64);
    let memory = &mut memory[script.below(64)..];
    let free = memory.as_ptr().addr()..memory.as_ptr().addr() + memory.len();
    if script.flag() {
        return local(script, &mut Arena::new(memory), free, 0);
    }
    let mut arena = SharedArena::new(memory);
    while script.has_more() {
        let mut model = Model { free: free.clone(), blocks: Vec::new() };
        while script.below(32) != 0 {
            if script.below(4) == 0 {
                let (bytes, used) = (script.size(12) as usize, arena.used());
                let leased = arena.scope(bytes, |chunk| {
                    let start = chunk.uninit::<u8>(0).expect("no bytes").as_ptr().addr();
                    assert!(
                        bytes == 0 || model.free.start <= start && start + bytes <= model.free.end
                    );
                    local(script, chunk, start..start + bytes, 1);
                });
                assert_eq!((leased.is_ok(), arena.used()), (bytes <= model.free.len(), used));
            } else {
                model.request(script, |layout| arena.alloc_layout(layout), false);
            }
            assert_eq!(arena.used(), model.free.start - free.start);
        }
        model.check();
        arena.reset();
    }
}

struct Model {
    free: Range<usize>,
    blocks: Vec<(NonNull<[u8]>, u8)>,
}

impl Model {
    fn request(
        &mut self,
        script: &mut Script,
        allocate: impl Fn(Layout) -> Result<NonNull<u8>, Error>,
        pads_empty_blocks: bool,
    ) {
        let (size, align) = match script.below(16) {
            0 => (
                script.size(usize::BITS as usize - 1) as usize,
                1 << script.below(usize::BITS as usize),
            ),
            _ => (script.size(10) as usize, 1 << script.below(8)),
        };
        let Ok(layout) = Layout::from_size_align(size, align) else { return };
        let start = (self.free.start as u128).next_multiple_of(align as u128);
        let fits = start + size as u128 <= self.free.end as u128 && (size > 0 || pads_empty_blocks);
        match allocate(layout) {
            Ok(block) if fits => {
                assert_eq!(block.addr().get() as u128, start);
                self.free.start = start as usize + size;
                let fill = self.blocks.len() as u8;
                // SAFETY: the block is new, and has this size.
                unsafe { block.write_bytes(fill, size) };
                self.blocks.push((NonNull::slice_from_raw_parts(block, size), fill));
            }
            Ok(block) => assert_eq!((size, block.addr().get() % align), (0, 0)),
            Err(Error::OutOfMemory(refusal)) => {
                assert!(!fits && size > 0);
                assert_eq!(
                    (refusal.requested, refusal.largest_free),
                    (size as u64, self.free.len() as u64)
                );
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn check(&self) {
        for &(block, fill) in &self.blocks {
            // SAFETY: the block was filled, and its scope is still open.
            assert!(unsafe { block.as_ref() }.iter().all(|&byte| byte == fill));
        }
    }
}

fn local(script: &mut Script, arena: &mut Arena, free: Range<usize>, depth: usize) {
    let mut model = Model { free: free.clone(), blocks: Vec::new() };
    while script.has_more() {
        match script.below(8) {
            0 if depth > 0 => break,
            1 if depth < 16 => {
                arena.scope(|child| local(script, child, model.free.clone(), depth + 1))
            }
            _ => model.request(script, |layout| arena.alloc_layout(layout), true),
        }
        assert_eq!((arena.used(), arena.capacity()), (model.free.start - free.start, free.len()));
    }
    model.check();
}
