//! The host pool, on real memory, against a map of its blocks and of the bytes written to them.

use std::collections::BTreeMap;
use std::ptr;
use std::time::Duration;

use tenure::{Error, MIB};
use tenure_host::{Found, Growth, Heap, HostPool, LARGE, Refusal, Shared};

use crate::script::Script;

const PAGE: u64 = 2 * MIB;
const SMALL_PAGE: u64 = 4096;
/// How far past the limit mid-sized blocks can get before the pool hears of them.
const DRIFT: u64 = 256 * 1024;

struct Live {
    start: u64,
    size: u64,
    align: u64,
    /// Filling whole blocks would take too long, so each has a few marks: offset and value.
    marks: BTreeMap<u64, u8>,
}

fn byte(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl Live {
    fn read(&self, offset: u64) -> u8 {
        assert!(offset < self.size);
        // SAFETY: that is inside a live block.
        unsafe { byte(self.start + offset).read() }
    }

    fn mark(&mut self, offset: u64, value: u8) {
        assert!(offset < self.size);
        // SAFETY: as above.
        unsafe { byte(self.start + offset).write(value) };
        self.marks.insert(offset, value);
    }

    /// Its ends, and both sides of a few page boundaries.
    fn places(&self, script: &mut Script) -> Vec<u64> {
        let mut offsets = vec![0, self.size - 1];
        for _ in 0..2 {
            let inside = self.size * script.below(256) as u64 / 256;
            let boundary = (self.start + inside).next_multiple_of(PAGE) - self.start;
            offsets.extend([inside, boundary.saturating_sub(1), boundary]);
        }
        offsets.retain(|&offset| offset < self.size);
        offsets
    }

    fn check(&self) {
        for (&offset, &value) in &self.marks {
            assert_eq!(self.read(offset), value, "at {offset} of {}", self.size);
        }
    }
}

struct Model<'a> {
    heap: &'a Heap<'a>,
    now: Duration,
    blocks: Vec<Live>,
    limit: Option<u64>,
    /// The offsets in a page that were ever written. Pages move, but these stay the same.
    written: Vec<u64>,
}

/// Requests, frees, changes of size, limits and the passing of time, in any order.
pub fn run(bytes: &[u8]) {
    let script = &mut Script(&bytes[..bytes.len().min(600)]);
    let shared = &Shared::new();
    // SAFETY: it is the only heap that has `shared`.
    let heap = &unsafe { Heap::new(shared, || None, |_, _| None) };
    let (blocks, written) = (Vec::new(), Vec::new());
    let mut model = Model { heap, now: Duration::ZERO, blocks, limit: None, written };
    while script.has_more() {
        match script.below(16) {
            0..5 => model.allocate(script),
            5..9 => model.free(script),
            9..13 => model.resize(script),
            13 => model.set_limit(script),
            14 => model.tick(script),
            _ => {
                model.pool(HostPool::trim);
                assert_eq!(model.pool(HostPool::statistics).held_bytes, model.occupied());
            }
        }
        model.check();
    }
    while !model.blocks.is_empty() {
        model.free(script);
    }
    model.pool(HostPool::trim);
    assert_eq!(model.pool(HostPool::statistics).held_bytes, 0);
}

fn size(script: &mut Script) -> u64 {
    if script.flag() {
        return SMALL_PAGE + script.size(17);
    }
    SMALL_PAGE + script.size(22) + script.pick(&[0, 0, 0, 0, 3, 9, 9, 33, 70]) * MIB
}

