//! Has Apache Arrow take its memory from `malloc`, in place of an allocator that it brings.
//!
//! Its setting is answered here and not put in the environment. So it is there before any library's
//! constructor runs, and no child that the pool does not serve inherits it.

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::{next, settings};

type Getenv = unsafe extern "C" fn(*const c_char) -> *mut c_char;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *mut c_char;
}

/// Other allocators read their settings while they start, when a look-up could call them again.
static NEXT: AtomicPtr<core::ffi::c_void> = AtomicPtr::new(secure_getenv as Getenv as *mut _);

pub(crate) fn look_up() {
    NEXT.store(next::find(c"getenv"), Relaxed);
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the slot holds a function of this type, and the caller passes a C string.
    let (value, name) = unsafe {
        let next = core::mem::transmute::<*mut core::ffi::c_void, Getenv>(NEXT.load(Relaxed));
        (next(name), CStr::from_ptr(name))
    };
    if value.is_null() && name == c"ARROW_DEFAULT_MEMORY_POOL" && settings::is_serving() {
        return c"system".as_ptr().cast_mut();
    }
    value
}
