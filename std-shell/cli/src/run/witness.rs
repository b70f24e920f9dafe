//! A process that only tells which signals it gets.
//!
//! A signal does not say whom else it was sent to. But nobody means to signal a witness, so what
//! reaches one was sent to many, and has reached the program by itself.

use std::ffi::{OsString, c_char};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{env, ptr};

use libc::pid_t;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::signals::{Signal, SignalBytes, SignalSet, state_of, wait_for};

/// A request is this, or the number of a stopped process to watch until the next request.
const CATCH_UP: pid_t = 0;
/// Follows the signals that had come before a request.
const CAUGHT_UP: SignalBytes = [0; _];
const GLANCE: Duration = Duration::from_millis(100);

pub struct Witness {
    pub process: pid_t,
    line: UnixStream,
}

impl Witness {
    /// This process must have one thread, and block every signal.
    pub fn start(command: &[OsString], bell: BorrowedFd) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(GLANCE))?;
        // SAFETY: with one thread, the child can do all that its parent can.
        match unsafe { libc::fork() } {
            0 => {
                drop(line);
                end_with_parent();
                take_name(command);
                let _ = testify(&far_end, bell);
                // SAFETY: it has no preconditions, and leaves the parent's drafts alone.
                unsafe { libc::_exit(0) }
            }
            process @ 1.. => Ok(Self { process, line }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// After this it gets only what is sent to processes one by one.
    pub fn leave_group(&self) {
        // SAFETY: the number is that of a child that has not been waited for.
        unsafe { libc::setpgid(self.process, self.process) };
    }

    /// Readable when there is something to tell.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.line.as_fd()
    }

    /// Every signal that it has got since the last call. An error means that it is gone.
    pub fn catch_up(&self) -> io::Result<Vec<Signal>> {
        self.ask(CATCH_UP)?;
        let mut signals = Vec::new();
        loop {
            let mut bytes = CAUGHT_UP;
            match (&self.line).read_exact(&mut bytes) {
                Ok(()) if bytes == CAUGHT_UP => return Ok(signals),
                Ok(()) => signals.push(Signal::from_bytes(bytes)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wake(),
                Err(error) => return Err(error),
            }
        }
    }

    /// Has it continue this process once `program` is no longer stopped.
    pub fn watch(&self, program: pid_t) {
        let _ = self.ask(program);
    }

    fn ask(&self, request: pid_t) -> io::Result<()> {
        (&self.line).write_all(&request.to_ne_bytes())
    }

    /// The whole group may have been stopped, and only the command continued.
    fn wake(&self) {
        // SAFETY: zeros are a valid `siginfo_t`, and the child has not been waited for.
        unsafe {
            let mut change = std::mem::zeroed::<libc::siginfo_t>();
            let flags = libc::WSTOPPED | libc::WNOHANG;
            libc::waitid(libc::P_PID, self.process.cast_unsigned(), &mut change, flags);
            if change.si_pid() != 0 {
                libc::kill(self.process, libc::SIGCONT);
            }
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe {
            libc::kill(self.process, libc::SIGKILL);
            libc::waitpid(self.process, ptr::null_mut(), 0);
        }
    }
}

pub fn end_with_parent() {
    // SAFETY: this only changes a setting of the process.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// `pkill` must pick the witness by the program's words, and never by the command's own.
fn take_name(command: &[OsString]) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // This hides which file it runs, from all but root.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let room: usize = env::args_os().map(|word| word.len() + 1).sum();
    let mut title = b"witness".to_vec();
    for word in command {
        title.push(b' ');
        title.extend(word.as_encoded_bytes());
    }
    title.resize(room - 1, 0);
    // SAFETY: the kernel lays the arguments end to end from the first on, and nothing in this
    // process reads them again. The name is a C string.
    unsafe {
        program_invocation_name.copy_from_nonoverlapping(title.as_ptr().cast(), title.len());
        libc::prctl(libc::PR_SET_NAME, c"witness".as_ptr());
    }
}

fn testify(mut line: &UnixStream, bell: BorrowedFd) -> io::Result<()> {
    let mut watched = None;
    loop {
        let mut is_awaited = false;
        if wait_for(&[line.as_fd(), bell], watched.and(Some(GLANCE))) {
            let mut request = [0; _];
            line.read_exact(&mut request)?;
            watched = Some(pid_t::from_ne_bytes(request)).filter(|&it| it != CATCH_UP);
            is_awaited = watched.is_none();
        } else if watched.and_then(state_of).is_some_and(|state| !b"Tt".contains(&state)) {
            // SAFETY: neither call has preconditions.
            unsafe { libc::kill(libc::getppid(), libc::SIGCONT) };
        }
        for signal in SignalSet::all().take() {
            line.write_all(signal.as_bytes())?;
        }
        if is_awaited {
            line.write_all(&CAUGHT_UP)?;
        }
    }
}
