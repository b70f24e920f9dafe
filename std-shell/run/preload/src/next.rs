//! The allocator, and the other functions, that the program would have had without this library.
//!
//! Each function starts as a stub that looks all of them up. The look-up may itself allocate, and
//! that comes from a static arena.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{CStr, c_int, c_void};
use core::mem::transmute_copy;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8};

use tenure_core::StaticArena;
use tenure_host::os;

/// What `malloc` aligns to.
pub(crate) const ALIGN: usize = 16;

static EARLY: StaticArena<{ 16 * 1024 }> = StaticArena::new();

/// The definition of `name` that this library hides.
pub(crate) fn find(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    let symbol = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    if symbol.is_null() {
        os::die(format_args!("the C library has no {name:?}"));
    }
    symbol
}

/// As [`find`], for what an older C library lacks.
///
/// # Safety
/// `F` must be the symbol's type.
pub(crate) unsafe fn optional<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string. The program must not find our failure in `dlerror`.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        if symbol.is_null() {
            libc::dlerror();
            return None;
        }
        Some(transmute_copy(&symbol))
    }
}

pub(crate) type Handler = Option<unsafe extern "C" fn()>;

macro_rules! functions {
    ($($slot:ident = $symbol:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $early:block)*) => {
        $(
            static $slot: AtomicPtr<c_void> = {
                unsafe extern "C" fn stub($($argument: $type),*) -> $result {
                    // SAFETY: the caller's promises are the same.
                    if look_up() { unsafe { $name($($argument),*) } } else { $early }
                }
                AtomicPtr::new(stub as *mut c_void)
            };

            /// # Safety
            /// As for the C function of the same name.
            #[inline(always)]
            pub(crate) unsafe fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the slot holds the stub or the C function, and both have this type.
                unsafe { transmute_copy::<_, Function>(&$slot.load(Relaxed))($($argument),*) }
            }
        )*

        /// All are found before any is used, so that no block of one allocator reaches another.
        fn fill_slots() {
            for (slot, function) in [$((&$slot, find($symbol))),*] {
                slot.store(function, Relaxed);
            }
        }
    };
}

functions! {
    FREE = c"free" fn free(_block: *mut c_void) -> () {}
    MALLOC = c"malloc" fn malloc(size: usize) -> *mut c_void { early(size) }
    CALLOC = c"calloc" fn calloc(count: usize, size: usize) -> *mut c_void {
        early(count.saturating_mul(size))
    }
    REALLOC = c"realloc" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
        if block.is_null() { early(size) } else { ptr::null_mut() }
    }
    MEMALIGN = c"memalign" fn memalign(_align: usize, _size: usize) -> *mut c_void { ptr::null_mut() }
    ALIGNED_ALLOC = c"aligned_alloc" fn aligned_alloc(_align: usize, _size: usize) -> *mut c_void {
        ptr::null_mut()
    }
    POSIX_MEMALIGN = c"posix_memalign"
    fn posix_memalign(_out: *mut *mut c_void, _align: usize, _size: usize) -> c_int { libc::ENOMEM }
    USABLE_SIZE = c"malloc_usable_size" fn malloc_usable_size(_block: *mut c_void) -> usize { 0 }
    TRIM = c"malloc_trim" fn malloc_trim(_padding: usize) -> c_int { 0 }
    // These are found now too, since `dlsym` takes the loader's lock and is not safe in a handler.
    EXIT = c"_exit" fn exit(status: c_int) -> () { system(libc::SYS_exit_group, [status as usize, 0, 0]); }
    SIGACTION = c"sigaction"
    fn sigaction(_number: c_int, _new: *const libc::sigaction, _old: *mut libc::sigaction) -> c_int { -1 }
    SIGNAL = c"signal" fn signal(_number: c_int, _handler: usize) -> usize { libc::SIG_ERR }
    SYSV_SIGNAL = c"sysv_signal" fn sysv_signal(_number: c_int, _handler: usize) -> usize { libc::SIG_ERR }
    SIGSET = c"sigset" fn sigset(_number: c_int, _handler: usize) -> usize { libc::SIG_ERR }
    AT_FORK = c"__register_atfork"
    fn register_atfork(_before: Handler, _parent: Handler, _child: Handler, _object: *mut c_void) -> c_int {
        libc::ENOMEM
    }
}

/// Only for the stubs above, whose callers answer for the call.
fn system(call: core::ffi::c_long, [first, second, third]: [usize; 3]) -> c_int {
    // SAFETY: it is the call that the program asked for, with its arguments.
    unsafe { os::system_call(call, [first, second, third, 0, 0, 0]) as c_int }
}

/// Says whether the functions are known. They are not while the look-up itself calls one. No second
/// thread can see that, since starting a thread allocates.
pub(crate) fn look_up() -> bool {
    const UNKNOWN: u8 = 0;
    const LOOKING: u8 = 1;
    const KNOWN: u8 = 2;
    static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
    if STATE.load(Acquire) == UNKNOWN && STATE.swap(LOOKING, Relaxed) == UNKNOWN {
        let errno = os::errno();
        fill_slots();
        crate::figures::look_up();
        crate::threads::remember_code();
        STATE.store(KNOWN, Release);
        os::set_errno(errno);
    }
    STATE.load(Acquire) == KNOWN
}

/// A zeroed block behind a header that holds its size.
fn early(size: usize) -> *mut c_void {
    let layout = Layout::from_size_align(size.saturating_add(ALIGN), ALIGN).ok();
    let Some(header) = layout.and_then(|layout| EARLY.alloc_layout(layout).ok()) else {
        return ptr::null_mut();
    };
    // SAFETY: the arena gave out the header and `size` bytes behind it.
    unsafe {
        header.write_bytes(0, ALIGN + size);
        header.cast::<usize>().write(size);
        header.add(ALIGN).as_ptr().cast()
    }
}

/// The size of a block that was made during the look-up. Those are never freed.
///
/// # Safety
/// `block` must be null or live.
#[inline(always)]
pub(crate) unsafe fn early_size(block: *mut c_void) -> Option<usize> {
    if block.addr().wrapping_sub((&raw const EARLY).addr()) >= size_of_val(&EARLY) {
        return None;
    }
    // SAFETY: it came from `early`.
    Some(unsafe { block.byte_sub(ALIGN).cast::<usize>().read() })
}

/// The allocator behind this library, for Rust.
pub(crate) struct Next;

// SAFETY: each call goes to a C function that gives the size and at least the alignment.
unsafe impl GlobalAlloc for Next {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: a layout's alignment is a power of two.
        unsafe { if align <= ALIGN { malloc(size) } else { memalign(align, size) } }.cast()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same, and only a block that was made is cleared.
        unsafe {
            if layout.align() <= ALIGN {
                return calloc(1, layout.size()).cast();
            }
            let block = NonNull::new(self.alloc(layout));
            block
                .inspect(|it| it.write_bytes(0, layout.size()))
                .map_or(ptr::null_mut(), NonNull::as_ptr)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _layout: Layout) {
        // SAFETY: the caller gives it up.
        unsafe { free(block.cast()) }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // The pool's records are plain tables, and C's `realloc` promises no more than this.
        assert!(old.align() <= ALIGN);
        // SAFETY: the caller gives it up.
        unsafe { realloc(block.cast(), size) }.cast()
    }
}
