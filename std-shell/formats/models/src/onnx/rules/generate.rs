//! Operators that make a tensor out of a few numbers.

use super::call::{Call, MISSING, Result, Stuck, WRONG_RANK, axis, one, require};
use crate::onnx::kind::Kind;
use crate::onnx::tensor::{Dim, Shaped, count};

pub(super) fn constant(call: &Call) -> Result<Vec<Shaped>> {
    let &(name, attribute) = call.attributes.first().ok_or(MISSING)?;
    let ints = attribute.ints.iter().map(|&int| int as f64);
    let list = Shaped::vector(ints.chain(attribute.floats.iter().copied()));
    match (name, &attribute.tensor) {
        (_, Some(tensor)) => one(tensor.shaped.clone()),
        ("value_int" | "value_float", _) => one(Shaped::with(Vec::new(), list.values)),
        ("value_ints" | "value_floats", _) => one(list),
        _ => Ok(Vec::new()),
    }
}

pub(super) fn constant_kind(call: &Call) -> Kind {
    match call.attributes.first().map(|&(name, attribute)| (name, &attribute.tensor)) {
        Some((_, Some(tensor))) => tensor.kind,
        Some(("value_int" | "value_ints", _)) => Kind::I64,
        Some(("value_string" | "value_strings", _)) => Kind::STRING,
        _ => Kind::F32,
    }
}

pub(super) fn constant_of_shape(call: &Call) -> Result<Vec<Shaped>> {
    let fill = match call.attribute("value").and_then(|value| value.tensor.as_ref()) {
        Some(tensor) => tensor.shaped.values.as_ref().and_then(|values| values.first().copied()),
        None => Some(0.0),
    };
    one(Shaped::computed(call.ints(0)?, |_| fill))
}

pub(super) fn shape(call: &Call) -> Result<Vec<Shaped>> {
    let shape = call.shape(0)?;
    let rank = shape.len() as Dim;
    let place = |name, default| {
        let place: Dim = call.setting(name).unwrap_or(default);
        (if place < 0 { place + rank } else { place }).clamp(0, rank) as usize
    };
    let part = shape.get(place("start", 0)..place("end", rank)).unwrap_or_default();
    one(Shaped::vector(part.iter().map(|&len| len as f64)))
}

pub(super) fn size(call: &Call) -> Result<Vec<Shaped>> {
    let count = count(call.shape(0)?);
    one(Shaped::computed(Vec::new(), |_| Some(count as f64)))
}

pub(super) fn range(call: &Call) -> Result<Vec<Shaped>> {
    let number = |input| call.values(input)?.first().copied().ok_or(WRONG_RANK);
    let (start, limit, step) = (number(0)?, number(1)?, number(2)?);
    require(step != 0.0, Stuck::Invalid("its step is 0"))?;
    let len = ((limit - start) / step).ceil().max(0.0) as Dim;
    let is_exact = call.kind(0).is_integer();
    one(Shaped::computed(vec![len], |index| is_exact.then(|| start + index[0] as f64 * step)))
}

pub(super) fn one_hot(call: &Call) -> Result<Vec<Shaped>> {
    let mut shape = call.shape(0)?.to_vec();
    shape.insert(axis(call.setting("axis").unwrap_or(-1), shape.len() + 1)?, call.int(1)?);
    one(shape)
}

pub(super) fn random(call: &Call) -> Result<Vec<Shaped>> {
    one(call.settings("shape").ok_or(MISSING)?)
}

pub(super) fn multinomial(call: &Call) -> Result<Vec<Shaped>> {
    let [batch, _] = call.dims(0)?;
    one(vec![batch, call.setting("sample_size").unwrap_or(1)])
}

pub(super) fn window(call: &Call) -> Result<Vec<Shaped>> {
    one(vec![call.int(0)?])
}
