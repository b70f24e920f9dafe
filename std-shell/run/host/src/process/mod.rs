//! The one pool that all the threads of a process share.
//!
//! The pool's own records come from the allocator that it is part of. A thread that is inside the
//! pool already is refused by the lock, and its request goes to the system's allocator.

mod caretaker;
mod fork;
mod lock;

use core::ffi::{CStr, c_int};
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use tenure_core::Error;

use crate::trace::Tracing;
pub use crate::trace::{HEADER as TRACE_HEADER, Labeller, Namer, NewLabeller};
use crate::{HostPool, HostStatistics, Refusal, os};
pub use fork::watch_forks;
use lock::Lock;

static POOL: Lock<Option<HostPool>> = Lock::new(None);
/// The pool's addresses, for a test that takes no lock. Whoever has a block has seen both.
static START: AtomicU64 = AtomicU64::new(0);
static LEN: AtomicU64 = AtomicU64::new(0);

/// Runs `work` on the pool and keeps `errno`. `None` if there can be no pool, or on re-entry.
fn with_pool<R>(work: impl FnOnce(&mut HostPool) -> R) -> Option<R> {
    let errno = os::errno();
    watch_forks();
    let result = POOL.with(|pool| {
        if pool.is_none() {
            fill(pool);
        }
        pool.as_mut().map(work)
    });
    os::set_errno(errno);
    result.flatten()
}

/// Out of line, to keep the pool's tables off the stack of every other request.
#[cold]
#[inline(never)]
fn fill(slot: &mut Option<HostPool>) {
    *slot = HostPool::new();
    if let Some(addresses) = slot.as_mut().map(HostPool::addresses) {
        START.store(addresses.start, Relaxed);
        LEN.store(addresses.end - addresses.start, Relaxed);
    }
}

/// Makes the pool now. That takes more stack than the smallest thread has.
pub fn open() {
    with_pool(|_| ());
}

/// `false` means that `block` is certainly not the pool's.
#[inline(always)]
pub fn may_own(block: *const u8) -> bool {
    (block.addr() as u64).wrapping_sub(START.load(Relaxed)) < LEN.load(Relaxed)
}

/// Runs a request, and then starts the background thread if the pool has come to need it.
fn request<R>(work: impl FnOnce(&mut HostPool) -> Result<R, Refusal>) -> Result<R, Refusal> {
    let (result, wants_thread) =
        with_pool(|pool| (work(pool), pool.wants_attending())).ok_or(Refusal::Unable)?;
    if wants_thread {
        let errno = os::errno();
        caretaker::start();
        os::set_errno(errno);
    }
    result
}

pub(crate) fn allocate(size: usize, align: usize, is_zeroed: bool) -> Result<NonNull<u8>, Refusal> {
    let granted = request(|pool| pool.allocate(size as u64, align as u64, is_zeroed))?;
    // SAFETY: nothing else has seen the block, and the pool is never dropped.
    Ok(unsafe { granted.finish() })
}

/// # Safety
/// As for [`HostPool::resize`].
pub(crate) unsafe fn resize(block: *mut u8, size: usize, align: usize) -> Result<*mut u8, Refusal> {
    // SAFETY: passed on to the caller.
    request(|pool| unsafe { pool.resize(block.addr() as u64, size as u64, align as u64) })
        .map(os::pointer)
}

/// The size of `block`, if it is one of the pool's. A thread that is inside the pool already cannot
/// look, and gets 0.
#[inline]
pub fn size_of(block: *const u8) -> Option<usize> {
    if !may_own(block) {
        return None;
    }
    let address = block.addr() as u64;
    let size = with_pool(|pool| pool.size_of(address).or_else(|| foreign(pool, address)));
    size.unwrap_or(Some(0)).map(|size| size as usize)
}

/// Frees `block` if it is one of the pool's, and says whether it was. A signal handler that exits
/// from inside the pool cannot look, and leaks the block.
///
/// # Safety
/// Nothing may use the block afterwards.
pub unsafe fn free(block: *mut u8) -> bool {
    let address = block.addr() as u64;
    // SAFETY: passed on to the caller.
    with_pool(|pool| unsafe { pool.free(address) } || foreign(pool, address).is_some())
        != Some(false)
}

/// The system's allocator would take the bytes before a stray pointer for a header of its own.
#[cold]
fn foreign(pool: &mut HostPool, address: u64) -> Option<u64> {
    if pool.has_mapped(address) {
        os::die(format_args!("{address:#x} was freed already, or is not the start of a block"));
    }
    None
}

/// Gives idle memory back for the system's allocator, and says whether there was any.
#[cold]
pub fn make_room() -> bool {
    let release = |pool: &mut HostPool| {
        let held = pool.statistics().held_bytes;
        pool.trim();
        pool.statistics().held_bytes < held
    };
    LEN.load(Relaxed) > 0 && with_pool(release) == Some(true)
}

/// Gives back all idle memory, and ends the background thread until it is needed again.
pub fn trim() {
    with_one_thread(make_room);
}

/// Runs `work` while the pool has no thread of its own.
pub fn with_one_thread<R>(work: impl FnOnce() -> R) -> R {
    let errno = os::errno();
    watch_forks();
    let is_suspended = !POOL.is_held_here() && caretaker::suspend();
    os::set_errno(errno);
    let result = work();
    if is_suspended {
        caretaker::resume();
    }
    result
}

/// The figures as they stand.
pub fn statistics() -> HostStatistics {
    with_pool(HostPool::statistics).unwrap_or_default()
}

/// Lowers each peak to the figure as it stands.
pub fn reset_peak() {
    with_pool(HostPool::reset_peak);
}

/// Marks the end of a step, in the figures and the trace.
pub fn end_step() {
    with_pool(HostPool::end_step);
}

/// Changes the most that may be held, unless live blocks occupy more.
///
/// # Errors
/// `LimitTooLow` if they do, and `BadConfig` if the process has no pool.
pub fn set_limit(limit: Option<u64>) -> Result<(), Error> {
    with_pool(|pool| pool.set_limit(limit))
        .unwrap_or(Err(Error::BadConfig("the process has no addresses left for the host pool")))
}

/// Has this process and each that it forks write a trace, from their next request on.
pub fn trace_each_process(namer: Namer, labeller: NewLabeller) {
    with_pool(|pool| pool.tracing = Tracing::for_each_process((namer, labeller)));
}

/// Begins a trace of this process alone.
///
/// # Errors
/// The `errno` for which the file cannot be written, or `EBUSY` if there is a trace already.
pub fn start_trace(path: &CStr, labeller: NewLabeller) -> Result<(), c_int> {
    with_pool(|pool| pool.tracing.start(path, labeller).map(|()| pool.open_trace()))
        .unwrap_or(Err(libc::ENOMEM))
}

/// Ends the trace, if there is one.
///
/// # Errors
/// The `errno` for which it lacks its last rows.
pub fn finish_trace() -> Result<(), c_int> {
    if LEN.load(Relaxed) == 0 {
        return Ok(());
    }
    with_pool(|pool| pool.tracing.finish()).unwrap_or(Ok(()))
}
