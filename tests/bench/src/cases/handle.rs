//! Checked reads of 4,096 values in random order, by a single owner.

use std::hint::black_box;

use anyhow::Result;
use slotmap::SlotMap;
use tenure::handle::{HandleArena, HandlePool, SharedHandleArena};
use tenure::memory::Heap;

use crate::race::{per, race};
use crate::row::Row;

const VALUES: usize = 4096;
const PASSES: usize = 20;
const CAPACITY: usize = 128 * 1024;

/// One key for each value, in the same shuffled order for every contender.
fn keys<K, E>(insert: impl FnMut(u64) -> Result<K, E>) -> Result<Vec<K>, E> {
    let mut keys = (0..VALUES as u64).map(insert).collect::<Result<Vec<K>, E>>()?;
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    Ok(keys)
}

#[inline(always)]
fn read_all<S, K: Copy>(store: &S, keys: &[K], read: impl Fn(&S, K) -> u64) -> f64 {
    per(PASSES * keys.len(), || {
        for _ in 0..PASSES {
            let store = black_box(store);
            let sum: u64 = keys.iter().map(|&key| read(store, key)).sum();
            assert_eq!(sum as usize, VALUES * (VALUES - 1) / 2);
        }
    })
}

pub fn run() -> Result<Vec<Row>> {
    let mut arena = HandleArena::new(Heap::new(CAPACITY)?);
    let in_arena = keys(|value| arena.copied(&[value]))?;
    let mut pool = HandlePool::<_, { VALUES + 3 }>::new(Heap::new(CAPACITY)?)?;
    let in_pool = keys(|value| pool.copied(&[value]))?;
    let shared = SharedHandleArena::new(Heap::new(CAPACITY)?);
    let in_shared = keys(|value| shared.copied(&[value]))?;
    let mut values = SlotMap::with_capacity(VALUES);
    let in_values = keys(|value| anyhow::Ok(values.insert(value)))?;
    // A handle names a slice of any length, which slotmap can hold only behind a pointer.
    let mut slices = SlotMap::with_capacity(VALUES);
    let in_slices = keys(|value| anyhow::Ok(slices.insert(Box::<[u64]>::from([value]))))?;

    let [arena, pool, shared, values, slices] = race(
        501,
        [
            &mut || read_all(&arena, &in_arena, |arena, key| arena.get(key).expect("live")[0]),
            &mut || read_all(&pool, &in_pool, |pool, key| pool.get(key).expect("live")[0]),
            &mut || read_all(&shared, &in_shared, |arena, key| arena.get(key).expect("live")[0]),
            &mut || read_all(&values, &in_values, |map, key| *map.get(key).expect("live")),
            &mut || read_all(&slices, &in_slices, |map, key| map.get(key).expect("live")[0]),
        ],
    );
    Ok(vec![
        Row::time("arena", "slotmap", arena, values).target(1.0 / 1.5),
        Row::time("pool", "slotmap", pool, values).target(1.0 / 1.5),
        Row::time("arena", "slotmap of boxed slices", arena, slices),
        Row::time("pool", "slotmap of boxed slices", pool, slices),
        Row::time("shared arena, with a guard", "slotmap", shared, values),
    ])
}
