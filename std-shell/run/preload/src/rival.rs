//! Finds out whether the program has an allocator other than the C library's.
//!
//! Such an allocator has functions of its own, like jemalloc's `sdallocx`, which would be handed
//! the pool's blocks. So the pool then serves nothing, and every call is passed on.

use core::ffi::{CStr, c_void};
use core::mem::MaybeUninit;
use core::ptr;

use crate::next;

/// The file of the program or library that has one.
pub(crate) fn find() -> Option<&'static CStr> {
    let c_library = definition(next::find(c"gnu_get_libc_version"))?.dli_fbase;
    let ours = definition(find as *const c_void)?.dli_fbase;
    let rival = [c"malloc", c"free", c"realloc"]
        .into_iter()
        .flat_map(|name| {
            // SAFETY: the name is a C string.
            [unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }, next::find(name)]
        })
        .filter_map(|symbol| definition(symbol))
        .find(|object| object.dli_fbase != c_library && object.dli_fbase != ours)?;
    // SAFETY: the loader keeps the name of an object that was there from the start.
    Some(unsafe { CStr::from_ptr(rival.dli_fname) })
}

/// The object that defines `symbol`. `None` for the stub that stands for a library's function in a
/// program that is not position-independent.
fn definition(symbol: *const c_void) -> Option<libc::Dl_info> {
    const RTLD_DL_SYMENT: i32 = 1;
    const SHN_UNDEF: u16 = 0;
    let (mut object, mut entry) = (MaybeUninit::uninit(), ptr::null_mut());
    // SAFETY: the pointers are to locals. On success the first is filled in, and the second is
    // null or points to the symbol's entry.
    unsafe {
        if libc::dladdr1(symbol, object.as_mut_ptr(), &mut entry, RTLD_DL_SYMENT) == 0 {
            return None;
        }
        match entry.cast::<libc::Elf64_Sym>().as_ref() {
            Some(entry) if entry.st_shndx == SHN_UNDEF => None,
            _ => Some(object.assume_init()),
        }
    }
}
