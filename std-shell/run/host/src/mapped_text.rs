//! A text file that holds whole rows at every moment, even if the process is killed.
//!
//! The rows go into a mapped window of the file that was filled with line breaks. So no descriptor
//! stays open for the program to trip over. Only the kernel writes to the window: where the file has
//! been cut short it returns an error, while a store of our own would raise `SIGBUS`.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int, c_void};
use core::ptr;

use crate::os;

/// A multiple of every page size, and more than any row.
pub(crate) const WINDOW: usize = 64 * 1024;
/// The error for a file that someone else has replaced, emptied or cut short.
const CHANGED: c_int = libc::ESTALE;

#[derive(Debug)]
pub(crate) struct MappedText {
    path: CString,
    /// The device and inode. Another run may put a file of its own at the path.
    identity: Option<(libc::dev_t, libc::ino_t)>,
    draft: Result<Draft, c_int>,
    window: Option<Mapping>,
    /// The bytes of whole rows.
    len: usize,
    /// With the line breaks that follow them.
    file_len: usize,
    /// A request must not fail for the trace's sake, so the trace just ends.
    error: Option<c_int>,
}

impl MappedText {
    pub(crate) fn new(path: CString) -> Self {
        let draft = Draft::new();
        Self { path, identity: None, draft, window: None, len: 0, file_len: 0, error: None }
    }

    /// A child of a bare `clone` runs no handlers, and must still leave its parent's file alone.
    pub(crate) fn takes_rows(&self) -> bool {
        self.error.is_none() && !self.is_inherited()
    }

    fn is_inherited(&self) -> bool {
        self.draft.as_ref().is_ok_and(|draft| draft.owner() != os::process_id())
    }

    /// As [`Self::append`], but tells the user of an error.
    pub(crate) fn add(&mut self, parts: &[&str]) {
        if let Err(code) = self.append(parts) {
            self.error = Some(code);
            let reason = match code {
                CHANGED => c"the file was changed from outside",
                // SAFETY: the text for any code is a C string that stays for the rest of this call.
                _ => unsafe { CStr::from_ptr(libc::strerror(code)) },
            };
            let (path, reason) = (self.path.to_str().unwrap_or("its file"), reason.to_str());
            let message = format_args!("the trace in {path} ends here: {}", reason.unwrap_or(""));
            os::tell(libc::STDERR_FILENO, message);
        }
    }

    /// Writes one row, which is a comment until its last byte is there.
    pub(crate) fn append(&mut self, parts: &[&str]) -> Result<(), c_int> {
        let row_len: usize = parts.iter().map(|part| part.len()).sum();
        let room = self.file_len - self.len;
        // The next window comes first, so that a failure leaves no half of a row.
        let next = if row_len > room { Some(self.next_window()?) } else { None };
        let piece = |window: &Option<Mapping>, offset: usize, len| libc::iovec {
            iov_base: window.as_ref().map_or(ptr::null_mut(), |it| it.0.wrapping_byte_add(offset)),
            iov_len: len,
        };
        let (start, head_len) = (self.len % WINDOW, row_len.min(room));
        let pieces = [
            piece(&self.window, start, head_len),
            piece(&next, 0, row_len - head_len),
            piece(if room > 0 { &self.window } else { &next }, start, 1),
        ];
        let draft = self.draft.as_mut().map_err(|code| *code)?;
        draft.set_row(parts);
        // SAFETY: each piece is empty or lies in a window, and no reference points into those.
        match unsafe { draft.copy_to(&pieces) } {
            Ok(()) => {}
            Err(libc::EFAULT) => return Err(CHANGED),
            Err(_) => self.write_through_file()?,
        }
        if next.is_some() {
            self.window = next;
        }
        self.len += row_len;
        Ok(())
    }

    /// The slow way, where a sandbox or an emulator refuses the quick one.
    #[cold]
    fn write_through_file(&mut self) -> Result<(), c_int> {
        self.with_file(0, |text, file| {
            let bytes = text.draft.as_ref().map_err(|code| *code)?.bytes();
            let (comment, first) = bytes.split_at(bytes.len() - 1);
            [comment, first].into_iter().try_for_each(|bytes| write_at(file, bytes, text.len))
        })
    }

    pub(crate) fn finish(mut self) -> Result<(), c_int> {
        let cut = |text: &Self, file| {
            // SAFETY: the descriptor is open.
            let status = unsafe { libc::ftruncate(file, text.len as libc::off_t) };
            if status == 0 { Ok(()) } else { Err(os::errno()) }
        };
        let cut = if self.is_inherited() { Ok(()) } else { self.with_file(0, cut) };
        // This can run in a signal handler, which must not free.
        core::mem::forget(self.path);
        self.error.map_or(cut, Err)
    }

    /// Writing first makes a full disk an error here. Appending leaves no hole in a file that is
    /// emptied meanwhile.
    fn next_window(&mut self) -> Result<Mapping, c_int> {
        static BREAKS: [u8; 4096] = [b'\n'; 4096];
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        let offset = self.file_len;
        // Writing past the limit would kill the program.
        if (offset + WINDOW) as u64 > limit.rlim_cur {
            return Err(libc::EFBIG);
        }
        let window = self.with_file(libc::O_APPEND, |_, file| {
            (offset..offset + WINDOW)
                .step_by(BREAKS.len())
                .try_for_each(|offset| write_at(file, &BREAKS, offset))?;
            Mapping::new(libc::MAP_SHARED, file, offset)
        })?;
        self.file_len += WINDOW;
        Ok(window)
    }

