//! Calls outside the `malloc` family that the pool has to know of. Each is passed on as it is.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::{gid_t, uid_t};
use tenure_host::process;

use crate::next::{self, Handler};

/// Defines calls that run while the pool has no thread, and a function that looks them all up.
macro_rules! with_one_thread {
    ($($symbol:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            #[allow(non_snake_case, reason = "it has the name of the C function")]
            mod $name {
                pub(super) static NEXT: super::Slot = super::Slot::new(core::ptr::null_mut());
            }

            #[unsafe(no_mangle)]
            pub(crate) unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                type Function = unsafe extern "C" fn($($type),*) -> c_int;
                let function = next_in(&$name::NEXT, $symbol);
                // SAFETY: that is the function's type, and the caller's promises are the same.
                process::with_one_thread(|| unsafe {
                    core::mem::transmute::<*mut c_void, Function>(function)($($argument),*)
                })
            }
        )*

        /// The calls are often made in a new child, where the loader's lock may never be released.
        pub(crate) fn look_up() {
            for (slot, name) in [(&CLONE, c"clone"), $((&$name::NEXT, $symbol)),*] {
                // SAFETY: a pointer can stand for any function.
                slot.store(unsafe { next::optional(name) }.unwrap_or_default(), Relaxed);
            }
        }
    };
}

type Slot = AtomicPtr<c_void>;

with_one_thread! {
    // The child must not find a lock that our thread held.
    c"_Fork" _Fork();
    // The kernel refuses some namespaces to a process with several threads.
    c"unshare" unshare(flags: c_int);
    c"setns" setns(descriptor: c_int, kind: c_int);
    // Privileges belong to a thread. Ours must not keep those that the program gives up, and glibc
    // aborts if a change of identity succeeds in one thread and fails in another.
    c"capset" capset(header: *mut c_void, data: *const c_void);
    c"setuid" setuid(user: uid_t);
    c"seteuid" seteuid(user: uid_t);
    c"setreuid" setreuid(real: uid_t, effective: uid_t);
    c"setresuid" setresuid(real: uid_t, effective: uid_t, saved: uid_t);
    c"setgid" setgid(group: gid_t);
    c"setegid" setegid(group: gid_t);
    c"setregid" setregid(real: gid_t, effective: gid_t);
    c"setresgid" setresgid(real: gid_t, effective: gid_t, saved: gid_t);
    c"setgroups" setgroups(count: usize, groups: *const gid_t);
    c"initgroups" initgroups(user: *const c_char, group: gid_t);
}

type Entry = unsafe extern "C" fn(*mut c_void) -> c_int;

/// Without `CLONE_VM` this is a `fork` that runs no handlers. The last three arguments are optional.
#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    entry: Option<Entry>,
    stack: usize,
    flags: c_int,
    argument: *mut c_void,
    parent_id: usize,
    thread_data: usize,
    child_id: usize,
) -> c_int {
    type Function = unsafe extern "C" fn(
        Option<Entry>,
        usize,
        c_int,
        *mut c_void,
        usize,
        usize,
        usize,
    ) -> c_int;
    unsafe extern "C" fn in_child(call: *mut c_void) -> c_int {
        process::enter_cloned_child();
        // SAFETY: the child has a copy of the parent's stack, and this is the program's own call.
        unsafe {
            let (entry, argument) = call.cast::<(Entry, *mut c_void)>().read();
            let status = entry(argument);
            // The C library ends only this thread, which has to be the last.
            process::trim();
            status
        }
    }
    // SAFETY: that is the function's type, and the caller's promises are the same.
    let call = |entry, argument| unsafe {
        let function = core::mem::transmute::<*mut c_void, Function>(next_in(&CLONE, c"clone"));
        function(entry, stack, flags, argument, parent_id, thread_data, child_id)
    };
    match entry.filter(|_| flags & libc::CLONE_VM == 0) {
        Some(entry) => process::with_one_thread(|| {
            call(Some(in_child), ptr::from_mut(&mut (entry, argument)).cast())
        }),
        None => call(entry, argument),
    }
}

static CLONE: Slot = Slot::new(core::ptr::null_mut());

fn next_in(slot: &Slot, name: &CStr) -> *mut c_void {
    if slot.load(Relaxed).is_null() {
        slot.store(next::find(name), Relaxed);
    }
    slot.load(Relaxed)
}

/// What `pthread_atfork` calls. The pool's handlers have to be the first that are registered, and
/// other libraries' constructors run before ours.
#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn __register_atfork(
    before: Handler,
    in_parent: Handler,
    in_child: Handler,
    object: *mut c_void,
) -> c_int {
    process::watch_forks();
    // SAFETY: the caller's promises are the same.
    unsafe { next::register_atfork(before, in_parent, in_child, object) }
}
