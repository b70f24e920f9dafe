//! Operators that move elements without changing them.

use super::call::{
    Call, MISSING, Result, Stuck, WRONG_RANK, axes, axis, broadcast, one, positive, require,
};
use crate::onnx::tensor::{Dim, Shaped, count};

fn reshaped(call: &Call, shape: Vec<Dim>) -> Result<Vec<Shaped>> {
    one(Shaped::with(shape, call.input(0)?.values.clone()))
}

pub(super) fn identity(call: &Call) -> Result<Vec<Shaped>> {
    one(call.input(0)?.clone())
}

pub(super) fn reshape(call: &Call) -> Result<Vec<Shaped>> {
    let (old, mut shape) = (call.shape(0)?, call.list("shape", 1)?.ok_or(MISSING)?);
    if !call.flag("allowzero") {
        for (index, len) in shape.iter_mut().enumerate().filter(|(_, len)| **len == 0) {
            *len = *old.get(index).ok_or(WRONG_RANK)?;
        }
    }
    if let Some(open) = shape.iter().position(|&len| len == -1) {
        shape[open] = 1;
        shape[open] = count(old).checked_div(count(&shape)).unwrap_or(0);
    }
    require(
        count(&shape) == count(old),
        Stuck::Invalid("the new shape has another number of elements"),
    )?;
    reshaped(call, shape)
}

pub(super) fn flatten(call: &Call) -> Result<Vec<Shaped>> {
    let (shape, cut) = (call.shape(0)?, call.setting("axis").unwrap_or(1));
    let cut = if cut == shape.len() as Dim { shape.len() } else { axis(cut, shape.len())? };
    reshaped(call, vec![count(&shape[..cut]), count(&shape[cut..])])
}

pub(super) fn squeeze(call: &Call) -> Result<Vec<Shaped>> {
    let (old, listed) = (call.shape(0)?, call.list("axes", 1)?.filter(|list| !list.is_empty()));
    let takes_any = listed.is_none();
    let axes = axes(listed, old.len())?;
    require(
        takes_any || axes.iter().all(|&axis| old[axis] == 1),
        Stuck::Invalid("an axis is not of length 1"),
    )?;
    let kept = old.iter().enumerate().filter(|&(axis, &len)| len != 1 || !axes.contains(&axis));
    reshaped(call, kept.map(|(_, &len)| len).collect())
}

pub(super) fn unsqueeze(call: &Call) -> Result<Vec<Shaped>> {
    let (mut shape, listed) = (call.shape(0)?.to_vec(), call.list("axes", 1)?.ok_or(MISSING)?);
    let rank = shape.len() + listed.len();
    let mut axes = axes(Some(listed), rank)?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    reshaped(call, shape)
}

pub(super) fn transpose(call: &Call) -> Result<Vec<Shaped>> {
    let data = call.input(0)?;
    let rank = data.shape.len();
    let order = call.settings("perm").unwrap_or_else(|| (0..rank as Dim).rev().collect());
    require(order.len() == rank, WRONG_RANK)?;
    let order = axes(Some(order), rank)?;
    one(Shaped::computed(order.iter().map(|&axis| data.shape[axis]).collect(), |index| {
        let mut source = vec![0; rank];
        order.iter().zip(index).for_each(|(&axis, &place)| source[axis] = place);
        data.at(&source)
    }))
}

pub(super) fn concat(call: &Call) -> Result<Vec<Shaped>> {
    join(call, 0..call.inputs.len())
}

pub(super) fn join(call: &Call, inputs: impl Iterator<Item = usize>) -> Result<Vec<Shaped>> {
    let mut parts = inputs.map(|input| call.input(input)).collect::<Result<Vec<_>>>()?;
    // Runtimes pass over an empty part, whatever its other dimensions are.
    if parts.iter().any(|part| count(&part.shape) != 0) {
        parts.retain(|part| count(&part.shape) != 0);
    }
    let mut shape = parts.first().ok_or(MISSING)?.shape.clone();
    let axis = axis(call.setting("axis").unwrap_or(1), shape.len())?;
    shape[axis] = 0;
    for part in &parts {
        let agrees = |index| index == axis || part.shape[index] == shape[index];
        let fits = part.shape.len() == shape.len() && (0..shape.len()).all(agrees);
        require(fits, Stuck::Invalid("they differ in another dimension than the one joined"))?;
        shape[axis] += part.shape[axis];
    }
    one(Shaped::computed(shape, |index| {
        let mut index = index.to_vec();
        for part in &parts {
            if index[axis] < part.shape[axis] {
                return part.at(&index);
            }
            index[axis] -= part.shape[axis];
        }
        None
    }))
}

pub(super) fn expand(call: &Call) -> Result<Vec<Shaped>> {
    let data = call.input(0)?;
    one(Shaped::computed(broadcast(&data.shape, &call.ints(1)?)?, |index| data.at(index)))
}

pub(super) fn tile(call: &Call) -> Result<Vec<Shaped>> {
    let (data, repeats) = (call.input(0)?, call.ints(1)?);
    require(repeats.len() == data.shape.len(), WRONG_RANK)?;
    one(Shaped::computed(
        data.shape.iter().zip(repeats).map(|(len, times)| len * times).collect(),
        |index| {
            data.at(&index
                .iter()
                .zip(&data.shape)
                .map(|(place, len)| place % len)
                .collect::<Vec<_>>())
        },
    ))
}

pub(super) fn pad(call: &Call) -> Result<Vec<Shaped>> {
    let data = call.input(0)?;
    let pads = call.list("pads", 1)?.or(call.settings("paddings")).ok_or(MISSING)?;
    let axes = axes(call.list("axes", 3)?, data.shape.len())?;
    require(pads.len() == 2 * axes.len(), WRONG_RANK)?;
    let mut shape = data.shape.clone();
    for (index, &axis) in axes.iter().enumerate() {
        shape[axis] += pads[index] + pads[axes.len() + index];
    }
    one(shape)
}

pub(super) fn shuffle(call: &Call) -> Result<Vec<Shaped>> {
    let [batch, channels, height, width] = call.dims(0)?;
    let block = positive(call.setting("blocksize").ok_or(MISSING)?)?;
    one(match call.node.operator {
        "DepthToSpace" => vec![batch, channels / (block * block), height * block, width * block],
        _ => vec![batch, channels.saturating_mul(block * block), height / block, width / block],
    })
}