impl<'a> Model<'a> {
    fn pool<R>(&self, work: impl FnOnce(&mut HostPool<'a>) -> R) -> R {
        self.heap.with_pool(work).unwrap()
    }

    fn tick(&mut self, script: &mut Script) {
        self.now += Duration::from_secs(script.below(6) as u64);
        let growth = Growth { faulted: script.size(30), new_peak: 0 };
        self.pool(|pool| match pool.wants_attending() {
            true => pool.attend(self.now),
            false => _ = pool.tick(self.now, growth),
        });
    }

    fn allocate(&mut self, script: &mut Script) {
        let (size, is_zeroed) = (size(script), script.flag());
        let align = if script.below(4) == 0 { 1 << script.below(24) } else { 16 };
        let start = match self.heap.allocate(size, align, is_zeroed) {
            Ok(start) => start.addr().get() as u64,
            Err(refusal) => return self.check_refusal(refusal, size),
        };
        let block = Live { start, size: self.usable(start, size), align, marks: BTreeMap::new() };
        if is_zeroed {
            // The pool's own marks lie at these offsets.
            assert!((0..size).step_by(4096).take(3000).all(|offset| block.read(offset) == 0));
            for page in (start / PAGE..=(start + size) / PAGE).rev().take(3).chain([start / PAGE]) {
                let offsets =
                    self.written.iter().filter_map(|it| (page * PAGE + it).checked_sub(start));
                for offset in offsets.filter(|&offset| offset < size) {
                    assert_eq!(block.read(offset), 0, "at {offset} of {size} zeroed bytes");
                }
            }
        }
        self.keep(block, script);
    }

    fn usable(&self, start: u64, size: u64) -> u64 {
        let Found::Ours(usable) = self.heap.size_of(start) else { panic!("it is not the pool's") };
        let fills_its_page = start + usable == (start + size).next_multiple_of(SMALL_PAGE);
        assert!(usable == size || fills_its_page);
        usable
    }

    fn keep(&mut self, mut block: Live, script: &mut Script) {
        assert!(block.start.is_multiple_of(block.align));
        // Now and then a block is touched all over, so that the pool takes it for dense.
        let is_dense = block.size < 40 * MIB && script.below(64) == 1;
        let all_over = (0..if is_dense { block.size } else { 0 }).step_by(4096);
        for offset in all_over.filter(|offset| !block.marks.contains_key(offset)) {
            // SAFETY: that is inside a live block.
            unsafe { byte(block.start + offset).write(0xee) };
        }
        for offset in block.places(script) {
            block.mark(offset, script.byte() | 1);
            self.written.push((block.start + offset) % PAGE);
        }
        self.blocks.push(block);
    }

    fn free(&mut self, script: &mut Script) {
        let Some(block) = script.remove(&mut self.blocks) else { return };
        // SAFETY: the model forgets the block.
        assert_eq!(unsafe { self.heap.free(block.start) }, Found::Ours(()));
    }

    fn resize(&mut self, script: &mut Script) {
        let Some(mut block) = script.remove(&mut self.blocks) else { return };
        let size = if script.flag() { size(script) } else { block.size + script.size(23) };
        // SAFETY: the model keeps only the address that it gets back.
        let outcome = unsafe {
            let is_done = self.heap.resize_quickly(block.start, size, block.align);
            if is_done { Ok(block.start) } else { self.heap.resize(block.start, size, block.align) }
        };
        match outcome {
            Ok(start) => {
                assert!(size > block.size || start == block.start, "shrinking moves nothing");
                (block.start, block.size) = (start, self.usable(start, size));
                block.marks.retain(|&offset, _| offset < size);
                block.check();
                self.written.extend(block.marks.keys().map(|offset| (start + offset) % PAGE));
                self.keep(block, script);
            }
            Err(refusal) => {
                assert!(size > block.size);
                let is_left_to_copy = refusal == Refusal::Unable && block.size <= LARGE as u64;
                let growth = size - block.size;
                self.blocks.push(block);
                if !is_left_to_copy {
                    self.check_refusal(refusal, growth);
                }
            }
        }
    }

    fn set_limit(&mut self, script: &mut Script) {
        let limit = if script.flag() { Some(script.below(400) as u64 * MIB) } else { None };
        match self.pool(|pool| pool.set_limit(limit)) {
            Ok(()) => self.limit = limit,
            Err(Error::LimitTooLow { needed, .. }) => {
                assert!(needed == self.occupied() && Some(needed) > limit);
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn check_refusal(&self, refusal: Refusal, size: u64) {
        // The pool leaves these to glibc while that has holes for them, which other tests make.
        if refusal == Refusal::Unable && size <= 32 * 1024 {
            return;
        }
        assert_eq!(refusal, Refusal::Limit);
        let most_needed = self.occupied() + size + 2 * SMALL_PAGE;
        assert!(self.limit.is_some_and(|limit| most_needed > limit), "{size} bytes fit");
    }

    fn occupied(&self) -> u64 {
        let mut blocks: Vec<_> = self.blocks.iter().map(|it| (it.start, it.size)).collect();
        blocks.sort();
        let mut counted = 0;
        let new_pages = |(start, size): (u64, u64)| {
            let end = (start + size).div_ceil(SMALL_PAGE);
            end - std::mem::replace(&mut counted, end).max(start / SMALL_PAGE)
        };
        blocks.into_iter().map(new_pages).sum::<u64>() * SMALL_PAGE
    }

    fn check(&mut self) {
        self.blocks.sort_by_key(|block| block.start);
        assert!(self.blocks.windows(2).all(|it| it[0].start + it[0].size <= it[1].start));
        for block in &self.blocks {
            assert_eq!(self.heap.size_of(block.start), Found::Ours(block.size));
            block.check();
        }
        let figures = self.pool(HostPool::statistics);
        assert_eq!(figures.live_bytes, self.blocks.iter().map(|block| block.size).sum::<u64>());
        let most = self.limit.map_or(u64::MAX, |limit| limit + DRIFT);
        assert!((self.occupied()..=most).contains(&figures.held_bytes));
    }
}
