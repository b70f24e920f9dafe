//! Chains of views against a plain model, which lists every element's offset.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenure_core::convert::Scalar;
use tenure_core::view::{AnyView, View, ViewError, ViewMut};

const MEMORY: usize = 200;

#[derive(Clone, Debug)]
struct Model {
    shape: Vec<usize>,
    /// In row-major order.
    offsets: Vec<usize>,
}

fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |heads, &size| {
        heads.iter().flat_map(|head| (0..size).map(|i| [head, &[i][..]].concat())).collect()
    })
}

#[derive(Clone, Debug)]
enum Op {
    Slice(usize, usize, usize),
    Step(usize, usize),
    Select(usize, usize),
    Swap(usize, usize),
    Transpose,
    /// Merges an axis with the next, and splits the result so that the first has this size.
    Regroup(usize, usize),
    Flatten,
}

impl Model {
    fn strided(offset: usize, shape: &[usize], strides: &[usize]) -> Self {
        let dot = |index: &Vec<usize>| index.iter().zip(strides).map(|(i, s)| i * s).sum::<usize>();
        let offsets = indices(shape).iter().map(|index| offset + dot(index)).collect();
        Self { shape: shape.to_vec(), offsets }
    }

    fn at(&self, index: &[usize]) -> usize {
        self.offsets[index.iter().zip(&self.shape).fold(0, |at, (i, size)| at * size + i)]
    }

    /// Edits the shape, and says which old index each new one stands for.
    fn map(&self, edit: impl Fn(&mut Vec<usize>), source: impl Fn(&mut Vec<usize>)) -> Self {
        let mut shape = self.shape.clone();
        edit(&mut shape);
        let offsets = indices(&shape).into_iter().map(|mut index| {
            source(&mut index);
            self.at(&index)
        });
        Self { offsets: offsets.collect(), shape }
    }

    /// `None` unless some strides give the same offsets.
    fn reshape(&self, shape: &[usize]) -> Option<Self> {
        (shape.iter().product::<usize>() == self.offsets.len()).then_some(())?;
        let new = Self { shape: shape.to_vec(), offsets: self.offsets.clone() };
        let Some(&first) = new.offsets.first() else { return Some(new) };
        let strides = (0..shape.len()).map(|axis| {
            let unit = (0..shape.len()).map(|other| usize::from(other == axis && shape[axis] > 1));
            new.at(&unit.collect::<Vec<_>>()).checked_sub(first)
        });
        let strides = strides.collect::<Option<Vec<_>>>()?;
        (Self::strided(first, shape, &strides).offsets == new.offsets).then_some(new)
    }

    fn apply(&self, op: &Op) -> Option<Self> {
        let size = |axis: usize| self.shape.get(axis).copied();
        match *op {
            Op::Slice(axis, start, end) => (start <= end && end <= size(axis)?)
                .then(|| self.map(|shape| shape[axis] = end - start, |index| index[axis] += start)),
            Op::Step(axis, step) => {
                let size = size(axis).filter(|_| step > 0)?.div_ceil(step);
                Some(self.map(|shape| shape[axis] = size, |index| index[axis] *= step))
            }
            Op::Select(axis, at) => (at < size(axis)?)
                .then(|| self.map(|shape| _ = shape.remove(axis), |index| index.insert(axis, at))),
            Op::Swap(a, b) => {
                size(a.max(b)).map(|_| self.map(|shape| shape.swap(a, b), |index| index.swap(a, b)))
            }
            Op::Transpose => Some(self.map(|shape| shape.reverse(), |index| index.reverse())),
            Op::Regroup(axis, size) => self.reshape(&regrouped(&self.shape, axis, size)),
            Op::Flatten => self.reshape(&[self.offsets.len()]),
        }
    }
}

fn regrouped(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    let (before, rest) = shape.split_at(axis.min(shape.len()));
    let (merged, after) = rest.split_at(rest.len().min(2));
    [before, &[size, merged.iter().product::<usize>() / size], after].concat()
}

macro_rules! apply {
    ($view:expr, $op:expr) => {{
        let view = $view;
        let shape = view.shape().to_vec();
        match *$op {
            Op::Slice(axis, start, end) => view.slice(axis, start..end),
            Op::Step(axis, step) => view.step_by(axis, step),
            Op::Select(axis, at) => view.select(axis, at),
            Op::Swap(a, b) => {
                let mut order: Vec<_> = (0..shape.len().max(a.max(b) + 1)).collect();
                order.swap(a, b);
                view.permute(&order)
            }
            Op::Transpose => Ok(view.transpose()),
            Op::Regroup(axis, size) => view.reshape(&regrouped(&shape, axis, size)),
            Op::Flatten => view.reshape(&[shape.iter().product()]),
        }
    }};
}

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let axis = || 0..4usize;
    let op = prop_oneof![
        (axis(), 0..3usize, 1..5usize).prop_map(|(axis, start, end)| Op::Slice(axis, start, end)),
        (axis(), 0..4usize).prop_map(|(axis, step)| Op::Step(axis, step)),
        (axis(), 0..4usize).prop_map(|(axis, at)| Op::Select(axis, at)),
        (axis(), axis()).prop_map(|(a, b)| Op::Swap(a, b)),
        Just(Op::Transpose),
        (axis(), 1..5usize).prop_map(|(axis, size)| Op::Regroup(axis, size)),
        Just(Op::Flatten),
    ];
    vec(op, 0..8)
}

