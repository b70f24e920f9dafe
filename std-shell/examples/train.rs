//! Trains a small network with `ndarray`, with every tensor in a workspace.
//!
//! The weights are kept across cycles, and each step is one cycle. After the first, a step asks
//! nothing of the heap or the system.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use ndarray::{ArrayView2, ArrayViewMut2, Axis, Zip};
use tenure::view::Tensor;
use tenure::{Error, Handle, Scope, Workspace};

const BATCH: usize = 64;
/// Two coordinates, and a constant that gives the hidden layer its biases.
const INPUTS: usize = 3;
const HIDDEN: usize = 16;
const STEPS: usize = 2000;
const RATE: f32 = 0.2;

thread_local! {
    static HEAP_REQUESTS: Cell<u64> = const { Cell::new(0) };
}

/// Counts by thread, so that a test harness's requests are left out.
struct Counting;

// SAFETY: `System` does the work, and the counter neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_REQUESTS.set(HEAP_REQUESTS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn matrix(tensor: &Tensor<impl Deref<Target = [f32]>>) -> ArrayView2<'_, f32> {
    tensor.view().into_ndarray().expect("two axes")
}

fn matrix_mut(tensor: &mut Tensor<impl DerefMut<Target = [f32]>>) -> ArrayViewMut2<'_, f32> {
    tensor.view_mut().into_ndarray().expect("two axes")
}

/// `sum += scale * left * right`. `ndarray`'s own product takes packing buffers from the heap.
fn add_product(
    mut sum: ArrayViewMut2<f32>,
    scale: f32,
    left: ArrayView2<f32>,
    right: ArrayView2<f32>,
) {
    Zip::from(sum.rows_mut()).and(left.rows()).for_each(|mut sum, left| {
        Zip::from(left).and(right.rows()).for_each(|&by, row| sum.scaled_add(scale * by, &row));
    });
}

struct Network {
    first: Handle<f32>,
    second: Handle<f32>,
    random: fastrand::Rng,
}

impl Network {
    fn new(workspace: &mut Workspace) -> Result<Self, Error> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut layer = |len| {
            let weights = workspace.keep(len)?;
            workspace.get_mut(weights)?.fill_with(|| random.f32() - 0.5);
            Ok::<_, Error>(weights)
        };
        Ok(Self { first: layer(INPUTS * HIDDEN)?, second: layer(HIDDEN)?, random })
    }

    /// One step of gradient descent towards `x * y`. Gives the mean squared error before it.
    fn step(&mut self, scope: &Scope<'_>) -> Result<f32, Error> {
        let mut first = Tensor::new(scope.get_mut(self.first)?, [INPUTS, HIDDEN])?;
        let mut second = Tensor::new(scope.get_mut(self.second)?, [HIDDEN, 1])?;

        let mut input = scope.zeros::<f32>([BATCH, INPUTS])?;
        input.fill_with(|| 2.0 * self.random.f32() - 1.0);
        input.view_mut().select(1, INPUTS - 1)?.fill(1.0);

        let mut hidden = scope.zeros::<f32>([BATCH, HIDDEN])?;
        add_product(matrix_mut(&mut hidden), 1.0, matrix(&input), matrix(&first));
        matrix_mut(&mut hidden).mapv_inplace(f32::tanh);

        let mut error = scope.zeros::<f32>([BATCH, 1])?;
        add_product(matrix_mut(&mut error), 1.0, matrix(&hidden), matrix(&second));
        Zip::from(matrix_mut(&mut error).remove_axis(Axis(1)))
            .and(matrix(&input).rows())
            .for_each(|error, point| *error -= point[0] * point[1]);

        let mut gradient = scope.zeros::<f32>([BATCH, HIDDEN])?;
        add_product(matrix_mut(&mut gradient), 1.0, matrix(&error), matrix(&second).t());
        matrix_mut(&mut gradient).zip_mut_with(&matrix(&hidden), |slope, h| *slope *= 1.0 - h * h);

        let scale = -RATE / BATCH as f32;
        add_product(matrix_mut(&mut second), scale, matrix(&hidden).t(), matrix(&error));
        add_product(matrix_mut(&mut first), scale, matrix(&input).t(), matrix(&gradient));
        Ok(error.iter().map(|error| error * error).sum::<f32>() / BATCH as f32)
    }
}

fn main() -> Result<(), Error> {
    let mut workspace = Workspace::new();
    let mut network = Network::new(&mut workspace)?;
    let first_loss = workspace.scope(|scope| network.step(scope))?;

    let (requests, calls) = (HEAP_REQUESTS.get(), workspace.counters().backing_calls);
    assert!(requests > 0, "the counter should have seen the workspace's bookkeeping");
    let mut loss = first_loss;
    for _ in 1..STEPS {
        loss = workspace.scope(|scope| network.step(scope))?;
    }
    let requests = HEAP_REQUESTS.get() - requests;
    let calls = workspace.counters().backing_calls - calls;

    println!("loss: {first_loss:.4} at the first step, {loss:.4} at step {STEPS}");
    println!("after the first step: {requests} heap allocations, {calls} calls for system memory");
    assert!(loss < first_loss / 10.0);
    assert_eq!((requests, calls), (0, 0));
    Ok(())
}

#[test]
fn the_loss_falls_and_later_steps_allocate_nothing() -> Result<(), Error> {
    main()
}
