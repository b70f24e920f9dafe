//! The system calls. None of them allocates.

use core::ffi::{c_int, c_void};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

/// The size of a huge page on x86-64, and on Arm with 4 KiB pages.
pub(crate) const PAGE: u64 = 2 * tenure_core::MIB;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
const WRITABLE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// The calling thread's `errno`.
pub fn errno() -> c_int {
    // SAFETY: the C library gives each thread a valid one.
    unsafe { *libc::__errno_location() }
}

/// Sets the calling thread's `errno`.
pub fn set_errno(code: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = code };
}

/// The calling process.
pub fn process_id() -> libc::pid_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::getpid() }
}

/// The size of the system's ordinary pages.
pub fn small_page() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Runs calls that are cancellation points, which `malloc` and `free` must not be.
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    const DISABLE: c_int = 1;
    let mut before = 0;
    // SAFETY: the pointer is to a local.
    unsafe { pthread_setcancelstate(DISABLE, &mut before) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(before, &mut before) };
    result
}

/// Writes one line to a file descriptor. A long one is cut short.
pub fn tell(descriptor: c_int, message: fmt::Arguments) {
    let mut line = heapless::String::<1024>::new();
    let _ = writeln!(line, "tenure: {message}");
    // SAFETY: the pointer and length are those of `line`.
    without_cancellation(|| unsafe { libc::write(descriptor, line.as_ptr().cast(), line.len()) });
}

/// Ends the process, where going on would corrupt its data.
pub fn die(message: fmt::Arguments) -> ! {
    tell(libc::STDERR_FILENO, message);
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}

/// What the process has used so far.
pub fn usage() -> libc::rusage {
    let mut usage = MaybeUninit::zeroed();
    // SAFETY: the pointer is to a local, for which zeros are valid too.
    unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    }
}

/// The time since some moment that never changes, to a few milliseconds.
pub(crate) fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// May return early. It is no cancellation point.
pub(crate) fn sleep_while(word: &AtomicU32, value: u32, at_most: Option<Duration>) {
    let time = at_most.map(|time| libc::timespec {
        tv_sec: time.as_secs() as i64,
        tv_nsec: time.subsec_nanos().into(),
    });
    let (operation, time) = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, time.as_ref());
    // SAFETY: both pointers come from references, and the second may be null.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            operation,
            value,
            time.map_or(ptr::null(), ptr::from_ref),
        )
    };
}

pub(crate) fn wake_one(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the pointer comes from a reference.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) };
}

/// The most that `ulimit -v` and `ulimit -d` let the process map.
pub(crate) fn mapping_limit() -> u64 {
    let [addresses, data] = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    });
    addresses.min(data)
}

pub(crate) fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn parts(range: &Range<u64>) -> (*mut c_void, usize) {
    (pointer(range.start), (range.end - range.start) as usize)
}

fn checked(status: c_int) -> Result<(), c_int> {
    if status == 0 { Ok(()) } else { Err(errno()) }
}

/// Where the kernel would put a new mapping.
pub(crate) fn next_mapping() -> Result<u64, c_int> {
    // SAFETY: a new mapping where the kernel likes disturbs nothing, and nothing has seen it.
    unsafe {
        let probe = libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, PRIVATE, -1, 0);
        if probe == libc::MAP_FAILED {
            return Err(errno());
        }
        libc::munmap(probe, 1);
        Ok(probe.addr() as u64)
    }
}

/// Maps zeros at `range`, unless anything is there already.
pub(crate) fn map(range: &Range<u64>) -> Result<(), c_int> {
    let (start, len) = parts(range);
    // SAFETY: this flag never replaces a mapping.
    let got =
        unsafe { libc::mmap(start, len, WRITABLE, PRIVATE | libc::MAP_FIXED_NOREPLACE, -1, 0) };
    if got == libc::MAP_FAILED {
        return Err(errno());
    }
    if got.expose_provenance() != start.addr() {
        // Before Linux 4.17 the address is only a hint.
        // SAFETY: nothing has seen the new mapping.
        unsafe { libc::munmap(got, len) };
        return Err(libc::EEXIST);
    }
    Ok(())
}

/// Replaces a mapping by zeros, without its page tables and its advice.
///
/// # Safety
/// The caller must have mapped the range, and nothing may need its bytes.
pub(crate) unsafe fn map_again(range: &Range<u64>) -> bool {
    let (start, len) = parts(range);
    // SAFETY: passed on to the caller.
    let got = unsafe { libc::mmap(start, len, WRITABLE, PRIVATE | libc::MAP_FIXED, -1, 0) };
    got == start || still_mapped(range)
}