/// An offset, a shape and strides, which may overlap or leave the memory.
fn layouts() -> impl Strategy<Value = (usize, Vec<usize>, Vec<usize>)> {
    let size = prop_oneof![1 => Just(0), 20 => 1..5usize];
    let stride = proptest::sample::select(&[0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 48][..]);
    (0..40usize, vec((size, stride), 0..5)).prop_map(|(offset, axes)| {
        let (shape, strides) = axes.into_iter().unzip();
        (offset, shape, strides)
    })
}

/// Each value is its own offset.
fn memory() -> Vec<u32> {
    (0..MEMORY as u32).collect()
}

fn check(view: View<'_, u32>, model: &Model) {
    let expected: Vec<u32> = model.offsets.iter().map(|&offset| offset as u32).collect();
    assert_eq!((view.shape(), view.iter().len()), (&model.shape[..], expected.len()));
    assert!(view.iter().eq(&expected));
    let mut rest = view.iter();
    let mut folded = Vec::from_iter(rest.next().copied());
    rest.for_each(|&value| folded.push(value));
    assert_eq!(folded, expected);
    let by_index = indices(&model.shape).into_iter().map(|index| view.get(&index).unwrap());
    assert!(by_index.eq(expected.iter().copied()));
    let is_contiguous = expected.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    assert_eq!(view.as_slice(), is_contiguous.then_some(&expected[..]));
    assert!(model.offsets.first().is_none_or(|&first| first == view.offset()));

    let any = AnyView::from(view);
    assert!(any.iter().eq(expected.iter().map(|&value| Scalar::from(value))));
    for start in [0, expected.len() / 3, expected.len()] {
        let part = &expected[start..(start + 7).min(expected.len())];
        let mut bytes = vec![0; size_of_val(part)];
        any.read_bytes(start, &mut bytes).unwrap();
        assert_eq!(bytes, bytemuck::cast_slice::<u32, u8>(part));
    }
}

proptest! {
    #![proptest_config(Config {
        cases: if cfg!(miri) { 6 } else { 4000 },
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_chain_of_views_reads_what_the_model_does(
        (offset, shape, strides) in layouts(),
        ops in ops(),
    ) {
        let memory = memory();
        let mut model = Model::strided(offset, &shape, &strides);
        let made = View::with_strides(&memory, offset, &shape, &strides);
        assert_eq!(made.is_ok(), model.offsets.iter().all(|&offset| offset < MEMORY));
        let Ok(mut view) = made else { return Ok(()) };
        check(view, &model);
        for op in &ops {
            match (apply!(view, op), model.apply(op)) {
                (Ok(next), Some(expected)) => (view, model) = (next, expected),
                (Err(_), None) => continue,
                differing => panic!("{op:?}: {differing:?}"),
            }
            check(view, &model);
        }
    }

    #[test]
    fn a_mutable_view_that_would_overlap_is_refused((offset, shape, strides) in layouts()) {
        let model = Model::strided(offset, &shape, &strides);
        let overlaps = model.offsets.iter().collect::<HashSet<_>>().len() < model.offsets.len();
        let made = ViewMut::with_strides(&mut [0u8; 1000], offset, &shape, &strides).map(drop);
        assert!(!overlaps || made == Err(ViewError::Overlap));
    }

    #[test]
    fn the_parts_of_a_split_write_their_own_elements_and_no_others(
        shape in vec(1..5usize, 1..4),
        ops in ops(),
        (axis, index) in (0..2usize, 0..4usize),
    ) {
        let mut memory = vec![0u32; shape.iter().product()];
        let mut expected = memory.clone();
        let mut model = Model { shape: shape.clone(), offsets: (0..memory.len()).collect() };
        let mut view = ViewMut::new(&mut memory, &shape).unwrap();
        for op in &ops {
            if let Some(next) = model.apply(op) {
                view = apply!(view, op).unwrap();
                model = next;
            }
        }
        // Whatever was derived from a mutable view can be made directly.
        let mut elsewhere = expected.clone();
        ViewMut::with_strides(&mut elsewhere, view.offset(), view.shape(), view.strides()).unwrap();

        let Some(first) = model.apply(&Op::Slice(axis, 0, index)) else {
            assert!(view.split_at(axis, index).is_err());
            return Ok(());
        };
        let second = model.apply(&Op::Slice(axis, index, model.shape[axis])).unwrap();
        let (before, mut after) = view.split_at(axis, index).unwrap();
        let held: Vec<&mut u32> = before.into_iter().collect();
        let counting: Vec<u32> = (100..).take(after.len()).collect();
        after.copy_from(counting[..].into()).unwrap();
        held.into_iter().for_each(|value| *value += 1);
        first.offsets.iter().for_each(|&offset| expected[offset] = 1);
        second.offsets.iter().zip(counting).for_each(|(&offset, value)| expected[offset] = value);
        assert_eq!(memory, expected);
    }
}
