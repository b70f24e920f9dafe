//! Summing a contiguous matrix through a view, which is made anew for each sum.

use std::hint::black_box;

use anyhow::{Result, ensure};
use tenure::dtype::Element;
use tenure::view::View;

use crate::race::{per, race};
use crate::row::Row;

const SHAPE: [usize; 2] = [256, 256];
const LEN: usize = SHAPE[0] * SHAPE[1];
const SUMS: usize = 20;

/// Both sides run the same loop, so they are level within the noise of a measurement.
const LEVEL: f64 = 0.97;

fn sums<T: Element>(values: &[T], add: impl Fn(T, &T) -> T + Copy) -> Result<Row> {
    let ours = || {
        let view = View::new(black_box(values), black_box(&SHAPE)).expect("the shape fits");
        view.iter().fold(T::zeroed(), add)
    };
    let theirs = || black_box(values).iter().fold(T::zeroed(), add);
    ensure!(ours() == theirs(), "the sums differ");
    let time = |sum: &dyn Fn() -> T| per(SUMS, || (0..SUMS).for_each(|_| _ = black_box(sum())));
    let [ours, theirs] = race(201, [&mut || time(&ours), &mut || time(&theirs)]);
    let variant = format!("sum of {} by {} {}", SHAPE[0], SHAPE[1], T::DTYPE);
    Ok(Row::time(&variant, "slice", ours, theirs).target(LEVEL))
}

pub fn run() -> Result<Vec<Row>> {
    let mut random = fastrand::Rng::with_seed(1);
    let floats: Vec<f32> = (0..LEN).map(|_| random.f32()).collect();
    // Floats are added in order, so only integers show whether the loop is vectorised.
    let integers: Vec<u32> = (0..LEN).map(|_| random.u32(..)).collect();
    Ok(vec![
        sums(&floats, |sum, value| sum + value)?,
        sums(&integers, |sum, &value| sum.wrapping_add(value))?,
    ])
}
