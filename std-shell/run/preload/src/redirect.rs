//! Makes a look-up of the `malloc` family in the C library itself find this library's functions.
//!
//! `dlsym` on the C library's handle, and libraries that are loaded with `RTLD_DEEPBIND`, search past
//! all that is preloaded, and would hand the pool's blocks to glibc. Both read the C library's table
//! of symbols, so this changes the process's own copy of that.

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::{ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym};
use object::elf;
use tenure_host::os;

use crate::next;

/// Each function, with the other names that the C library has for it. Those that make blocks keep
/// their other names, which a wrapper behind this library may use to reach glibc.
const FAMILY: [&[&CStr]; 11] = [
    &[c"free", c"cfree", c"__libc_free"],
    &[c"realloc", c"__libc_realloc"],
    &[c"malloc_usable_size"],
    &[c"malloc"],
    &[c"calloc"],
    &[c"memalign"],
    &[c"aligned_alloc"],
    &[c"posix_memalign"],
    &[c"valloc"],
    &[c"pvalloc"],
    &[c"malloc_trim"],
];

/// Does nothing where the table cannot be changed. From here on, `next::find` must not be asked for
/// the family: it would find this library.
pub(crate) fn the_c_library() -> Option<()> {
    let ours = Object::around(the_c_library as *const c_void)?;
    let glibc = Object::around(next::find(c"gnu_get_libc_version"))?;
    let (pages, access) = glibc.segment_around(glibc.symbols.addr())?;
    // The segment may hold code too, so it loses no right meanwhile.
    protect(&pages, access | libc::PROT_WRITE)?;
    for names in FAMILY {
        let Some(target) = ours.entries(names[0]).next().map(|it| ours.address(it)) else {
            continue;
        };
        // If a wrapper stands between the two libraries, it would call itself through ours.
        let hidden = next::find(names[0]).addr();
        for entry in names.iter().flat_map(|name| glibc.entries(name)) {
            if glibc.address(entry) == hidden {
                // SAFETY: the entry is writable now. The loader adds the base back, and wraps too.
                let value = unsafe { AtomicU64::from_ptr(&raw mut (*entry).st_value) };
                value.store(target.wrapping_sub(glibc.base) as u64, Relaxed);
            }
        }
    }
    protect(&pages, access)
}

fn protect(pages: &Range<usize>, access: c_int) -> Option<()> {
    // SAFETY: the callers take away no right that the loader gave.
    (unsafe { libc::syscall(libc::SYS_mprotect, pages.start, pages.len(), access) } == 0)
        .then_some(())
}

/// A library that is never unloaded.
struct Object {
    base: usize,
    segments: &'static [Elf64_Phdr],
    symbols: *mut Elf64_Sym,
    names: *const core::ffi::c_char,
    hashes: *const u32,
}

impl Object {
    fn around(address: *const c_void) -> Option<Self> {
        let mut about = core::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: the local is filled in on success. Both libraries are mapped from their first
        // byte on, which puts their headers at their base, and the loader has checked those.
        let (base, segments) = unsafe {
            if libc::dladdr(address, about.as_mut_ptr()) == 0 {
                return None;
            }
            let start = about.assume_init().dli_fbase;
            let header = start.cast::<libc::Elf64_Ehdr>().read();
            let first = start.byte_add(header.e_phoff as usize).cast::<Elf64_Phdr>();
            (start.expose_provenance(), slice::from_raw_parts(first, header.e_phnum.into()))
        };
        // A prelinked library counts its addresses from elsewhere.
        segments.iter().find(|it| it.p_type == libc::PT_LOAD).filter(|it| it.p_vaddr == 0)?;
        let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
        let first = ptr::with_exposed_provenance::<[usize; 2]>(base + dynamic.p_vaddr as usize);
        // SAFETY: the segment is a list of tags and values.
        let tags = unsafe { slice::from_raw_parts(first, dynamic.p_memsz as usize / 16) };
        let table = |tag| {
            let [_, value] = *tags.iter().find(|[it, _]| *it == tag)?;
            // On most processors the loader has added the base already.
            let address = if value < base { base + value } else { value };
            Some(ptr::with_exposed_provenance_mut::<u8>(address))
        };
        Some(Self {
            base,
            segments,
            symbols: table(elf::DT_SYMTAB.0 as usize)?.cast(),
            names: table(elf::DT_STRTAB.0 as usize)?.cast(),
            hashes: table(elf::DT_GNU_HASH.0 as usize)?.cast(),
        })
    }

    /// Its pages, and their protection.
    fn segment_around(&self, address: usize) -> Option<(Range<usize>, c_int)> {
        self.segments.iter().filter(|it| it.p_type == libc::PT_LOAD).find_map(|segment| {
            let start = self.base + segment.p_vaddr as usize;
            let pages = start - start % os::small_page() as usize..start + segment.p_memsz as usize;
            let rights = [(libc::PF_R, libc::PROT_READ), (libc::PF_X, libc::PROT_EXEC)];
            let given = rights.into_iter().filter(|(flag, _)| segment.p_flags & flag != 0);
            // The loader changes the protection of a writable segment in parts.
            (pages.contains(&address) && segment.p_flags & libc::PF_W == 0)
                .then(|| (pages, given.map(|(_, access)| access).sum()))
        })
    }

    /// One for each version of the symbol.
    fn entries(&self, name: &CStr) -> impl Iterator<Item = *mut Elf64_Sym> {
        // SAFETY: the table has four words, a filter, the buckets, and a word for each symbol from
        // `first` on, which is odd at the end of a bucket. The loader reads it in the same way.
        unsafe {
            let [bucket_count, first, filter_len, _] = self.hashes.cast::<[u32; 4]>().read();
            let buckets = self.hashes.add(4 + 2 * filter_len as usize);
            let chains = buckets.add(bucket_count as usize);
            let start =
                buckets.add((elf::gnu_hash(name.to_bytes()) % bucket_count) as usize).read();
            core::iter::successors(Some(start).filter(|&it| it != 0), move |&index| {
                (chains.add((index - first) as usize).read() & 1 == 0).then_some(index + 1)
            })
            .map(|index| self.symbols.add(index as usize))
            .filter(move |&it| CStr::from_ptr(self.names.add((*it).st_name as usize)) == name)
        }
    }

    fn address(&self, entry: *mut Elf64_Sym) -> usize {
        // SAFETY: it comes from `entries`.
        self.base.wrapping_add(unsafe { (*entry).st_value } as usize)
    }
}
