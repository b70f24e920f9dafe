//! Bulk conversion from `f32`, in nanoseconds an element.

use std::hint::black_box;

use anyhow::{Result, ensure};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tenure::convert;
use tenure::dtype::Element;

use crate::race::{per, race};
use crate::row::Row;

const SMALL: usize = (8 << 10) / size_of::<f32>();
const LARGE: usize = (64 << 20) / size_of::<f32>();
const REPEATS: usize = 100;

fn weights(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| random.f32() * 8.0 - 4.0).collect()
}

fn time<D>(repeats: usize, source: &[f32], target: &mut [D], work: fn(&[f32], &mut [D])) -> f64 {
    per(repeats * source.len(), || {
        (0..repeats).for_each(|_| work(black_box(source), black_box(&mut *target)));
    })
}

fn ours<D: Element>(source: &[f32], target: &mut [D]) {
    convert::slice(source, target).expect("equal lengths");
}

fn in_cache<D: Element>(peer: fn(&[f32], &mut [D]), target: f64) -> Result<Vec<Row>> {
    let source = weights(SMALL);
    let [mut first, mut second] = [(); 2].map(|()| vec![D::zeroed(); SMALL]);
    let [ours, theirs] = race(
        501,
        [&mut || time(REPEATS, &source, &mut first, ours), &mut || {
            time(REPEATS, &source, &mut second, peer)
        }],
    );
    ensure!(first == second, "the conversions to {} disagree", D::DTYPE);
    Ok(vec![Row::time("from 8 KiB of f32", "half", ours, theirs).target(target)])
}

pub fn to_f16() -> Result<Vec<Row>> {
    in_cache::<f16>(|source, target| target.convert_from_f32_slice(source), 3.0)
}

pub fn to_bf16() -> Result<Vec<Row>> {
    in_cache::<bf16>(|source, target| target.convert_from_f32_slice(source), 1.7)
}

pub fn large() -> Result<Vec<Row>> {
    let source = weights(LARGE);
    let (mut halves, mut brains) = (vec![f16::ONE; LARGE], vec![bf16::ONE; LARGE]);
    let mut copy = vec![1.0; LARGE];
    let [to_f16, to_bf16, memcpy] = race(
        31,
        [
            &mut || time(1, &source, &mut halves, ours),
            &mut || time(1, &source, &mut brains, ours),
            &mut || time(1, &source, &mut copy, |source, target| target.copy_from_slice(source)),
        ],
    );
    let agree = |index: usize| {
        (halves[index], brains[index]) == (f16::from_f32(copy[index]), bf16::from_f32(copy[index]))
    };
    ensure!((0..LARGE).all(agree), "the conversions disagree with half's");
    Ok(vec![
        Row::time("64 MiB of f32 to f16", "memcpy", to_f16, memcpy).target(1.0 / 1.25),
        Row::time("64 MiB of f32 to bf16", "memcpy", to_bf16, memcpy).target(1.0 / 1.25),
    ])
}
