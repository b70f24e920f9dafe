//! The start and end of a process.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};

use bytesize::ByteSize;
use tenure_host::{os, process};

use crate::{next, settings, wrappers};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_END: extern "C" fn() = end;

/// The process that has yet to report, if any. A child of `vfork` shares this, and so stays silent.
static REPORTER: AtomicI32 = AtomicI32::new(0);
/// A copy of standard error, since many programs close theirs as they exit.
static COPY: AtomicI32 = AtomicI32::new(-1);
/// The device and inode that the statistics are for.
static DESTINATION: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

fn identity(descriptor: c_int) -> Option<[u64; 2]> {
    let mut file = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the local is filled in on success.
    unsafe {
        if libc::fstat(descriptor, file.as_mut_ptr()) != 0 {
            return None;
        }
        Some([file.assume_init().st_dev, file.assume_init().st_ino])
    }
}

/// `TENURE_STATS` is `1`, or the `DEVICE:INODE` of the one stream to write to. That keeps the line
/// out of the output that a program captures from its children.
fn wants_statistics() -> Option<[u64; 2]> {
    let setting = settings::variable(c"TENURE_STATS")?.to_str().ok()?;
    let ours = identity(libc::STDERR_FILENO)?;
    let is_wanted = match setting.split_once(':') {
        Some((device, inode)) => [device.parse(), inode.parse()] == ours.map(Ok),
        None => setting == "1",
    };
    if is_wanted { Some(ours) } else { None }
}

extern "C" fn start() {
    let errno = os::errno();
    wrappers::look_up();
    if settings::is_serving() {
        process::open();
        let destination = wants_statistics();
        if let Some([device, inode]) = destination {
            DESTINATION[0].store(device, Relaxed);
            DESTINATION[1].store(inode, Relaxed);
            // High, to be out of the way of programs that count on the low numbers.
            // SAFETY: this only makes a new descriptor.
            COPY.store(
                unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, 200) },
                Relaxed,
            );
        }
        if destination.is_some() || settings::variable(c"TENURE_TRACE").is_some() {
            REPORTER.store(os::process_id(), Relaxed);
            // SAFETY: a preloaded library is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    }
    os::set_errno(errno);
}

extern "C" fn in_child() {
    settings::enter_child();
    REPORTER.store(os::process_id(), Relaxed);
    // A daemon that kept the copy would hold its caller's pipe open.
    let copy = COPY.swap(-1, Relaxed);
    if is_destination(copy) {
        // SAFETY: it is still the copy that we made.
        os::without_cancellation(|| unsafe { libc::close(copy) });
    }
}

fn is_destination(descriptor: c_int) -> bool {
    identity(descriptor) == Some(DESTINATION.each_ref().map(|part| part.load(Relaxed)))
}

extern "C" fn end() {
    if REPORTER.load(Relaxed) == 0
        || REPORTER.compare_exchange(os::process_id(), 0, Relaxed, Relaxed).is_err()
    {
        return;
    }
    let _ = process::finish_trace();
    let figures = process::statistics();
    let output =
        [COPY.load(Relaxed), libc::STDERR_FILENO].into_iter().find(|&it| is_destination(it));
    if let Some(output) = output
        && (settings::is_the_command() || figures.requests + figures.refusals > 0)
    {
        report(output, &figures);
    }
}

fn report(output: c_int, figures: &tenure_host::HostStatistics) {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&name).ok().and_then(|name| name.to_str().ok());
    let usage = os::usage();
    os::tell(
        output,
        format_args!(
            "{} ({}): peak live {}, peak held {}, {} requests, {} refused, {} page faults",
            name.unwrap_or("process"),
            os::process_id(),
            ByteSize(figures.peak_live_bytes),
            ByteSize(figures.peak_held_bytes),
            figures.requests,
            figures.refusals,
            usage.ru_minflt + usage.ru_majflt,
        ),
    );
}

/// Shells and Python's workers leave this way, which runs no destructors.
#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) {
    end();
    // SAFETY: any status will do.
    unsafe { next::exit(status) }
}

/// After Ctrl-C, Python and others clean up and then end by sending themselves the signal again.
#[unsafe(no_mangle)]
pub extern "C" fn kill(process: libc::pid_t, signal: c_int) -> c_int {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: the action is only read, into a local for which zeros are valid too. The last call is
    // the program's own.
    unsafe {
        if matches!(signal, libc::SIGINT | libc::SIGTERM)
            && process == REPORTER.load(Relaxed)
            && process == os::process_id()
            && libc::sigaction(signal, core::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_DFL
        {
            end();
        }
        next::kill(process, signal)
    }
}
