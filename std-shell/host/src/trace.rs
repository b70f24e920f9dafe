//! Writes the pool's requests as an `op,id,bytes` trace.
//!
//! The rows go into a mapped window of the file that was filled with line breaks. So the file is a
//! valid trace at every moment, even if the process is killed, and no descriptor stays open for
//! the program to trip over.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use core::fmt::{Arguments, Write};
use core::ptr::{self, NonNull};

use crate::os;

/// The first row.
pub const HEADER: &str = "op,id,bytes\n";
/// A multiple of every page size.
const WINDOW: usize = 64 * 1024;
/// The readers accept 50 million rows, and the last window adds empty ones.
const MOST_ROWS: u64 = 50_000_000 - WINDOW as u64;

/// Names the file for the calling process.
pub type Namer = fn() -> Option<CString>;

#[derive(Debug)]
pub(crate) struct Tracing {
    /// For a trace of every process: each opens its own file when it first has a row.
    namer: Option<Namer>,
    is_due: bool,
    file: Option<TraceFile>,
}

impl Tracing {
    pub(crate) const OFF: Self = Self { namer: None, is_due: false, file: None };

    pub(crate) fn for_each_process(namer: Namer) -> Self {
        Self { namer: Some(namer), is_due: true, file: None }
    }

    /// Begins a trace of this process alone. `EBUSY` means that there is one already.
    pub(crate) fn start(&mut self, path: &CStr) -> Result<(), c_int> {
        if self.file.is_some() || self.namer.is_some() {
            return Err(libc::EBUSY);
        }
        let mut file = TraceFile::new(path.into());
        file.append(HEADER.as_bytes())?;
        (self.file, self.is_due) = (Some(file), true);
        Ok(())
    }

    /// Says whether a trace has just begun.
    #[inline]
    pub(crate) fn open_if_due(&mut self) -> bool {
        if !core::mem::take(&mut self.is_due) {
            return false;
        }
        if let Some(path) = self.namer.and_then(os::without_cancellation) {
            self.file = Some(TraceFile::new(path));
            self.add(format_args!("{}", HEADER.trim_end()));
        }
        true
    }

    #[inline]
    pub(crate) fn add(&mut self, row: Arguments) {
        if let Some(file) = &mut self.file {
            file.add(row);
        }
    }

    /// Ends the trace. An error means that it lacks its last rows.
    pub(crate) fn finish(&mut self) -> Result<(), c_int> {
        core::mem::replace(self, Self::OFF).file.map_or(Ok(()), TraceFile::finish)
    }

    /// The file is the parent's.
    pub(crate) fn enter_child(&mut self) {
        *self = self.namer.map_or(Self::OFF, Self::for_each_process);
    }
}

#[derive(Debug)]
struct TraceFile {
    path: CString,
    /// A child of a bare `clone` runs no handlers, and must still leave the file alone.
    process: libc::pid_t,
    window: Option<Window>,
    /// The bytes of whole rows.
    len: usize,
    rows: u64,
    /// A request must not fail for the trace's sake, so the trace just ends.
    error: Option<c_int>,
}

impl TraceFile {
    fn new(path: CString) -> Self {
        Self { path, process: os::process_id(), window: None, len: 0, rows: 0, error: None }
    }

    fn add(&mut self, row: Arguments) {
        if self.error.is_some() || self.rows == MOST_ROWS || self.process != os::process_id() {
            return;
        }
        let mut text = heapless::String::<64>::new();
        let _ = writeln!(text, "{row}");
        self.rows += 1;
        if let Err(code) = self.append(text.as_bytes()) {
            self.error = Some(code);
            // SAFETY: the text for any code is a C string that stays for the rest of this call.
            let reason = unsafe { CStr::from_ptr(libc::strerror(code)) }.to_str().unwrap_or("");
            let path = self.path.to_str().unwrap_or("its file");
            os::tell(libc::STDERR_FILENO, format_args!("the trace in {path} ends here: {reason}"));
        }
    }

    fn append(&mut self, row: &[u8]) -> Result<(), c_int> {
        let offset = self.len % WINDOW;
        let room = if self.window.is_some() && offset > 0 { WINDOW - offset } else { 0 };
        let (head, tail) = row.split_at(row.len().min(room));
        // The next window comes first, so that a failure leaves no half of a row.
        let next = match tail {
            [] => None,
            _ => Some(os::without_cancellation(|| Window::open(&self.path, self.len + room))?),
        };
        if let Some(window) = &mut self.window {
            window.write(offset, head);
        }
        if let Some(next) = next {
            self.window.insert(next).write(0, tail);
        }
        self.len += row.len();
        Ok(())
    }

    fn finish(mut self) -> Result<(), c_int> {
        self.window = None;
        // SAFETY: the path is a C string.
        let status = unsafe { libc::truncate(self.path.as_ptr(), self.len as libc::off_t) };
        // This can run in a signal handler, which must not free.
        core::mem::forget(self.path);
        match self.error {
            Some(code) => Err(code),
            None if status != 0 => Err(os::errno()),
            None => Ok(()),
        }
    }
}

#[derive(Debug)]
struct Window(NonNull<u8>);

// SAFETY: it owns its mapping, which belongs to no thread.
unsafe impl Send for Window {}

impl Window {
    fn open(path: &CStr, offset: usize) -> Result<Self, c_int> {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        // Writing past the limit would kill the program.
        if (offset + WINDOW) as u64 > limit.rlim_cur {
            return Err(libc::EFBIG);
        }
        let first = if offset == 0 { libc::O_CREAT | libc::O_TRUNC } else { 0 };
        // SAFETY: the path is a C string.
        let file =
            unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC | first, 0o666) };
        if file < 0 {
            return Err(os::errno());
        }
        let window = Self::fill_and_map(file, offset);
        // SAFETY: it is ours.
        unsafe { libc::close(file) };
        window
    }

    /// Writing first makes a full disk an error here, and not a signal later.
    fn fill_and_map(file: c_int, offset: usize) -> Result<Self, c_int> {
        static BREAKS: [u8; 4096] = [b'\n'; 4096];
        let mut done = 0;
        while done < WINDOW {
            let (len, at) = (BREAKS.len().min(WINDOW - done), (offset + done) as libc::off_t);
            // SAFETY: `BREAKS` has that many bytes.
            match unsafe { libc::pwrite(file, BREAKS.as_ptr().cast(), len, at) } {
                written @ 1.. => done += written as usize,
                _ => return Err(os::errno()),
            }
        }
        let (access, at) = (libc::PROT_READ | libc::PROT_WRITE, offset as libc::off_t);
        // SAFETY: a new mapping where the kernel likes disturbs nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), WINDOW, access, libc::MAP_SHARED, file, at) };
        match NonNull::new(start.cast()) {
            Some(window) if start != libc::MAP_FAILED => Ok(Self(window)),
            _ => Err(os::errno()),
        }
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= WINDOW);
        // SAFETY: that is inside the mapping.
        unsafe {
            self.0.add(offset).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: we mapped it, and keep no other pointer into it.
        unsafe { libc::munmap(self.0.as_ptr().cast(), WINDOW) };
    }
}
