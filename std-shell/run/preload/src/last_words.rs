//! Lets the process report before a signal's default action ends it.
//!
//! A handler stands in for the default action, and the functions that set and read actions hide it.
//! So the report is made only when the signal is delivered, and not if the program waits for it.

use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{SIG_DFL, sighandler_t};
use tenure_host::os;

use crate::{lifetime, next};

/// Those by which a process is asked to stop.
const SIGNALS: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];
/// The flags of an action that the program has never set. Two mean nothing for these signals.
const UNTOUCHED: c_int = libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT | libc::SA_ONSTACK;

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// For each signal, the handler that [`run_once`] stands in for.
static ONE_SHOTS: [AtomicUsize; SIGNALS.len()] = [const { AtomicUsize::new(0) }; _];

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub(crate) fn arrange() {
    IS_WANTED.store(true, Relaxed);
    renew();
}

/// A forked child may be the first process of a namespace, or the child of one.
pub(crate) fn renew() {
    if IS_WANTED.load(Relaxed) {
        SIGNALS.into_iter().for_each(renew_one);
    }
}

fn renew_one(number: c_int) {
    // SAFETY: the pointers are to a local, for which zeros are valid.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        next::sigaction(number, ptr::null(), &mut action);
        let (old, new) = (action.sa_sigaction, default_handler());
        if old != new && Disguise::of(number).shown(old) == SIG_DFL {
            action.sa_sigaction = new;
            if action.sa_flags == 0 {
                action.sa_flags = UNTOUCHED;
            }
            next::sigaction(number, &action, ptr::null_mut());
        }
    }
}

/// The kernel drops a signal for the first process of a namespace only if that has no handler.
fn default_handler() -> sighandler_t {
    if os::process_id() == 1 { SIG_DFL } else { report_and_die as *const () as sighandler_t }
}

extern "C" fn report_and_die(number: c_int) {
    let errno = os::errno();
    with_signals_blocked(|| {
        if default_handler() != SIG_DFL {
            lifetime::end_by_signal();
        }
        // SAFETY: the pointers are to locals, and zeros are the default action and the empty set.
        unsafe {
            let mut only_this = zeroed();
            libc::sigaddset(&mut only_this, number);
            next::sigaction(number, &zeroed(), ptr::null_mut());
            libc::raise(number);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_this, ptr::null_mut());
        }
    });
    os::set_errno(errno);
}

/// With `SA_RESETHAND` the kernel has just put the true default back, and such a handler often
/// ends by raising its signal again.
unsafe extern "C" fn run_once(number: c_int, about: *mut libc::siginfo_t, context: *mut c_void) {
    let handler = Disguise::of(number).one_shot;
    renew_one(number);
    // SAFETY: the program gave it as a handler, and the kernel too passes all three to any handler.
    unsafe { transmute::<sighandler_t, Handler>(handler)(number, about, context) }
}

pub(crate) fn with_signals_blocked(work: impl FnOnce()) {
    // SAFETY: the pointers are to locals, and zeros are the empty set.
    unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}

/// Translates between a signal's handler as the program sees it and as the kernel has it.
struct Disguise {
    slot: Option<&'static AtomicUsize>,
    /// What the slot held before this call.
    one_shot: sighandler_t,
}

impl Disguise {
    fn of(number: c_int) -> Self {
        let index = SIGNALS.iter().position(|&it| it == number).filter(|_| IS_WANTED.load(Relaxed));
        let slot = index.map(|index| &ONE_SHOTS[index]);
        Self { slot, one_shot: slot.map_or(SIG_DFL, |slot| slot.load(Relaxed)) }
    }

    fn installed(&self, handler: sighandler_t, is_one_shot: bool) -> sighandler_t {
        // `SIG_IGN`, `SIG_HOLD` and `SIG_ERR` are no functions.
        let is_function = (3..libc::SIG_ERR).contains(&handler);
        match (self.slot, self.shown(handler)) {
            (Some(_), SIG_DFL) => default_handler(),
            (Some(slot), handler) if is_one_shot && is_function => {
                slot.store(handler, Relaxed);
                run_once as *const () as sighandler_t
            }
            _ => handler,
        }
    }

    fn shown(&self, handler: sighandler_t) -> sighandler_t {
        if handler == report_and_die as *const () as sighandler_t {
            SIG_DFL
        } else if handler == run_once as *const () as sighandler_t {
            self.one_shot
        } else {
            handler
        }
    }
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let disguise = Disguise::of(number);
    // SAFETY: the caller's promises are the same, and zeros are the default action.
    unsafe {
        if disguise.slot.is_none() {
            return next::sigaction(number, new, old);
        }
        let new = new.as_ref().map(|&new| {
            let is_one_shot = new.sa_flags & libc::SA_RESETHAND != 0;
            libc::sigaction {
                sa_sigaction: disguise.installed(new.sa_sigaction, is_one_shot),
                ..new
            }
        });
        let status = next::sigaction(number, new.as_ref().map_or(ptr::null(), ptr::from_ref), old);
        if let (0, Some(old)) = (status, old.as_mut()) {
            old.sa_sigaction = disguise.shown(old.sa_sigaction);
            if old.sa_sigaction == SIG_DFL && old.sa_flags & UNTOUCHED == UNTOUCHED {
                *old = zeroed();
            }
        }
        status
    }
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn __sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's promises are the same.
    unsafe { sigaction(number, new, old) }
}

/// glibc's older functions do not go through the `sigaction` above.
macro_rules! setters {
    ($($($name:ident),* => $next:ident, is_one_shot: $is_one_shot:literal;)*) => {$($(
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            let disguise = Disguise::of(number);
            // SAFETY: the caller's promises are the same.
            disguise.shown(unsafe { next::$next(number, disguise.installed(handler, $is_one_shot)) })
        }
    )*)*};
}

setters! {
    signal, bsd_signal, ssignal => signal, is_one_shot: false;
    sysv_signal, __sysv_signal => sysv_signal, is_one_shot: true;
    sigset => sigset, is_one_shot: false;
}
