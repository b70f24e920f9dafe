//! Reads the calling thread's frames out of CPython's memory.
//!
//! NumPy and PyTorch allocate without the GIL, so Python's own calls for this cannot be used. A
//! thread's frames do not change while it is in `malloc`, and they keep their code alive. The one
//! exception is the interpreter's exit, which frees the frames of daemon threads under them. So
//! every thread but the first has the kernel copy its frames, which cannot fault.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::Write;
use core::hash::Hasher;
use core::mem::transmute;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{ptr, slice};

use alloc::boxed::Box;
use tenure_host::os;
use tenure_text::labels::{MOST_FRAMES, Rank};

use super::description::{Description, Name};

/// Offsets in bytes, from the headers of each version. They are fixed within a version.
#[derive(Clone, Copy)]
struct Layout {
    /// From the thread's state to its innermost frame, through one pointer or two.
    innermost: &'static [usize],
    /// In a frame: its caller, its code object and its current instruction.
    frame: [usize; 3],
    instruction: Instruction,
    /// In a code object: `co_filename`, and `co_qualname` or else `co_name`.
    names: [usize; 2],
    /// In a string: where the characters start if they are ASCII, and if not.
    characters: [usize; 2],
}

#[derive(Clone, Copy)]
enum Instruction {
    /// An `int` that counts units of this many bytes.
    Index(isize),
    /// A pointer into the code object, whose instructions start here.
    Pointer(usize),
}

fn layout(version: &[u8]) -> Option<Layout> {
    use Instruction::{Index, Pointer};
    let minor = version.strip_prefix(b"3.")?.split(|byte| !byte.is_ascii_digit()).next()?;
    let (innermost, frame, instruction, names, characters): (&[_], _, _, _, _) = match minor {
        b"8" | b"9" => (&[24], [24, 32, 104], Index(1), [104, 112], [48, 72]),
        b"10" => (&[24], [24, 32, 96], Index(2), [104, 112], [48, 72]),
        b"11" => (&[56, 8], [48, 32, 56], Pointer(184), [112, 128], [48, 72]),
        b"12" => (&[56, 0], [8, 0, 56], Pointer(192), [112, 128], [40, 56]),
        b"13" => (&[72], [8, 0, 56], Pointer(200), [112, 128], [40, 56]),
        b"14" | b"15" => (&[72], [8, 0, 56], Pointer(208), [112, 128], [40, 56]),
        _ => return None,
    };
    Some(Layout { innermost, frame, instruction, names, characters })
}

// The same in every version: an object's type, its length, and a string's flags.
const TYPE: usize = 8;
const LENGTH: usize = 16;
const STATE: usize = 32;
const IS_COMPACT: u32 = 1 << 5;
const IS_ASCII: u32 = 1 << 6;

/// None of these functions needs the GIL, locks or allocates.
struct Python {
    layout: Layout,
    this_thread: extern "C" fn() -> usize,
    is_finalizing: extern "C" fn() -> c_int,
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
    code_type: usize,
    /// The thread that ends the interpreter, and so cannot be in a request meanwhile.
    first_thread: Option<libc::pthread_t>,
}

static PYTHON: AtomicPtr<Python> = AtomicPtr::new(ptr::null_mut());

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string. The program must not find our failure in `dlerror`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        if address.is_null() { None } else { Some(address) }
    }
}

pub(super) fn look_up() {
    if PYTHON.load(Acquire).is_null()
        && let Some(python) = Python::find()
    {
        PYTHON.store(Box::into_raw(Box::new(python)), Release);
    }
}

/// # Safety
/// A `T` must be there.
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: passed on to the caller.
    unsafe { ptr::with_exposed_provenance::<T>(address).read() }
}

impl Python {
    #[expect(clippy::missing_transmute_annotations, reason = "the fields have the types")]
    fn find() -> Option<Self> {
        let version = symbol(c"Py_GetVersion")?;
        // Builds with no GIL, or that trace references, have larger objects.
        if symbol(c"_Py_DecRefShared").or_else(|| symbol(c"PyModule_Create2TraceRefs")).is_some() {
            return None;
        }
        let is_finalizing = symbol(c"Py_IsFinalizing").or_else(|| symbol(c"_Py_IsFinalizing"))?;
        // SAFETY: these are the functions' types, and the version may be asked for at any time.
        unsafe {
            let version: extern "C" fn() -> *const c_char = transmute(version);
            let is_first = libc::syscall(libc::SYS_gettid) == os::process_id().into();
            Some(Self {
                layout: layout(CStr::from_ptr(version()).to_bytes())?,
                this_thread: transmute(symbol(c"PyGILState_GetThisThreadState")?),
                is_finalizing: transmute(is_finalizing),
                line_of: transmute(symbol(c"PyCode_Addr2Line")?),
                code_type: symbol(c"PyCode_Type")?.addr(),
                first_thread: if is_first { Some(libc::pthread_self()) } else { None },
            })
        }
    }

