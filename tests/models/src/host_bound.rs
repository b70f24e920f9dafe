//! The host pool's bound. Programs fill their blocks, use a part or leave them alone, and the pages
//! that they write are counted. glibc needs at least those.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

use tenure::{KIB, MIB};
use tenure_host::{Found, Growth, Heap, LARGE, Refusal, Shared};

use crate::script::Script;

const PAGE: u64 = 4 * KIB;

thread_local!(static ADDRESSES: RefCell<Range<u64>> = const { RefCell::new(0..0) });

/// What the kernel counts for this thread's pool, which stands for the whole process.
fn resident() -> Option<u64> {
    let (mut is_ours, mut total) = (false, 0);
    for line in std::fs::read_to_string("/proc/self/smaps").ok()?.lines() {
        if let Some(size) = line.strip_prefix("Rss:").filter(|_| is_ours) {
            total += size.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * KIB;
        } else if let Some(Ok(start)) = line.split_once('-').map(|it| u64::from_str_radix(it.0, 16))
        {
            is_ours = ADDRESSES.with_borrow(|addresses| addresses.contains(&start));
        }
    }
    Some(total)
}

/// Which pages of a block are written, and with what.
#[derive(Clone, Copy)]
struct Use {
    /// In eighths of the block.
    part: u64,
    /// In pages.
    stride: u64,
    /// Whole pages, or else one byte of each.
    fills: bool,
    value: u8,
}

impl Use {
    const FILL: Self = Self { part: 8, stride: 1, fills: true, value: 1 };

    fn choose(script: &mut Script) -> Self {
        let (part, stride) =
            (script.pick(&[8, 8, 8, 0, 1, 4, 7]), script.pick(&[1, 1, 1, 2, 9, 400]));
        Self { part, stride, fills: script.below(4) > 0, value: script.pick(&[1, 1, 1, 0]) }
    }
}

struct Block {
    start: u64,
    size: u64,
    is_written: Vec<bool>,
}

impl Block {
    /// glibc puts a mid-sized block in pages that others have written.
    fn need(&self) -> u64 {
        if self.size < LARGE as u64 {
            return self.size;
        }
        self.is_written.iter().filter(|&&it| it).count() as u64 * PAGE
    }

    fn write(&mut self, how: Use) {
        let pages = self.size / PAGE * how.part / 8;
        for page in (0..pages).step_by(how.stride as usize) {
            let (offset, len) = if how.fills { (0, PAGE) } else { (page * 61 % PAGE, 1) };
            let start = (self.start + page * PAGE + offset) as usize;
            // SAFETY: that is inside a live block.
            unsafe {
                ptr::with_exposed_provenance_mut::<u8>(start).write_bytes(how.value, len as usize)
            };
            self.is_written[page as usize] = true;
            // The block starts inside a page, so a page's worth of it lies in two.
            if how.fills && page + 1 < self.size / PAGE {
                self.is_written[page as usize + 1] = true;
            }
        }
    }
}

struct Program<'a> {
    heap: &'a Heap<'a>,
    shared: &'a Shared,
    batches: [Vec<Block>; 4],
    peak_need: u64,
    now: Duration,
}

/// Batches of blocks that are made, used, grown and freed in any order, while time passes.
pub fn run(bytes: &[u8]) {
    let (script, shared) = (&mut Script(&bytes[..bytes.len().min(160)]), &Shared::new());
    ADDRESSES.set(0..0);
    // SAFETY: it is the only heap that has `shared`.
    let heap = &unsafe { Heap::new(shared, resident, |_, _| None) };
    let mut program =
        Program { heap, shared, batches: Default::default(), peak_need: 0, now: Duration::ZERO };
    let (mut size, mut count) = (MIB, 1);
    while script.has_more() {
        let slot = script.below(4);
        match script.below(8) {
            0..4 => {
                // The worst blocks are of a size that has just been filled.
                if script.flag() {
                    size = (PAGE << script.below(15)) * (64 + script.below(64) as u64) / 64;
                    count = ((20 + script.below(80) as u64) * MIB / size).clamp(1, 3000);
                }
                let (is_zeroed, how) = (script.below(3) == 0, Use::choose(script));
                for _ in 0..script.pick(&[0, 3]) {
                    program.make(slot, count, size, is_zeroed, Use::FILL);
                }
                program.make(slot, count, size, is_zeroed, how);
            }
            4 => program.free_all_but(slot, script.pick(&[0, 2, 8])),
            5 => program.write(slot, Use::choose(script)),
            6 => program.grow(slot),
            _ => program.sleep(script.pick(&[1, 10])),
        }
    }
}

impl Program<'_> {
    fn make(&mut self, slot: usize, count: u64, size: u64, is_zeroed: bool, how: Use) {
        self.free_all_but(slot, 0);
        for _ in 0..count {
            let start = match self.heap.allocate(size, 16, is_zeroed) {
                // It leaves these to glibc while that has holes for them, which other tests make.
                Err(Refusal::Unable) if size <= 32 * KIB => continue,
                outcome => outcome.unwrap().addr().get() as u64,
            };
            ADDRESSES.set(self.shared.addresses());
            let mut block = Block { start, size, is_written: vec![false; (size / PAGE) as usize] };
            block.write(how);
            self.batches[slot].push(block);
            self.heap.with_pool(|pool| pool.wants_attending().then(|| pool.attend(self.now)));
        }
        self.check();
    }

    /// Keeps one block in each `step`, or none if that is 0.
    fn free_all_but(&mut self, slot: usize, step: usize) {
        for (index, block) in std::mem::take(&mut self.batches[slot]).into_iter().enumerate() {
            if index.checked_rem(step) == Some(0) {
                self.batches[slot].push(block);
            } else {
                // SAFETY: the program forgets the block.
                assert_eq!(unsafe { self.heap.free(block.start) }, Found::Ours(()));
            }
        }
    }

    fn write(&mut self, slot: usize, how: Use) {
        self.batches[slot].iter_mut().for_each(|block| block.write(how));
        self.check();
    }

    fn grow(&mut self, slot: usize) {
        for block in self.batches[slot].iter_mut().filter(|block| block.size < 100 * MIB) {
            let size = block.size * 3 / 2;
            // SAFETY: the program keeps only the address that it gets back.
            if let Ok(start) = unsafe { self.heap.resize(block.start, size, 16) } {
                (block.start, block.size) = (start, size);
                block.is_written.resize((size / PAGE) as usize, false);
            }
        }
        self.check();
    }

    fn sleep(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            let tick = self.heap.with_pool(|pool| pool.tick(self.now, Growth::default()));
            self.now += tick.unwrap().unwrap_or(end - self.now);
        }
        if seconds >= 10 {
            let figures = self.heap.with_pool(|pool| pool.statistics()).unwrap();
            // A block can have a part of a page at each end.
            let occupied = figures.live_bytes + figures.live_blocks * 2 * PAGE;
            assert!(figures.held_bytes <= occupied + 16 * MIB, "{figures:?} after ten seconds");
        }
    }

    fn check(&mut self) {
        let need = self.batches.iter().flatten().map(Block::need).sum();
        self.peak_need = self.peak_need.max(need);
        let (resident, bound) = (resident().unwrap(), self.peak_need / 8 * 9 + 32 * MIB);
        let [resident_mib, need_mib] = [resident / MIB, self.peak_need / MIB];
        assert!(resident <= bound, "{resident_mib} MiB are resident, and {need_mib} were needed");
    }
}
