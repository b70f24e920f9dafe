//! Lets loom see accesses to plain memory, by mirroring each byte in one of its cells.

use loom::cell::UnsafeCell;

/// An allocator over at most `BYTES` bytes, and their mirror.
pub struct Watched<A> {
    pub allocator: A,
    cells: [UnsafeCell<()>; BYTES],
}

const BYTES: usize = 64;

impl<A> Watched<A> {
    /// Leaked, because loom's threads cannot borrow.
    pub fn leak(allocator: A) -> &'static Self {
        let cells = std::array::from_fn(|_| UnsafeCell::new(()));
        Box::leak(Box::new(Self { allocator, cells }))
    }

    fn cells_of(&self, bytes: &[u8]) -> impl Iterator<Item = &UnsafeCell<()>> {
        bytes.iter().map(|byte| &self.cells[std::ptr::from_ref(byte).addr() % BYTES])
    }

    pub fn write(&self, bytes: &mut [u8], value: u8) {
        self.cells_of(bytes).for_each(|cell| cell.with_mut(|_| ()));
        bytes.fill(value);
    }

    /// The one value that fills `bytes`.
    pub fn read(&self, bytes: &[u8]) -> u8 {
        self.cells_of(bytes).for_each(|cell| cell.with(|_| ()));
        assert!(bytes.iter().all(|&byte| byte == bytes[0]), "torn: {bytes:?}");
        bytes[0]
    }
}

/// Explores every schedule with at most this many preemptions.
pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}