/// Puts the memory of `from` in place of that at `to`, and unmaps `from`. After a failure `to` is
/// mapped, with any bytes. `from` is then as it was, unless it spans several mappings.
///
/// # Safety
/// The caller must have mapped both ranges. Nothing may need the bytes at `to`, or use `from`.
pub(crate) unsafe fn remap(from: &Range<u64>, to: u64) -> bool {
    let ((start, len), target) = (parts(from), pointer::<c_void>(to));
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: passed on to the caller.
    let got = unsafe { libc::mremap(start, len, len, flags, target) };
    got == target || still_mapped(&(to..to + len as u64))
}

/// Older kernels unmap the target of a call before they find that it fails. This mends the hole,
/// and returns `false` for the failed call.
#[cold]
fn still_mapped(range: &Range<u64>) -> bool {
    let (start, len) = parts(range);
    // SAFETY: on anonymous memory the call only checks that the range is mapped.
    let is_mapped = unsafe { libc::syscall(libc::SYS_msync, start, len, libc::MS_ASYNC) } == 0;
    if !is_mapped && map(range).is_err() {
        die(format_args!("the kernel unmapped memory that it then could not replace"));
    }
    false
}

/// # Safety
/// The caller must have mapped the range, and nothing may use it.
pub(crate) unsafe fn unmap(range: &Range<u64>) -> Result<(), c_int> {
    let (start, len) = parts(range);
    // SAFETY: passed on to the caller.
    checked(unsafe { libc::munmap(start, len) })
}

/// Gives the memory back and keeps the addresses.
///
/// # Safety
/// The caller must have mapped the range, and nothing may need its bytes.
pub(crate) unsafe fn discard(range: &Range<u64>) {
    let (start, len) = parts(range);
    // SAFETY: passed on to the caller.
    unsafe { libc::madvise(start, len, libc::MADV_DONTNEED) };
}

/// Asks for huge pages, or forbids them. A kernel that has none refuses, which does no harm.
pub(crate) fn advise_huge(range: &Range<u64>, is_wanted: bool) {
    let (start, len) = parts(range);
    let advice = if is_wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no byte.
    unsafe { libc::madvise(start, len, advice) };
}

static ACCESS_HAS_CHANGED: AtomicBool = AtomicBool::new(false);

/// Notes that the program has changed the protection of some block, or what `fork` does with it.
/// Programs free such blocks as they are, which is harmless where `free` unmaps them.
pub fn note_changed_access() {
    ACCESS_HAS_CHANGED.store(true, Relaxed);
}

/// Undoes what a program may have done to its block with `mprotect` and `madvise`.
///
/// # Safety
/// Nothing may rely on the protection of the range.
pub(crate) unsafe fn restore_access(range: &Range<u64>) {
    if !ACCESS_HAS_CHANGED.load(Relaxed) {
        return;
    }
    let small = small_page();
    let inside = range.start.next_multiple_of(small)..range.end / small * small;
    if inside.is_empty() {
        return;
    }
    let (start, len) = parts(&inside);
    // SAFETY: passed on to the caller. The advice changes no byte.
    unsafe {
        libc::mprotect(start, len, WRITABLE);
        libc::madvise(start, len, libc::MADV_DOFORK);
        libc::madvise(start, len, libc::MADV_KEEPONFORK);
    }
}

/// Whether asking for huge pages can have any effect.
pub(crate) fn has_huge_pages() -> bool {
    let (path, mut setting) = (c"/sys/kernel/mm/transparent_hugepage/enabled", [0u8; 64]);
    // SAFETY: the path is a C string, the buffer has that length, and the descriptor is ours.
    without_cancellation(|| unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file >= 0 {
            libc::read(file, setting.as_mut_ptr().cast(), setting.len());
            libc::close(file);
        }
    });
    // SAFETY: this only reads a setting of the process.
    let is_disabled = unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0, 0, 0, 0) } == 1;
    small_page() == 4096 && !is_disabled && !setting.windows(7).any(|word| word == b"[never]")
}

/// systemd's usual filter for services kills a process that calls `mincore`. Containers allow it.
pub(crate) fn may_ask_what_is_resident() -> bool {
    // SAFETY: the name is a C string, and the calls only read.
    unsafe {
        libc::getenv(c"INVOCATION_ID".as_ptr()).is_null() || libc::prctl(libc::PR_GET_SECCOMP) == 0
    }
}

/// The bytes of one page of the pool that have been touched, if the kernel tells.
pub(crate) fn resident_bytes(page: u64) -> Option<u64> {
    let mut flags = [0u8; PAGE as usize / 4096];
    // SAFETY: the kernel writes one byte for each small page, and those are 4 KiB at least.
    checked(unsafe { libc::mincore(pointer(page), PAGE as usize, flags.as_mut_ptr()) }).ok()?;
    Some(flags.iter().map(|flag| u64::from(flag & 1)).sum::<u64>() * small_page())
}
