//! A matrix of any element type, and the claims that keep one on the device.
//!
//! [`Kernels`] is declared here too, since a room owns its kernels and they take their work buffers
//! from it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenure_core::dtype::DType;

use super::form::Form;
use super::host::{Arrays, Entry, scatter_dense, scatter_sparse};
use super::placed::Placed;
use super::store::{Access, Id, Pattern, Store, Table};
use super::{Float, HostMatrix, Layout, MatrixPoolBuilder, Result, State};
use crate::{Device, DevicePool, OpenError};

/// What a pool and its matrices share.
///
/// An operation holds the kernels' lock from start to end, so that operations never compete for
/// room. The store's lock is taken after it, for one step at a time. Eviction happens within such a
/// step, and takes neither lock.
#[derive(Clone)]
pub struct Room(Arc<Shared>);

struct Shared {
    kernels: Mutex<Box<dyn Kernels>>,
    store: Mutex<Box<dyn Store>>,
}

impl Room {
    pub(crate) fn new(
        kernels: impl Kernels + 'static,
        pool: &DevicePool<impl Device>,
        settings: MatrixPoolBuilder,
    ) -> std::result::Result<Self, OpenError> {
        let store = Box::new(Table::new(pool.clone(), settings)?);
        Ok(Self(Arc::new(Shared {
            kernels: Mutex::new(Box::new(kernels)),
            store: Mutex::new(store),
        })))
    }

    pub(crate) fn kernels(&self) -> MutexGuard<'_, Box<dyn Kernels>> {
        self.0.kernels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn store(&self) -> MutexGuard<'_, Box<dyn Store>> {
        self.0.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn object(&self, form: Form, id: Option<Id>) -> Object {
        Object { room: self.clone(), form, id }
    }

    pub(crate) fn constant(&self, form: Form, pattern: Pattern) -> Object {
        let size = form.size();
        self.object(form, (size > 0).then(|| self.store().insert_constant(size, pattern)))
    }

    /// A sparse form must store nothing.
    pub(crate) fn zeros(&self, form: Form) -> Object {
        self.constant(form, Pattern::default())
    }

    /// Device memory for a kernel to fill.
    pub(crate) fn output(&self, form: Form) -> Result<Output> {
        let size = form.size();
        let (id, address) =
            (size > 0).then(|| self.store().insert_on_device(size)).transpose()?.unzip();
        Ok(Output { object: self.object(form, id), address: address.unwrap_or(0) })
    }

    /// A work buffer. Its address is never null, which the libraries would take for a question.
    pub(crate) fn scratch(&self, size: usize) -> Result<Output> {
        let (stored, layout) = (size.max(1), Some(Layout::RowMajor));
        self.output(Form { rows: 1, cols: stored, dtype: DType::U8, layout, stored })
    }

    /// A matrix whose arrays `fill` writes on the host, unless it stores nothing.
    pub(crate) fn written<T: Float>(
        &self,
        form: Form,
        fill: impl FnOnce(Arrays<T>),
    ) -> Result<Object> {
        if form.size() == 0 {
            return Ok(self.object(form, None));
        }
        let (id, mut bytes) = self.store().insert_on_host(form.size())?;
        let object = self.object(form, Some(id));
        // SAFETY: the bytes last as long as the object, and nobody else knows of it yet.
        fill(Arrays::within(form, unsafe { bytes.as_mut() }));
        Ok(object)
    }

    /// Each row's entries must come in the order of their columns, with none repeated.
    pub(crate) fn sparse_from<T: Float>(
        &self,
        shape: [usize; 2],
        entries: impl Iterator<Item = Entry<T>> + Clone,
    ) -> Result<Object> {
        let form = Form::sparse(T::DTYPE, shape, entries.clone().count())?;
        self.written(form, |arrays| scatter_sparse(entries, arrays))
    }

    pub(crate) fn dense_from<T: Float>(
        &self,
        shape: [usize; 2],
        layout: Layout,
        entries: impl Iterator<Item = Entry<T>>,
    ) -> Result<Object> {
        self.written(Form::dense(T::DTYPE, shape, layout)?, |arrays| {
            arrays.values.fill(T::zeroed());
            scatter_dense(entries, shape, layout, arrays.values);
        })
    }
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").finish_non_exhaustive()
    }
}

/// The one owner of a record in the store.
#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) room: Room,
    pub(crate) form: Form,
    /// `None` if it stores nothing.
    id: Option<Id>,
}

impl Object {
    fn ask<R>(&self, request: impl FnOnce(&mut dyn Store, Id) -> R) -> Option<R> {
        self.id.map(|id| request(&mut **self.room.store(), id))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.id.is_none()
    }

    pub(crate) fn state(&self) -> State {
        self.ask(|store, id| store.state(id)).unwrap_or(State::empty())
    }

    pub(crate) fn pattern(&self) -> Option<Pattern> {
        self.ask(|store, id| store.pattern(id)).unwrap_or(Some(Pattern::default()))
    }