    /// Opens the file, or the first time makes it.
    fn with_file<R>(
        &mut self,
        mut flags: c_int,
        work: impl FnOnce(&Self, c_int) -> Result<R, c_int>,
    ) -> Result<R, c_int> {
        // SAFETY: the path is a C string, zeros are a valid `stat`, and the descriptor is ours.
        os::without_cancellation(|| unsafe {
            let (path, mut status) = (self.path.as_ptr(), core::mem::zeroed::<libc::stat>());
            if self.identity.is_none() {
                flags |= libc::O_CREAT | libc::O_TRUNC;
            }
            let file = libc::open(path, flags | libc::O_RDWR | libc::O_CLOEXEC, 0o666);
            if file < 0 {
                return Err(os::errno());
            }
            libc::fstat(file, &mut status);
            let found = (status.st_dev, status.st_ino);
            let is_as_left = *self.identity.get_or_insert(found) == found
                && status.st_size as usize >= self.file_len;
            let result = if is_as_left { work(self, file) } else { Err(CHANGED) };
            libc::close(file);
            result
        })
    }
}

fn write_at(file: c_int, mut bytes: &[u8], mut offset: usize) -> Result<(), c_int> {
    while !bytes.is_empty() {
        // SAFETY: the pointer and length are those of `bytes`.
        match unsafe { libc::pwrite(file, bytes.as_ptr().cast(), bytes.len(), offset as _) } {
            written @ 1.. => {
                (bytes, offset) = (&bytes[written as usize..], offset + written as usize);
            }
            _ => return Err(os::errno()),
        }
    }
    Ok(())
}

/// The row that is being written, in memory that a child gets as zeros. That tells a child from its
/// parent even where both have the same number, each in its own namespace.
#[derive(Debug)]
struct Draft(Mapping);

#[repr(C)]
struct Contents {
    owner: libc::pid_t,
    len: u32,
    bytes: [u8; WINDOW - 8],
}

impl Draft {
    fn new() -> Result<Self, c_int> {
        let mut draft = Self(Mapping::new(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)?);
        // SAFETY: the mapping is ours. Before Linux 4.14 this fails, and the number has to do.
        unsafe { libc::syscall(libc::SYS_madvise, draft.0.0, WINDOW, libc::MADV_WIPEONFORK) };
        draft.contents_mut().owner = os::process_id();
        Ok(draft)
    }

    fn contents(&self) -> &Contents {
        // SAFETY: the mapping is ours alone and has that size, and any bytes are valid.
        unsafe { &*self.0.0.cast() }
    }

    fn contents_mut(&mut self) -> &mut Contents {
        // SAFETY: as above.
        unsafe { &mut *self.0.0.cast() }
    }

    fn owner(&self) -> libc::pid_t {
        self.contents().owner
    }

    /// The row as a comment, and then the first byte that it really has.
    fn bytes(&self) -> &[u8] {
        &self.contents().bytes[..self.contents().len as usize]
    }

    fn set_row(&mut self, parts: &[&str]) {
        let Contents { len, bytes, .. } = self.contents_mut();
        let end = parts.iter().fold(0, |start, part| {
            bytes[start..][..part.len()].copy_from_slice(part.as_bytes());
            start + part.len()
        });
        bytes[end] = core::mem::replace(&mut bytes[0], b'#');
        *len = end as u32 + 1;
    }

    /// Has the kernel fill the pieces in their order. `EFAULT` means that one has no memory.
    ///
    /// # Safety
    /// Nothing may rely on the bytes of the pieces.
    unsafe fn copy_to(&self, pieces: &[libc::iovec; 3]) -> Result<(), c_int> {
        let bytes = self.bytes();
        let from = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        // SAFETY: the draft is only read, and the rest is passed on to the caller.
        let copy =
            |thread| unsafe { libc::process_vm_readv(thread, pieces.as_ptr(), 3, &from, 1, 0) };
        let mut copied = copy(self.owner());
        // The process's number is that of its first thread, which may have ended.
        if copied < 0 && os::errno() == libc::ESRCH {
            // SAFETY: it has no preconditions.
            copied = copy(unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t);
        }
        match usize::try_from(copied) {
            Ok(copied) if copied == bytes.len() => Ok(()),
            Ok(_) => Err(libc::EFAULT),
            Err(_) => Err(os::errno()),
        }
    }
}

/// [`WINDOW`] bytes that can be read and written.
#[derive(Debug)]
struct Mapping(*mut c_void);

// SAFETY: it owns its mapping, which belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(flags: c_int, file: c_int, offset: usize) -> Result<Self, c_int> {
        let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, offset as libc::off_t);
        // SAFETY: a new mapping where the kernel likes disturbs nothing.
        match unsafe { libc::mmap(ptr::null_mut(), WINDOW, access, flags, file, offset) } {
            libc::MAP_FAILED => Err(os::errno()),
            start => Ok(Self(start)),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: we mapped it, and keep no other pointer into it.
        unsafe { libc::munmap(self.0, WINDOW) };
    }
}
