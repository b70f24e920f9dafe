//! The shape of an operator's output, from its inputs.

use super::window::Window;
use super::{Call, product};
use crate::tflite::file::builtin::Builtin::*;

/// `None` if the operator has no rule, or its inputs do not suit it.
pub(crate) fn infer(call: Call) -> Option<Vec<u64>> {
    let builtin = call.operator.builtin;
    let shape = |index| Some(&call.input(index)?.shape[..]);
    let values = |index| call.input(index)?.values();
    let first = shape(0)?;
    let axis = |axis: i64| position(axis, first.len());
    Some(match builtin {
        _ if builtin.is_unary() => first.to_vec(),
        _ if builtin.is_binary() => broadcast(first, shape(1)?)?,
        _ if builtin.has_window() => Window::of(call)?.output_shape(),
        ADD_N | CUMSUM | L2_NORMALIZATION | LOG_SOFTMAX | REVERSE_V2 | SOFTMAX | ZEROS_LIKE => {
            first.to_vec()
        }
        EQUAL | GREATER | GREATER_EQUAL | LESS | LESS_EQUAL | NOT_EQUAL => {
            broadcast(first, shape(1)?)?
        }
        SELECT_V2 => broadcast(&broadcast(first, shape(1)?)?, shape(2)?)?,
        RESHAPE => reshaped(call)?,
        SQUEEZE => {
            let listed = call.operator.options.map(|table| table.ints(0)).transpose().ok()?;
            let axes = listed.into_iter().flatten().take(8).map(|it| axis(it.into()));
            let axes: Vec<_> = axes.collect::<Option<_>>()?;
            let stays =
                |&(at, &len): &(usize, &u64)| len != 1 || !(axes.is_empty() || axes.contains(&at));
            first.iter().enumerate().filter(stays).map(|(_, &len)| len).collect()
        }
        EXPAND_DIMS => {
            let at = position(*values(1)?.first()?, first.len() + 1)?;
            [&first[..at], &[1], &first[at..]].concat()
        }
        FULLY_CONNECTED => {
            let &[units, depth] = shape(1)? else { return None };
            let rows = [exact(product(first), depth)?];
            let keeps_rank = call.flag(2) && first.last() == Some(&depth);
            [if keeps_rank { first.split_last()?.1 } else { &rows }, &[units]].concat()
        }
        BATCH_MATMUL => {
            let (left, right) =
                (first.split_last_chunk::<2>()?, shape(1)?.split_last_chunk::<2>()?);
            let sides = [left.1[usize::from(call.flag(0))], right.1[usize::from(!call.flag(1))]];
            [&broadcast(left.0, right.0)?[..], &sides].concat()
        }
        CONCATENATION => {
            let (at, mut joined) = (axis(call.option(0, 0)?.into())?, first.to_vec());
            for index in 1..call.operator.inputs.len() {
                joined[at] = joined[at].checked_add(*shape(index)?.get(at)?)?;
            }
            joined
        }
        MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN | ARG_MAX | ARG_MIN => {
            let axes: Vec<_> = values(1)?.into_iter().map(axis).collect::<Option<_>>()?;
            let keeps_rank = call.flag(0) && !matches!(builtin, ARG_MAX | ARG_MIN);
            let left = (0..first.len()).filter(|at| keeps_rank || !axes.contains(at));
            left.map(|at| if axes.contains(&at) { 1 } else { first[at] }).collect()
        }
        PAD | PADV2 | MIRROR_PAD => {
            let pads = values(1)?;
            let padded = |(at, len): (usize, &u64)| {
                len.checked_add_signed(*pads.get(2 * at)?)?
                    .checked_add_signed(*pads.get(2 * at + 1)?)
            };
            first.iter().enumerate().map(padded).collect::<Option<_>>()?
        }
        TRANSPOSE => {
            values(1)?.into_iter().map(|from| Some(first[axis(from)?])).collect::<Option<_>>()?
        }
        RESIZE_BILINEAR | RESIZE_NEAREST_NEIGHBOR => {
            let (&[batches, _, _, channels], &[height, width]) = (first, &values(1)?[..]) else {
                return None;
            };
            vec![batches, height.try_into().ok()?, width.try_into().ok()?, channels]
        }
        DEPTH_TO_SPACE | SPACE_TO_DEPTH => {
            let &[batches, height, width, depth] = first else { return None };
            let block = u64::try_from(call.option(0, 0)?).ok()?;
            let times = |len: u64, by| len.checked_mul(by);
            let (space, channels): (fn(_, _) -> _, fn(_, _) -> _) =
                if builtin == DEPTH_TO_SPACE { (times, exact) } else { (exact, times) };
            vec![
                batches,
                space(height, block)?,
                space(width, block)?,
                channels(depth, block * block)?,
            ]
        }
        GATHER => {
            let (at, indexes) = (axis(call.option(0, 0)?.into())?, shape(1)?);
            let batch = call.option(1, 0)?;
            let batch =
                if batch < 0 { position(batch.into(), indexes.len())? } else { batch as usize };
            [&first[..at], indexes.get(batch..)?, &first[at + 1..]].concat()
        }
        GATHER_ND => {
            let (&depth, outer) = shape(1)?.split_last()?;
            [outer, first.get(usize::try_from(depth).ok()?..)?].concat()
        }
        EMBEDDING_LOOKUP => [first.get(..1)?, shape(1)?.get(1..)?].concat(),
        _ => return None,
    })
}

/// A negative axis counts from the end.
fn position(axis: i64, rank: usize) -> Option<usize> {
    let at = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok()?;
    if at < rank { Some(at) } else { None }
}

fn exact(whole: u64, part: u64) -> Option<u64> {
    if whole.checked_rem(part)? == 0 { Some(whole / part) } else { None }
}

fn broadcast(left: &[u64], right: &[u64]) -> Option<Vec<u64>> {
    let (long, short) = if left.len() < right.len() { (right, left) } else { (left, right) };
    let mut shape = long.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match *len {
            1 => *len = other,
            len if other == 1 || other == len => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// The stored shape, with one dimension stretched where the elements would not add up.
fn reshaped(call: Call) -> Option<Vec<u64>> {
    let (elements, output) = (call.input(0)?.elements(), call.output()?);
    let mut shape = output.shape.clone();
    if shape == [0] && call.operator.inputs.len() == 1 {
        // Old converters wrote a scalar so.
        return Some(Vec::new());
    }
    if output.stretched.is_none() && output.elements() == elements {
        return Some(shape);
    }
    let asked = call.input(1).and_then(|tensor| tensor.values()).unwrap_or_default();
    let asked = asked.iter().position(|&len| len == -1).filter(|_| asked.len() == shape.len());
    let at = match (output.stretched.or(asked), &output.open[..]) {
        (Some(at), _) | (None, &[at]) => at,
        _ => return None,
    };
    shape[at] = 1;
    shape[at] = exact(elements, product(&shape))?;
    Some(shape)
}
