//! From an address to its file and function.
//!
//! `dladdr` takes the loader's lock and knows only exported functions. This reads the kernel's list
//! of mappings, and the symbol table of each file.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use core::{ptr, slice};

use object::elf::{FileHeader64, PF_X, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, ProgramHeader, Sym, SymbolTable};
use object::{Endianness, SymbolIndex};
use tenure_host::os;

pub(super) struct Place<'a> {
    pub path: &'a str,
    /// As `addr2line` takes it.
    pub address: u64,
    pub function: Option<&'a str>,
}

/// Code that is mapped from a file.
#[derive(Debug)]
struct Mapping {
    addresses: Range<usize>,
    offset: u64,
    path: CString,
    version: Version,
    /// Read when first needed, which may fail.
    table: Option<Option<Table>>,
}

/// A file's inode, size and time of change. A plug-in may be unloaded, rewritten and loaded again.
type Version = Option<(libc::ino_t, libc::off_t, libc::time_t, i64)>;

fn version_of(path: &CStr) -> Version {
    // SAFETY: the path is a C string, and zeros are a valid `stat`.
    unsafe {
        let mut file = core::mem::zeroed::<libc::stat>();
        if libc::stat(path.as_ptr(), &mut file) != 0 {
            return None;
        }
        Some((file.st_ino, file.st_size, file.st_mtime, file.st_mtime_nsec))
    }
}

#[derive(Debug)]
struct Table {
    /// What the file calls the mapping's first address.
    start: u64,
    symbols: SymbolTable<'static, FileHeader64<Endianness>>,
    endian: Endianness,
    /// Each one's address and symbol, in order. Few names are ever needed, so none is read ahead.
    functions: Vec<(u64, SymbolIndex)>,
}

#[derive(Debug, Default)]
pub(super) struct Symbols(Vec<Mapping>);

impl Symbols {
    pub(super) fn mapping_of(&mut self, address: usize) -> Option<Range<usize>> {
        Some(self.mapping(address)?.addresses.clone())
    }

    pub(super) fn find(&mut self, address: usize) -> Option<Place<'_>> {
        let Mapping { addresses, offset, path, table, .. } = self.mapping(address)?;
        let (path, past_start) = (&**path, (address - addresses.start) as u64);
        let table = table.get_or_insert_with(|| Table::read(path, *offset)).as_ref();
        let address = table.map_or(*offset, |table| table.start).wrapping_add(past_start);
        let function = table.and_then(|table| table.function_at(address));
        Some(Place { path: path.to_str().unwrap_or("?"), address, function })
    }

    fn mapping(&mut self, address: usize) -> Option<&mut Mapping> {
        self.0.retain(|it| !it.addresses.contains(&address) || it.version == version_of(&it.path));
        if !self.0.iter().any(|mapping| mapping.addresses.contains(&address)) {
            let list = with_file(c"/proc/self/maps", read_to_end)?;
            let mut mappings = list.split(|&byte| byte == b'\n').filter_map(parse_mapping);
            let mut found = mappings.find(|mapping| mapping.addresses.contains(&address))?;
            found.version = version_of(&found.path);
            self.0.try_reserve(1).ok()?;
            self.0.push(found);
        }
        self.0.iter_mut().find(|mapping| mapping.addresses.contains(&address))
    }
}

/// Reads `start-end r-xp offset device inode path`.
fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let ((start, end), access, offset) = (next()?.split_once('-')?, next()?, next()?);
    if !access.contains('x') {
        return None;
    }
    Some(Mapping {
        addresses: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        offset: u64::from_str_radix(offset, 16).ok()?,
        path: CString::new(fields.nth(2).unwrap_or_default().trim_ascii()).ok()?,
        version: None,
        table: None,
    })
}

impl Table {
    fn read(path: &CStr, offset: u64) -> Option<Self> {
        let file = with_file(path, map)?;
        let header = FileHeader64::<Endianness>::parse(file).ok()?;
        let (endian, page) = (header.endian().ok()?, os::small_page());
        // A mapping starts at a page, so perhaps a little before its segment.
        let segment = header.program_headers(endian, file).ok()?.iter().rfind(|it| {
            it.p_type(endian) == PT_LOAD
                && it.p_flags(endian).contains(PF_X)
                && it.p_offset(endian) / page * page <= offset
        })?;
        let start =
            segment.p_vaddr(endian).wrapping_add(offset).wrapping_sub(segment.p_offset(endian));

        let sections = header.sections(endian, file).ok()?;
        let mut symbols = sections.symbols(endian, file, SHT_SYMTAB).ok()?;
        if symbols.is_empty() {
            // A stripped file has only the symbols that it exports.
            symbols = sections.symbols(endian, file, SHT_DYNSYM).ok()?;
        }
        let mut functions = Vec::new();
        for (index, symbol) in symbols.enumerate() {
            if symbol.st_type() == STT_FUNC && symbol.st_size(endian) > 0 {
                functions.try_reserve(1).ok()?;
                functions.push((symbol.st_value(endian), index));
            }
        }
        functions.sort_unstable_by_key(|&(address, _)| address);
        Some(Self { start, symbols, endian, functions })
    }

    fn function_at(&self, address: u64) -> Option<&'static str> {
        let below = self.functions.partition_point(|&(start, _)| start <= address);
        let &(start, index) = self.functions[..below].last()?;
        let symbol = self.symbols.symbol(index).ok()?;
        if address - start >= symbol.st_size(self.endian) {
            return None;
        }
        str::from_utf8(self.symbols.symbol_name(self.endian, symbol).ok()?).ok()
    }
}

fn with_file<R>(path: &CStr, work: fn(c_int) -> Option<R>) -> Option<R> {
    // SAFETY: the path is a C string, and the descriptor is ours.
    os::without_cancellation(|| unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file < 0 {
            return None;
        }
        let result = work(file);
        libc::close(file);
        result
    })
}

fn read_to_end(file: c_int) -> Option<Vec<u8>> {
    const PIECE: usize = 4096;
    let mut bytes = Vec::new();
    loop {
        let len = bytes.len();
        bytes.try_reserve(PIECE).ok()?;
        bytes.resize(len + PIECE, 0);
        // SAFETY: the list has that many bytes from there on.
        let count = unsafe { libc::read(file, bytes[len..].as_mut_ptr().cast(), PIECE) };
        bytes.truncate(len + usize::try_from(count).ok()?);
        if count == 0 {
            return Some(bytes);
        }
    }
}

fn map(file: c_int) -> Option<&'static [u8]> {
    // SAFETY: a new mapping where the kernel likes disturbs nothing, and it is never unmapped. The
    // program relies on nobody changing a file that it is running, and one that has changed since
    // it was unloaded is not read again.
    unsafe {
        let len = usize::try_from(libc::lseek(file, 0, libc::SEEK_END)).ok()?;
        let start = libc::mmap(ptr::null_mut(), len, libc::PROT_READ, libc::MAP_PRIVATE, file, 0);
        if start == libc::MAP_FAILED {
            None
        } else {
            Some(slice::from_raw_parts(start.cast(), len))
        }
    }
}