    /// The words at these offsets in a thread's state or a frame. `None` once it may be freed.
    ///
    /// # Safety
    /// `base` must be null, or the calling thread's state or one of its frames.
    unsafe fn words<const N: usize>(&self, base: usize, offsets: [usize; N]) -> Option<[usize; N]> {
        if base == 0 {
            return None;
        }
        let (addresses, mut words) = (offsets.map(|offset| base + offset), [0usize; N]);
        // SAFETY: the first thread's frames are alive. For another, the kernel checks the addresses
        // and writes no more than `words` holds.
        unsafe {
            if self.first_thread == Some(libc::pthread_self()) {
                return Some(addresses.map(|address| read(address)));
            }
            let from = addresses.map(|address| libc::iovec {
                iov_base: ptr::with_exposed_provenance_mut(address),
                iov_len: size_of::<usize>(),
            });
            let to =
                libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
            let copied = libc::process_vm_readv(os::process_id(), &to, 1, from.as_ptr(), N as _, 0);
            // The flag is set before anything is freed, so it vouches for what was read before it.
            if copied == to.iov_len as isize && (self.is_finalizing)() == 0 {
                Some(words)
            } else {
                None
            }
        }
    }

    /// Calls `visit` with each frame's code object, and the offset of its instruction in bytes.
    fn walk(&self, mut visit: impl FnMut(usize, c_int)) -> Option<()> {
        if (self.is_finalizing)() != 0 {
            return None;
        }
        let mut frame = (self.this_thread)();
        // SAFETY: each pointer comes from this thread's state by its version's layout. A frame owns
        // its code, and the exit never releases the code of a thread that is still running.
        unsafe {
            for &offset in self.layout.innermost {
                [frame] = self.words(frame, [offset])?;
            }
            for _ in 0..MOST_FRAMES {
                let [caller, tagged, instruction] = self.words(frame, self.layout.frame)?;
                frame = caller;
                // The frames by which C enters the interpreter have no code.
                let code = tagged & !3;
                if code == 0 || read::<usize>(code + TYPE) != self.code_type {
                    continue;
                }
                let offset = match self.layout.instruction {
                    Instruction::Index(unit) => {
                        let [a, b, c, d, ..] = instruction.to_ne_bytes();
                        i32::from_ne_bytes([a, b, c, d]) as isize * unit
                    }
                    Instruction::Pointer(first) => {
                        let offset = instruction.wrapping_sub(code + first);
                        if offset / 2 >= read(code + LENGTH) {
                            continue;
                        }
                        offset as isize
                    }
                };
                visit(code, offset as c_int);
            }
        }
        Some(())
    }

    /// The characters of a code object's file and function, and the bytes that each takes.
    ///
    /// # Safety
    /// `code` must come from [`Self::walk`], and the result not outlive that call.
    unsafe fn names<'a>(&self, code: usize) -> [(&'a [u8], usize); 2] {
        // SAFETY: a code object owns its names, and a compact string's characters follow it.
        self.layout.names.map(|offset| unsafe {
            let string: usize = read(code + offset);
            let state: u32 = read(string + STATE);
            if state & IS_COMPACT == 0 || cfg!(target_endian = "big") {
                return (&b"?"[..], 1);
            }
            let start = string + self.layout.characters[usize::from(state & IS_ASCII == 0)];
            let width = (state >> 2 & 7) as usize;
            let len = read::<usize>(string + LENGTH) * width;
            (slice::from_raw_parts(ptr::with_exposed_provenance(start), len), width)
        })
    }
}

fn python() -> Option<&'static Python> {
    // SAFETY: it is null, or a box that is never freed.
    unsafe { PYTHON.load(Acquire).as_ref() }
}

/// Hashes the calling thread's frames, and says whether it has any. The names count too, since a
/// code object's address is used again once it is freed.
pub(super) fn hash(hasher: &mut impl Hasher) -> bool {
    let Some(python) = python() else { return false };
    let mut has_frames = false;
    python.walk(|code, offset| {
        has_frames = true;
        hasher.write_usize(code);
        hasher.write_i32(offset);
        // SAFETY: they are used within the walk.
        unsafe { python.names(code) }.iter().for_each(|(name, _)| hasher.write(name));
    });
    has_frames
}

pub(super) fn describe(description: &mut Description) {
    let Some(python) = python() else { return };
    python.walk(|code, offset| {
        // SAFETY: the code is alive, the offset is inside it, and the names are copied at once.
        let (line, [path, function]) =
            unsafe { ((python.line_of)(code, offset), python.names(code).map(decode)) };
        // The interpreter's own stubs have no lines, or a file that is named like them.
        if line > 0 && *path != *function {
            description.push(&function, &path, Some(line), Rank::of_python(&path));
        }
    });
}

fn decode((characters, width): (&[u8], usize)) -> Name {
    let mut name = Name::default();
    let _ = characters.chunks(width).try_for_each(|bytes| {
        let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        name.write_char(char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER))
    });
    name
}
