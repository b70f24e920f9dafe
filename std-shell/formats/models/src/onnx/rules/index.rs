//! Operators that pick some of a tensor's elements.

use super::call::{
    Call, MISSING, Result, Stuck, WRONG_RANK, axes, divide_up, one, positive, require, several,
};
use crate::onnx::tensor::{Dim, Shaped, count};

/// A negative index counts from the end.
fn place(index: f64, len: Dim) -> Option<Dim> {
    let index = index as Dim;
    Some(if index < 0 { index + len } else { index }).filter(|index| (0..len).contains(index))
}

pub(super) fn gather(call: &Call) -> Result<Vec<Shaped>> {
    let (data, indices) = (call.input(0)?, call.input(1)?);
    let axis = call.axis(call.setting("gather_axis").unwrap_or(0))?;
    let shape = [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat();
    one(Shaped::computed(shape, |index| {
        let (chosen, after) = index[axis..].split_at(indices.shape.len());
        data.at(&[&index[..axis], &[place(indices.at(chosen)?, data.shape[axis])?], after].concat())
    }))
}

pub(super) fn gather_elements(call: &Call) -> Result<Vec<Shaped>> {
    one(call.shape(1)?.to_vec())
}

pub(super) fn gather_nd(call: &Call) -> Result<Vec<Shaped>> {
    let (&depth, outer) = call.shape(1)?.split_last().ok_or(WRONG_RANK)?;
    let used =
        usize::try_from(depth + call.setting("batch_dims").unwrap_or(0)).map_err(|_| WRONG_RANK)?;
    one([outer, call.shape(0)?.get(used..).ok_or(WRONG_RANK)?].concat())
}

/// Exporters change one dimension of a shape this way, so the values of a vector are followed.
pub(super) fn scatter_nd(call: &Call) -> Result<Vec<Shaped>> {
    let data = call.input(0)?;
    let is_plain = data.shape.len() == 1 && matches!(call.word("reduction"), b"" | b"none");
    let changes = call.values(1).ok().zip(call.values(2).ok()).filter(|_| is_plain);
    one(Shaped::computed(data.shape.clone(), |index| {
        let (indices, updates) = changes?;
        match indices.iter().rposition(|&at| place(at, data.shape[0]) == Some(index[0])) {
            Some(change) => updates.get(change).copied(),
            None => data.at(index),
        }
    }))
}

pub(super) fn slice(call: &Call) -> Result<Vec<Shaped>> {
    let data = call.input(0)?;
    let (starts, ends) =
        (call.list("starts", 1)?.ok_or(MISSING)?, call.list("ends", 2)?.ok_or(MISSING)?);
    let listed = call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as Dim).collect());
    let axes = axes(Some(listed), data.shape.len())?;
    let steps = call.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    require([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], WRONG_RANK)?;

    let (mut shape, mut walks) = (data.shape.clone(), vec![(0, 1); data.shape.len()]);
    for (index, &axis) in axes.iter().enumerate() {
        let (len, step) = (shape[axis], steps[index]);
        let [start, end] =
            [starts[index], ends[index]].map(|at| if at < 0 { at + len } else { at });
        let (start, distance) = if step > 0 {
            (start.clamp(0, len), end.clamp(0, len) - start.clamp(0, len))
        } else {
            let start = start.max(0).min(len - 1);
            (start, start - end.clamp(-1, len - 1))
        };
        shape[axis] = divide_up(distance, positive(step.abs())?).max(0);
        walks[axis] = (start, step);
    }
    one(Shaped::computed(shape, |index| {
        let source = index.iter().zip(&walks).map(|(place, (start, step))| start + place * step);
        data.at(&source.collect::<Vec<_>>())
    }))
}

pub(super) fn split(call: &Call) -> Result<Vec<Shaped>> {
    let (data, axis) = (call.input(0)?, call.axis(0)?);
    let (len, parts) = (data.shape[axis], positive(call.node.outputs.len() as Dim)?);
    let even = divide_up(len, parts);
    let evenly = || (0..parts).map(|part| (len - part * even).clamp(0, even)).collect();
    let lens: Vec<_> = call.list("split", 1)?.unwrap_or_else(evenly);
    let is_whole = lens.len() as Dim == parts && lens.iter().sum::<Dim>() == len;
    require(is_whole, Stuck::Invalid("the parts do not add up to the whole"))?;
    let mut start = 0;
    let part = |len| {
        let mut shape = data.shape.clone();
        shape[axis] = len;
        let part = Shaped::computed(shape, |index| {
            data.at(&[&index[..axis], &[start + index[axis]], &index[axis + 1..]].concat())
        });
        start += len;
        part
    };
    Ok(lens.into_iter().map(part).collect())
}

pub(super) fn top_k(call: &Call) -> Result<Vec<Shaped>> {
    let mut shape = call.shape(0)?.to_vec();
    shape[call.axis(-1)?] = *call.list("k", 1)?.ok_or(MISSING)?.first().ok_or(MISSING)?;
    several([shape.clone(), shape])
}

/// How many elements of an input are not zero.
fn selected(call: &Call, input: usize) -> Result<Dim> {
    match call.values(input) {
        Ok(values) => Ok(values.iter().filter(|&&value| value != 0.0).count() as Dim),
        Err(_) if call.worst_case => Ok(count(call.shape(input)?)),
        Err(stuck) => Err(stuck),
    }
}

pub(super) fn non_zero(call: &Call) -> Result<Vec<Shaped>> {
    let input = call.input(0)?;
    let shape = vec![input.shape.len().max(1) as Dim, selected(call, 0)?];
    one(Shaped::computed(shape, |index| {
        let values = input.values.as_ref().filter(|_| input.shape.len() == 1)?;
        (0..)
            .zip(values.iter())
            .filter(|(_, value)| **value != 0.0)
            .nth(index[1] as usize)
            .map(|(at, _)| at.into())
    }))
}

pub(super) fn compress(call: &Call) -> Result<Vec<Shaped>> {
    if call.setting("axis").is_none() {
        return one(vec![selected(call, 1)?]);
    }
    let mut shape = call.shape(0)?.to_vec();
    shape[call.axis(0)?] = selected(call, 1)?;
    one(shape)
}

pub(super) fn non_max_suppression(call: &Call) -> Result<Vec<Shaped>> {
    require(call.worst_case, call.depends_on("values", 1))?;
    let [batch, classes, boxes] = call.dims(1)?;
    let most = if call.has(2) { call.int(2).unwrap_or(boxes) } else { 0 };
    one(vec![batch * classes * most.clamp(0, boxes), 3])
}
