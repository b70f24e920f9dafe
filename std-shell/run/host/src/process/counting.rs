//! Counts the blocks that the system's allocator serves, for the limit and the figures.
//!
//! Threads count on separate cache lines, and tell the pool each time they are some way off.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64};

use super::{with_pool, with_pool_soon};
use crate::HostPool;
use crate::os::thread::this_thread;

/// How far a line's bytes may be from what the pool has heard.
const DRIFT: i64 = 64 * 1024;

/// The live bytes, the requests and the bytes that those asked for, since the pool last heard.
#[repr(align(128))]
struct Line([AtomicI64; 3]);

impl Line {
    fn take(&self) -> [i64; 3] {
        self.0.each_ref().map(|count| count.swap(0, Relaxed))
    }

    fn tell(&self, pool: &mut HostPool) {
        pool.count_system(self.take());
        IS_TIGHT.store(pool.room_under_limit() < 2 * DRIFT as u64, Relaxed);
    }
}

static LINES: [Line; 64] = [const { Line([const { AtomicI64::new(0) }; 3]) }; 64];
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
/// While the limit is near, every request asks the pool.
static IS_TIGHT: AtomicBool = AtomicBool::new(false);

fn line() -> &'static Line {
    &LINES[this_thread().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58]
}

/// Whether [`admit_request`] and [`count_bytes`] are to be called.
#[inline(always)]
pub fn is_counting() -> bool {
    IS_COUNTING.load(Relaxed)
}

/// Begins the count. `in_use` tells what the system's allocator has given out so far.
pub fn count_system_heap(in_use: fn() -> u64) {
    if !IS_COUNTING.swap(true, Relaxed) {
        count_bytes(in_use() as i64);
        flush();
    }
}

/// Counts a request for which the system's allocator needs `growth` more bytes, unless the limit
/// refuses it.
pub fn admit_request(size: usize, growth: usize) -> bool {
    let line = line();
    let is_far = line.0[0].load(Relaxed).saturating_add_unsigned(growth as u64) > DRIFT;
    if growth > 0 && (is_far || IS_TIGHT.load(Relaxed)) {
        let is_refused = with_pool(|pool| {
            line.tell(pool);
            pool.check_limit(size as u64, growth as u64).is_err()
        });
        if is_refused == Some(true) {
            return false;
        }
    }
    line.0[1].fetch_add(1, Relaxed);
    line.0[2].fetch_add(size as i64, Relaxed);
    true
}

/// Counts the bytes that the system's allocator has given out, or taken back.
pub fn count_bytes(bytes: i64) {
    let line = line();
    if (line.0[0].fetch_add(bytes, Relaxed) + bytes).abs() > DRIFT {
        with_pool_soon(|pool| line.tell(pool));
    }
}

/// Tells the pool all that the threads have counted.
pub(super) fn flush() {
    if is_counting() {
        with_pool_soon(|pool| {
            let sum = |sum: [i64; 3], line: &Line| {
                let counts = line.take();
                core::array::from_fn(|index| sum[index].wrapping_add(counts[index]))
            };
            pool.count_system(LINES.iter().fold([0; 3], sum))
        });
    }
}
