//! The environment variables through which `tenure run`, or a service's own settings, reach the pool.

use alloc::ffi::CString;
use alloc::format;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tenure_host::{os, process};
use tenure_text::size;

use crate::{next, rival, stack};

/// A copy of `TENURE_TRACE`, since programs change their environment.
static TRACE: AtomicPtr<core::ffi::c_char> = AtomicPtr::new(core::ptr::null_mut());
static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// The value must be used before the program can change its environment.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the name is a C string, and so is any value.
    unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
        .filter(|value| !value.is_empty())
}

/// Whether large requests go to the pool. The first call reads the settings, which other libraries'
/// constructors can need before ours has run.
#[inline(never)]
pub fn is_serving() -> bool {
    static ARE_READ: AtomicBool = AtomicBool::new(false);
    static IS_SERVING: AtomicBool = AtomicBool::new(false);
    if !ARE_READ.load(Relaxed) && next::look_up() && !ARE_READ.swap(true, Relaxed) {
        let errno = os::errno();
        IS_SERVING.store(read(), Release);
        os::set_errno(errno);
    }
    IS_SERVING.load(Acquire)
}

/// Whether this is the process that `tenure run` started, and not one of its children.
pub fn is_the_command() -> bool {
    IS_COMMAND.load(Relaxed)
}

pub fn enter_child() {
    IS_COMMAND.store(false, Relaxed);
}

/// Returns whether the pool is to serve this process.
fn read() -> bool {
    let text = |name| variable(name).and_then(|value| value.to_str().ok());
    let command = text(c"TENURE_COMMAND_PID").and_then(|pid| pid.parse().ok());
    IS_COMMAND.store(command == Some(os::process_id()), Relaxed);
    if let Some(file) = rival::find() {
        if is_the_command() {
            let note = "has an allocator of its own, so the program runs without the pool";
            os::tell(libc::STDERR_FILENO, format_args!("{} {note}", file.to_string_lossy()));
        }
        return false;
    }
    if let Some(limit) = variable(c"TENURE_LIMIT") {
        let bytes = limit.to_str().ok().and_then(size::parse);
        if bytes.is_none_or(|bytes| process::set_limit(Some(bytes)).is_err()) {
            let advice = size::ADVICE;
            os::tell(
                libc::STDERR_FILENO,
                format_args!("TENURE_LIMIT={limit:?} is ignored: {advice}"),
            );
        }
    }
    if let Some(path) = variable(c"TENURE_TRACE").and_then(absolute) {
        TRACE.store(path.into_raw(), Release);
        process::trace_each_process(name_trace, stack::prepare());
    }
    true
}

/// The program may change its folder before the trace is written.
fn absolute(path: &CStr) -> Option<CString> {
    if path.to_bytes().starts_with(b"/") {
        return Some(path.into());
    }
    let mut folder = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the pointer and length are those of `folder`.
    unsafe { libc::getcwd(folder.as_mut_ptr().cast(), folder.len()) };
    let folder = CStr::from_bytes_until_nul(&folder).ok()?;
    CString::new([folder.to_bytes(), b"/", path.to_bytes()].concat()).ok()
}

/// `run.csv` for the command itself, and `run.PID.csv` for any other process. A process that traces
/// again after `exec`, or whose number was used before, gets `run.PID-2.csv`.
fn name_trace() -> Option<CString> {
    // SAFETY: it was set before this function was handed out, and is never freed.
    let path = unsafe { CStr::from_ptr(TRACE.load(Acquire)) };
    if is_the_command() && size_of_file(path) == Some(process::TRACE_HEADER.len() as i64) {
        return Some(path.into());
    }
    let bytes = path.to_bytes();
    let name = bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let dot = bytes.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > name);
    let (stem, extension) = bytes.split_at(dot.unwrap_or(bytes.len()));
    let pid = os::process_id();
    (1..)
        .map(|count| if count == 1 { format!(".{pid}") } else { format!(".{pid}-{count}") })
        .map(|number| [stem, number.as_bytes(), extension].concat())
        .map_while(|name| CString::new(name).ok())
        .find(|name| size_of_file(name).is_none())
}

fn size_of_file(path: &CStr) -> Option<i64> {
    let mut file = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the path is a C string, and the local is filled in on success.
    unsafe {
        (libc::stat(path.as_ptr(), file.as_mut_ptr()) == 0).then(|| file.assume_init().st_size)
    }
}