    pub(crate) fn lock(&self) -> Lock<'_> {
        self.ask(|store, id| store.lock(id));
        Lock(self)
    }

    pub(crate) fn prefetch(&self) -> Result {
        let _lock = self.lock();
        self.ask(|store, id| store.start_upload(id)).unwrap_or(Ok(()))
    }

    pub(crate) fn start_download(&self) -> Result {
        self.ask(|store, id| store.start_download(id)).unwrap_or(Ok(()))
    }

    pub(crate) fn evict(&self) -> Result {
        self.ask(|store, id| store.evict(id)).unwrap_or(Ok(()))
    }

    /// `T` must be its type.
    pub(crate) fn host<T: Float>(&self) -> Result<HostMatrix<'_, T>> {
        let bytes = self.ask(|store, id| store.on_host(id, Access::Read)).transpose()?;
        // SAFETY: the bytes last until the object is written or dropped, and both need it exclusively.
        HostMatrix::within(self.form, bytes.map_or(&[], |bytes| unsafe { bytes.as_ref() }))
    }

    pub(crate) fn host_mut<T: Float>(&mut self) -> Result<&mut [T]> {
        let bytes = self.ask(|store, id| store.on_host(id, Access::Write)).transpose()?;
        // SAFETY: as in `host`. The device has no copy now, and making one needs a borrow of this.
        let bytes = bytes.map_or(&mut [][..], |mut bytes| unsafe { bytes.as_mut() });
        Ok(Arrays::within(self.form, bytes).values)
    }

    /// A lock for a kernel that writes it.
    pub(crate) fn write(&mut self) -> Result<(Lock<'_>, Placed)> {
        let lock = self.lock();
        lock.place(Access::Write).map(|placed| (lock, placed))
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.ask(|store, id| store.remove(id));
    }
}

/// Keeps a matrix from being evicted. An operation locks all of its operands before it loads one.
#[derive(Debug)]
pub(crate) struct Lock<'a>(&'a Object);

impl Lock<'_> {
    fn place(&self, access: Access) -> Result<Placed> {
        let address = self.0.ask(|store, id| store.on_device(id, access)).unwrap_or(Ok(0))?;
        Ok(Placed { form: self.0.form, address })
    }

    /// The matrix on the device, for kernels on the pool's stream to read while this lives.
    pub(crate) fn load(&self) -> Result<Placed> {
        self.place(Access::Read)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.0.ask(|store, id| store.unlock(id));
    }
}

/// Locked device memory for a result or for work. Kernels that are queued may outlast it.
#[derive(Debug)]
pub(crate) struct Output {
    object: Object,
    pub(crate) address: u64,
}

impl Output {
    pub(crate) fn placed(&self) -> Placed {
        Placed { form: self.object.form, address: self.address }
    }

    /// Makes it a matrix like any other, once the kernels that fill it are queued.
    pub(crate) fn finish(self) -> Object {
        drop(Lock(&self.object));
        self.object
    }
}

/// How a product of two sparse matrices trades time for memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    /// Memory follows the number of intermediate products.
    Fastest,
    /// Slower, with less.
    Lean,
    /// This fraction of the intermediate products at a time.
    Chunked(f32),
}

/// Operations that are queued on one stream. Those that return an [`Output`] wait for the stream,
/// to learn its size. Running short of resources is an error that `is_lack_of_room`.
///
/// # Safety
///
/// For every method: the matrices are the caller's until the stream has run the work, and have one
/// type and shapes that suit the operation. `c` overlaps no other. Sparse operands are well formed,
/// with ascending columns unless the method says otherwise.
pub(crate) trait Kernels: Send {
    /// `c = a b`, or `c += a b`. All are dense.
    unsafe fn multiply(
        &mut self,
        room: &Room,
        factors: [Placed; 2],
        c: Placed,
        accumulate: bool,
    ) -> Result;

    /// `c = a' a`, at half the work of a product. Both are dense, and not of a half type.
    unsafe fn gram(&mut self, room: &Room, a: Placed, c: Placed) -> Result;

    /// The scaled sum of dense matrices. A second scale of 0 leaves that term unread, and `c` is
    /// row-major. With a half type the terms are too.
    unsafe fn add(&mut self, room: &Room, terms: [(f64, Placed); 2], c: Placed) -> Result;

    /// As [`multiply`](Self::multiply), where `a` is sparse and may be read as its transpose.
    unsafe fn multiply_mixed(
        &mut self,
        room: &Room,
        a: (Placed, bool),
        b: Placed,
        c: Placed,
        accumulate: bool,
    ) -> Result;

    /// The product of two sparse matrices.
    unsafe fn multiply_sparse(
        &mut self,
        room: &Room,
        factors: [Placed; 2],
        method: Method,
    ) -> Result<Output>;

    /// The scaled sum of sparse matrices, which together store no more than an `i32` counts.
    unsafe fn add_sparse(&mut self, room: &Room, terms: [(f64, Placed); 2]) -> Result<Output>;

    /// `c = a'`, both sparse. The columns of `a` may be in any order, and those of `c` ascend.
    unsafe fn transpose_sparse(&mut self, room: &Room, a: Placed, c: Placed) -> Result;

    /// `c = a`, where `a` is sparse.
    unsafe fn expand(&mut self, room: &Room, a: Placed, c: Placed) -> Result;

    /// The values of a dense matrix that are not zero, with each row's columns in any order. `a`
    /// has no more values than an `i32` counts.
    unsafe fn compress(&mut self, room: &Room, a: Placed) -> Result<Output>;
}
