//! Warm steps of the ResNet-18 trace in RAM, with each block written as it is given out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

use anyhow::Result;
use mimalloc::MiMalloc;
use tenure::trace::Op;
use tenure::{Block, Workspace};

use crate::race::{per, race};
use crate::row::Row;
use crate::workloads::Workload;

/// What PyTorch asks of the host's allocator.
const ALIGNMENT: usize = 64;
/// The first step builds the model and the second the optimiser's state.
const SET_UP_STEPS: usize = 2;

trait Heap {
    type Block;
    fn allocate(&mut self, size: usize) -> (Self::Block, *mut u8);
    fn free(&mut self, block: Self::Block);
}

impl Heap for Workspace {
    type Block = Block;

    fn allocate(&mut self, size: usize) -> (Block, *mut u8) {
        let block = Workspace::allocate(self, size as u64, ALIGNMENT as u64).expect("room");
        let start = std::ptr::with_exposed_provenance_mut(block.address() as usize);
        (block, start)
    }

    fn free(&mut self, block: Block) {
        Workspace::free(self, block).expect("its own block");
    }
}

/// A general allocator, and the alignment that is asked of it.
struct Malloc<A>(A, usize);

impl<A: GlobalAlloc> Heap for Malloc<A> {
    type Block = (*mut u8, Layout);

    fn allocate(&mut self, size: usize) -> (Self::Block, *mut u8) {
        let layout = Layout::from_size_align(size.max(self.1), self.1).expect("a tensor's size");
        // SAFETY: the size is not zero.
        let start = unsafe { self.0.alloc(layout) };
        assert!(!start.is_null(), "out of memory");
        ((start, layout), start)
    }

    fn free(&mut self, (start, layout): Self::Block) {
        // SAFETY: `steps` frees each block from `allocate` once.
        unsafe { self.0.dealloc(start, layout) }
    }
}

/// A contender that replays the trace, and times the steps after the set-up.
fn steps<H: Heap>(workload: &Workload, mut heap: H, every_byte: bool) -> impl FnMut() -> f64 {
    let trace = &workload.trace;
    let mut blocks: Vec<Option<H::Block>> = trace.requests().iter().map(|_| None).collect();
    let mut serve = move |ops: &[Op]| {
        for &op in ops {
            match op {
                Op::Allocate(index) => {
                    let size = trace.requests()[index].bytes as usize;
                    let (block, start) = heap.allocate(size);
                    // SAFETY: every write is inside the new block.
                    unsafe {
                        if every_byte {
                            black_box(start).write_bytes(1, size);
                        } else {
                            (0..size)
                                .step_by(4096)
                                .for_each(|offset| start.add(offset).write_volatile(1));
                        }
                    }
                    blocks[index] = Some(block);
                }
                Op::Free(index) => heap.free(blocks[index].take().expect("a live block")),
                _ => {}
            }
        }
    };
    let set_up = trace
        .ops()
        .split_inclusive(|op| *op == Op::EndStep)
        .take(SET_UP_STEPS)
        .map(<[Op]>::len)
        .sum();
    move || {
        serve(&trace.ops()[..set_up]);
        let time = per(trace.steps() - SET_UP_STEPS, || serve(&trace.ops()[set_up..]));
        serve(&workload.closing);
        time
    }
}

/// Makes glibc keep what it has faulted in. This cannot be undone, so default glibc runs first.
fn tune_glibc() -> bool {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these settings only change when glibc calls the kernel.
    return unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0) == 1 && libc::mallopt(libc::M_TRIM_THRESHOLD, -1) == 1
    };
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    false
}

pub fn run() -> Result<Vec<Row>> {
    let workload = Workload::resnet18()?;
    let variants = [("one write per page", false, 41), ("every byte written", true, 7)];
    // glibc's aligned requests fragment its heap, so it gets plain `malloc`.
    let glibc = |every_byte| steps(&workload, Malloc(System, 16), every_byte);
    let mut rows = Vec::new();
    for (variant, every_byte, _) in variants {
        let [ours, theirs] =
            race(3, [&mut steps(&workload, Workspace::new(), every_byte), &mut glibc(every_byte)]);
        rows.push(Row::time(variant, "glibc, default", ours, theirs));
    }
    let system = if tune_glibc() { "glibc, no mmap or trim" } else { "system allocator" };
    for (variant, every_byte, rounds) in variants {
        let [ours, mimalloc, tuned] = race(
            rounds,
            [
                &mut steps(&workload, Workspace::new(), every_byte),
                &mut steps(&workload, Malloc(MiMalloc, ALIGNMENT), every_byte),
                &mut glibc(every_byte),
            ],
        );
        let target = (!every_byte).then_some(1.15);
        rows.push(Row { target, ..Row::time(variant, "mimalloc", ours, mimalloc) });
        rows.push(Row { target, ..Row::time(variant, system, ours, tuned) });
    }
    Ok(rows)
}
