//! Reductions and normalisations.

use super::call::{Call, Result, WRONG_RANK, axes, one, several};
use crate::onnx::tensor::{Dim, Shaped, count};

fn without(shape: &[Dim], axes: &[usize], keeps_rank: bool) -> Vec<Dim> {
    let len = |(axis, &len)| if axes.contains(&axis) { keeps_rank.then_some(1) } else { Some(len) };
    shape.iter().enumerate().filter_map(len).collect()
}

pub(super) fn reduce(call: &Call) -> Result<Vec<Shaped>> {
    let (data, listed) = (call.input(0)?, call.list("axes", 1)?.filter(|list| !list.is_empty()));
    if listed.is_none() && call.flag("noop_with_empty_axes") {
        return one(data.shape.clone());
    }
    let shape =
        without(&data.shape, &axes(listed, data.shape.len())?, call.setting("keepdims") != Some(0));
    let is_total = count(&shape) == 1;
    one(Shaped::computed(shape, |_| {
        let values = data.values.as_ref().filter(|_| is_total)?.iter().copied();
        match call.node.operator {
            "ReduceMax" => values.reduce(f64::max),
            "ReduceMin" => values.reduce(f64::min),
            "ReduceProd" => Some(values.product()),
            "ReduceSum" => Some(values.sum()),
            _ => None,
        }
    }))
}

pub(super) fn arg(call: &Call) -> Result<Vec<Shaped>> {
    one(without(call.shape(0)?, &[call.axis(0)?], call.setting("keepdims") != Some(0)))
}

pub(super) fn global_pool(call: &Call) -> Result<Vec<Shaped>> {
    let (shape, first) = (call.shape(0)?, if call.flag("channels_last") { 1 } else { 2 });
    let spatial: Vec<_> = (first..).take(shape.len().saturating_sub(2)).collect();
    one(without(shape, &spatial, true))
}

pub(super) fn layer_normalization(call: &Call) -> Result<Vec<Shaped>> {
    let shape = call.shape(0)?;
    let statistic = without(shape, &(call.axis(-1)?..shape.len()).collect::<Vec<_>>(), true);
    several([shape.to_vec(), statistic.clone(), statistic])
}

pub(super) fn batch_normalization(call: &Call) -> Result<Vec<Shaped>> {
    let shape = call.shape(0)?;
    let statistic = || vec![shape.get(1).copied().unwrap_or(1)];
    several([shape.to_vec(), statistic(), statistic(), statistic(), statistic()])
}

pub(super) fn loss(call: &Call) -> Result<Vec<Shaped>> {
    let scores = call.shape(0)?;
    scores.get(1).ok_or(WRONG_RANK)?;
    let loss =
        if call.word("reduction") == b"none" { without(scores, &[1], false) } else { Vec::new() };
    several([loss, scores.to_vec()])
}
