//! A text file that holds whole rows at every moment, even if the process is killed.
//!
//! The rows go into a mapped window of the file that was filled with line breaks. So no descriptor
//! stays open for the program to trip over.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use core::ptr::{self, NonNull};

use crate::os;

/// A multiple of every page size, and more than any row.
pub(crate) const WINDOW: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) struct MappedText {
    path: CString,
    /// The device and inode. Another run may put a file of its own at the path.
    identity: Option<(libc::dev_t, libc::ino_t)>,
    window: Option<Window>,
    /// The bytes of whole rows.
    len: usize,
    /// A request must not fail for the trace's sake, so the trace just ends.
    error: Option<c_int>,
}

impl MappedText {
    pub(crate) fn new(path: CString) -> Self {
        Self { path, identity: None, window: None, len: 0, error: None }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// As [`Self::append`], but tells the user of an error.
    pub(crate) fn add(&mut self, parts: &[&str]) {
        if let Err(code) = self.append(parts) {
            self.error = Some(code);
            // SAFETY: the text for any code is a C string that stays for the rest of this call.
            let reason = unsafe { CStr::from_ptr(libc::strerror(code)) }.to_str().unwrap_or("");
            let path = self.path.to_str().unwrap_or("its file");
            os::tell(libc::STDERR_FILENO, format_args!("the trace in {path} ends here: {reason}"));
        }
    }

    /// Writes one row, which is a comment until its last byte is there.
    pub(crate) fn append(&mut self, parts: &[&str]) -> Result<(), c_int> {
        let end = self.len + parts.iter().map(|part| part.len()).sum::<usize>();
        let boundary = self.len.next_multiple_of(WINDOW);
        // The next window comes first, so that a failure leaves no half of a row.
        let mut next = None;
        if end > boundary {
            next = Some(self.window_at(boundary)?);
        }
        let write = |offset, byte| {
            if let Some(window) = if offset < boundary { &self.window } else { &next } {
                window.write(offset, byte);
            }
        };
        let mut bytes = (self.len..).zip(parts.iter().flat_map(|part| part.bytes()));
        if let Some((start, first)) = bytes.next() {
            write(start, b'#');
            bytes.for_each(|(offset, byte)| write(offset, byte));
            write(start, first);
        }
        if next.is_some() {
            self.window = next;
        }
        self.len = end;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<(), c_int> {
        let len = self.len as libc::off_t;
        let cut = self.with_file(|file| {
            // SAFETY: the descriptor is open, and nothing is written to the window after this.
            if unsafe { libc::ftruncate(file, len) } == 0 { Ok(()) } else { Err(os::errno()) }
        });
        // This can run in a signal handler, which must not free.
        core::mem::forget(self.path);
        self.error.map_or(cut, Err)
    }

    fn window_at(&mut self, offset: usize) -> Result<Window, c_int> {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        // Writing past the limit would kill the program.
        if (offset + WINDOW) as u64 > limit.rlim_cur {
            return Err(libc::EFBIG);
        }
        self.with_file(|file| Window::fill_and_map(file, offset))
    }

    /// Opens the file, or the first time makes it. `ESTALE` means that it has been replaced.
    fn with_file<R>(&mut self, work: impl FnOnce(c_int) -> Result<R, c_int>) -> Result<R, c_int> {
        // SAFETY: the path is a C string, zeros are a valid `stat`, and the descriptor is ours.
        os::without_cancellation(|| unsafe {
            let (path, mut status) = (self.path.as_ptr(), core::mem::zeroed::<libc::stat>());
            let mut flags = libc::O_RDWR | libc::O_CLOEXEC;
            if self.identity.is_none() {
                flags |= libc::O_CREAT | libc::O_TRUNC;
            }
            let file = libc::open(path, flags, 0o666);
            if file < 0 {
                return Err(os::errno());
            }
            libc::fstat(file, &mut status);
            let found = (status.st_dev, status.st_ino);
            let result = if *self.identity.get_or_insert(found) == found {
                work(file)
            } else {
                Err(libc::ESTALE)
            };
            libc::close(file);
            result
        })
    }
}

#[derive(Debug)]
struct Window(NonNull<u8>);

// SAFETY: it owns its mapping, which belongs to no thread.
unsafe impl Send for Window {}

impl Window {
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

    /// Volatile, so that the bytes reach the file in the order of the calls.
    fn write(&self, offset: usize, byte: u8) {
        // SAFETY: the remainder is inside the mapping.
        unsafe { self.0.add(offset % WINDOW).write_volatile(byte) };
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: we mapped it, and keep no other pointer into it.
        unsafe { libc::munmap(self.0.as_ptr().cast(), WINDOW) };
    }
}
