//! Proves that no block was overwritten.
//!
//! No two live blocks may share an address. That leaves mistakes with whole pages, such as one that
//! is released or lent elsewhere while in use, and those show in stamps: a word at each end of a
//! block and on each of its pages.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use tenure::MIB;
use tenure::cuda::Device;
use tenure::trace::Trace;

use super::servers::Watcher;

const WORD: u64 = 8;

/// An allocator broke its promise. This is never the trace's fault.
#[derive(Debug)]
pub struct Corruption(String);

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory was corrupted: {}", self.0)
    }
}

pub trait Memory {
    /// Whether it counts towards the size of this process.
    fn is_host(&self) -> bool {
        false
    }
    /// The smallest unit that is mapped.
    fn page_size(&self) -> u64;
    /// # Safety
    /// The bytes must lie in a live block.
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()>;
    /// # Safety
    /// The bytes must lie in a live block, and have been written.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()>;
}

pub struct HostMemory;

impl Memory for HostMemory {
    fn is_host(&self) -> bool {
        true
    }

    fn page_size(&self) -> u64 {
        4096
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let to = std::ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: the caller vouches for the address.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let from = std::ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the caller vouches for the address.
        unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }
}

pub struct DeviceMemory<D: Device>(pub D, pub D::Stream);

impl<D: Device> Memory for DeviceMemory<D> {
    fn page_size(&self) -> u64 {
        self.0.info().granularity.unwrap_or(2 * MIB)
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address, and reads it back before the block is freed.
        Ok(unsafe { self.0.upload(&self.1, address, bytes) }?)
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        Ok(unsafe { self.0.download(&self.1, bytes, address) }?)
    }
}

pub struct Checker<'a> {
    trace: &'a Trace,
    memory: Option<&'a dyn Memory>,
    /// The request at each live address. Empty blocks are left out.
    live: BTreeMap<u64, usize>,
    pub addresses: Vec<u64>,
}

impl<'a> Checker<'a> {
    pub fn new(trace: &'a Trace, memory: Option<&'a dyn Memory>) -> Self {
        Self { trace, memory, live: BTreeMap::new(), addresses: vec![0; trace.requests().len()] }
    }

    fn end(&self, index: usize) -> u64 {
        self.addresses[index] + self.trace.requests()[index].bytes
    }

    /// Each stamp's address, its bytes and how many of them fit. Blocks start on a word.
    fn stamps(&self, index: usize, page: u64) -> impl Iterator<Item = (u64, [u8; 8], usize)> {
        let (start, end) = (self.addresses[index], self.end(index));
        let pages = (start.next_multiple_of(page)..end).step_by(page as usize);
        [start, (end - 1) / WORD * WORD].into_iter().chain(pages).map(move |address| {
            let mixed =
                (address ^ (index as u64).rotate_left(40)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            (address, mixed.to_be_bytes(), (end - address).min(WORD) as usize)
        })
    }
}

impl Watcher for Checker<'_> {
    fn allocated(&mut self, index: usize, address: u64) -> Result<()> {
        self.addresses[index] = address;
        let requests = self.trace.requests();
        if requests[index].bytes == 0 {
            return Ok(());
        }
        if let Some((_, &other)) = self.live.range(..self.end(index)).next_back() {
            let (new, old) = (requests[index].id, requests[other].id);
            ensure!(
                self.end(other) <= address,
                Corruption(format!("block {new} overlaps block {old}"))
            );
        }
        self.live.insert(address, index);
        let Some(memory) = self.memory else { return Ok(()) };
        self.stamps(index, memory.page_size()).try_for_each(|(address, stamp, len)| {
            // SAFETY: a server has just given this block out, and the stamp lies inside it.
            unsafe { memory.write(address, &stamp[..len]) }
        })
    }

    fn freeing(&mut self, index: usize) -> Result<()> {
        let request = self.trace.requests()[index];
        if request.bytes == 0 {
            return Ok(());
        }
        self.live.remove(&self.addresses[index]);
        let Some(memory) = self.memory else { return Ok(()) };
        for (address, stamp, len) in self.stamps(index, memory.page_size()) {
            let mut found = [0; 8];
            // SAFETY: the block is not freed yet, and `allocated` wrote these bytes.
            unsafe { memory.read(address, &mut found[..len])? };
            ensure!(
                found[..len] == stamp[..len],
                Corruption(format!("block {} was overwritten at {address:#x}", request.id))
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace() -> Trace {
        Trace::read("op,id,bytes\na,7,10001\na,8,64\n".as_bytes()).unwrap()
    }

    #[test]
    fn a_block_inside_another_is_caught() {
        let trace = trace();
        let mut checker = Checker::new(&trace, None);
        checker.allocated(0, 4096).unwrap();
        let error = checker.allocated(1, 4096 + 640).unwrap_err();
        assert!(error.is::<Corruption>());
        assert_eq!(error.to_string(), "memory was corrupted: block 8 overlaps block 7");
    }

    #[test]
    fn a_change_at_either_end_or_on_any_page_is_caught() {
        let trace = trace();
        let mut words = vec![0u64; 1251];
        let start = words.as_mut_ptr().expose_provenance();
        for offset in [0, 10_000, (start + 1).next_multiple_of(4096) - start] {
            let mut checker = Checker::new(&trace, Some(&HostMemory));
            checker.allocated(0, start as u64).unwrap();
            checker.freeing(0).unwrap();
            checker.allocated(0, start as u64).unwrap();
            // SAFETY: the offset lies inside `words`.
            unsafe { *std::ptr::with_exposed_provenance_mut::<u8>(start + offset) ^= 1 };
            assert!(
                checker.freeing(0).unwrap_err().to_string().contains("block 7 was overwritten")
            );
        }
    }
}
