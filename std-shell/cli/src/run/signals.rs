//! Signals as values. A process that blocks them all takes each from the kernel when it is ready to.

use std::ffi::c_int;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{fs, io};

use libc::pid_t;

/// One signal, with what the kernel knows of its sender.
#[derive(Clone, Copy)]
pub struct Signal(libc::siginfo_t);

pub type SignalBytes = [u8; size_of::<libc::siginfo_t>()];

impl Signal {
    pub fn from_bytes(bytes: SignalBytes) -> Self {
        // SAFETY: it is made of integers, for which any bytes are valid.
        Self(unsafe { std::mem::transmute::<SignalBytes, libc::siginfo_t>(bytes) })
    }

    pub fn as_bytes(&self) -> &SignalBytes {
        // SAFETY: the kernel or `from_bytes` wrote every byte.
        unsafe { &*(&raw const self.0).cast() }
    }

    pub fn number(&self) -> c_int {
        self.0.si_signo
    }

    /// `None` for the kernel, which also speaks for the terminal.
    pub fn sender(&self) -> Option<pid_t> {
        let is_sent = matches!(self.0.si_code, libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL);
        // SAFETY: those codes come with the field.
        is_sent.then(|| unsafe { self.0.si_pid() })
    }

    /// Whether several that are pending at once count as one.
    pub fn merges(&self) -> bool {
        self.number() < libc::SIGRTMIN()
    }

    /// The senders may differ, since a script starts one `kill` for each process.
    pub fn is_like(&self, other: &Self) -> bool {
        let key = |Self(it): &Self| {
            // SAFETY: that code comes with the field.
            let value = (it.si_code == libc::SI_QUEUE).then(|| unsafe { it.si_value().sival_ptr });
            (it.si_signo, it.si_code, value)
        };
        key(self) == key(other)
    }

    /// `false` means that the queue is full for now. Only `sigqueue`'s kind can keep its sender.
    pub fn send_to(&self, process: pid_t) -> bool {
        // SAFETY: the pointer comes from a reference, and the kernel checks the rest.
        let status = unsafe {
            if self.0.si_code == libc::SI_QUEUE {
                libc::syscall(libc::SYS_rt_sigqueueinfo, process, self.number(), &raw const self.0)
            } else {
                libc::kill(process, self.number()).into()
            }
        };
        status == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
    }
}

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    fn filled_by(fill: impl FnOnce(*mut libc::sigset_t) -> c_int) -> Self {
        // SAFETY: zeros are the empty set.
        let mut set = unsafe { zeroed() };
        fill(&raw mut set);
        Self(set)
    }

    pub fn all() -> Self {
        // SAFETY: the pointer is to a set.
        Self::filled_by(|set| unsafe { libc::sigfillset(set) })
    }

    pub fn pending() -> Self {
        // SAFETY: the pointer is to a set.
        Self::filled_by(|set| unsafe { libc::sigpending(set) })
    }

    pub fn contains(&self, number: c_int) -> bool {
        // SAFETY: the pointer comes from a reference.
        unsafe { libc::sigismember(&self.0, number) == 1 }
    }

    /// Makes these the blocked signals, and returns those that were.
    pub fn block_only(&self) -> Self {
        // SAFETY: both pointers are to sets.
        Self::filled_by(|before| unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.0, before) })
    }

    /// Takes the signals of this set that are pending.
    pub fn take(self) -> impl Iterator<Item = Signal> {
        std::iter::from_fn(move || {
            let (mut signal, now) = (MaybeUninit::zeroed(), libc::timespec::default());
            // SAFETY: the pointers are to locals, and zeros are valid for the signal.
            unsafe {
                let number = libc::sigtimedwait(&self.0, signal.as_mut_ptr(), &now);
                (number > 0).then(|| Signal(signal.assume_init()))
            }
        })
    }

    /// A descriptor that is readable while one of these is pending for the process that asks.
    pub fn bell(&self) -> io::Result<OwnedFd> {
        // SAFETY: the pointer comes from a reference.
        match unsafe { libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC) } {
            // SAFETY: the descriptor is new.
            descriptor @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Sleeps until one of the descriptors is readable, and says whether the first is.
pub fn wait_for(descriptors: &[BorrowedFd], at_most: Option<Duration>) -> bool {
    let entry =
        |it: &BorrowedFd| libc::pollfd { fd: it.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut entries: Vec<_> = descriptors.iter().map(entry).collect();
    let milliseconds = at_most.map_or(-1, |time| time.as_millis() as c_int);
    // SAFETY: the pointer and length are those of `entries`.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) };
    entries[0].revents != 0
}

/// Stops or ends this process as the signal does by default, real-time ones included.
pub fn take_default_action(number: c_int) {
    // SAFETY: the pointers are to sets, and the action that is put back is the default or "ignore"
    // wherever this returns.
    unsafe {
        let action = libc::signal(number, libc::SIG_DFL);
        let mut others = SignalSet::all();
        libc::sigdelset(&mut others.0, number);
        let blocked = SignalSet::all().block_only();
        libc::raise(number);
        others.block_only();
        blocked.block_only();
        libc::signal(number, action);
    }
}

/// The letter that `ps` shows for a process, if `/proc` tells.
pub fn state_of(process: pid_t) -> Option<u8> {
    let line = fs::read(format!("/proc/{process}/stat")).ok()?;
    line.rsplit(|&byte| byte == b')').next()?.get(1).copied()
}
