//! Sequences of tensors. A sequence is planned as one buffer that holds its parts end to end.

use super::call::{
    Call, MISSING, Result, Stuck, WRONG_RANK, axis, divide_up, one, positive, require,
};
use crate::onnx::tensor::{Dim, Shaped, count, fault};

const MOST_PARTS: usize = 4096;

fn sequence(parts: impl IntoIterator<Item = Vec<Dim>>) -> Result<Vec<Shaped>> {
    let parts: Vec<_> = parts.into_iter().take(MOST_PARTS + 1).collect();
    if parts.len() > MOST_PARTS {
        return Err(Stuck::Unknown(format!("it is a sequence of over {MOST_PARTS} tensors")));
    }
    require(
        parts.iter().all(|part| fault(part).is_none()),
        Stuck::Invalid("a part's length is out of range"),
    )?;
    let shape = vec![parts.iter().map(|part| count(part)).sum()];
    one(Shaped { shape, values: None, parts: Some(parts.into()) })
}

fn parts<'c>(call: &'c Call) -> Result<&'c [Vec<Dim>]> {
    call.input(0)?.parts.as_deref().ok_or_else(|| call.depends_on("parts", 0))
}

pub(super) fn construct(call: &Call) -> Result<Vec<Shaped>> {
    let shapes = (0..call.inputs.len()).map(|input| call.shape(input).map(<[Dim]>::to_vec));
    sequence(shapes.collect::<Result<Vec<_>>>()?)
}

pub(super) fn split(call: &Call) -> Result<Vec<Shaped>> {
    let (shape, axis) = (call.shape(0)?, call.axis(0)?);
    let part = |len: Option<Dim>| [&shape[..axis], len.as_slice(), &shape[axis + 1..]].concat();
    if !call.has(1) {
        let len = (call.setting("keepdims") != Some(0)).then_some(1);
        sequence((0..shape[axis]).map(|_| part(len)))
    } else if call.shape(1)?.is_empty() {
        let len = positive(call.int(1)?)?;
        sequence(
            (0..divide_up(shape[axis], len)).map(|at| part(Some(len.min(shape[axis] - at * len)))),
        )
    } else {
        sequence(call.ints(1)?.into_iter().map(|len| part(Some(len))))
    }
}

pub(super) fn insert(call: &Call) -> Result<Vec<Shaped>> {
    let mut parts = parts(call)?.to_vec();
    let end = parts.len() as Dim;
    let place = if call.has(2) { call.int(2)? } else { end };
    let place = if place == end { parts.len() } else { axis(place, parts.len())? };
    parts.insert(place, call.shape(1)?.to_vec());
    sequence(parts)
}

pub(super) fn at(call: &Call) -> Result<Vec<Shaped>> {
    let parts = parts(call)?;
    // In a loop the position is not known, and does not matter if the parts are alike.
    let are_alike = parts.iter().all(|part| *part == parts[0]);
    one(parts[axis(if are_alike { 0 } else { call.int(1)? }, parts.len())?].clone())
}

pub(super) fn length(call: &Call) -> Result<Vec<Shaped>> {
    let len = parts(call)?.len();
    one(Shaped::computed(Vec::new(), |_| Some(len as f64)))
}

pub(super) fn concat(call: &Call) -> Result<Vec<Shaped>> {
    let (parts, place) = (parts(call)?, call.setting("axis").ok_or(MISSING)?);
    let mut shape = parts.first().ok_or(MISSING)?.clone();
    if call.flag("new_axis") {
        shape.insert(axis(place, shape.len() + 1)?, parts.len() as Dim);
    } else {
        let axis = axis(place, shape.len())?;
        shape[axis] =
            parts.iter().map(|part| part.get(axis)).sum::<Option<Dim>>().ok_or(WRONG_RANK)?;
    }
    one(shape)
}
