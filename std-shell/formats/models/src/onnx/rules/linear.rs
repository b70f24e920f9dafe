//! Products of matrices, and the layers that are built on them.

use std::collections::BTreeMap;

use super::call::{
    Call, MISSING, Result, Stuck, WRONG_RANK, broadcast, one, positive, require, several,
};
use crate::onnx::tensor::{Dim, Shaped};

const INNER: Stuck = Stuck::Invalid("the inner dimensions differ");

/// The quantised forms put a scale and a zero point after each operand.
fn second_operand(call: &Call) -> usize {
    if call.node.operator.starts_with('Q') { 3 } else { 1 }
}

pub(super) fn matmul(call: &Call) -> Result<Vec<Shaped>> {
    if call.flag("transBatchA") || call.flag("transBatchB") {
        return Ok(Vec::new());
    }
    // The batch, the length that is summed over, and the length that is kept if there is one.
    let parts = |input, sums_last: bool| match *call.shape(input)? {
        [] => Err(WRONG_RANK),
        [inner] => Ok((&[][..], inner, None)),
        [ref batch @ .., outer, inner] if sums_last => Ok((batch, inner, Some(outer))),
        [ref batch @ .., inner, outer] => Ok((batch, inner, Some(outer))),
    };
    let (left_batch, left_inner, rows) = parts(0, !call.flag("transA"))?;
    let (right_batch, right_inner, columns) = parts(second_operand(call), call.flag("transB"))?;
    require(left_inner == right_inner, INNER)?;
    one(broadcast(left_batch, right_batch)?
        .into_iter()
        .chain(rows)
        .chain(columns)
        .collect::<Vec<_>>())
}

pub(super) fn einsum(call: &Call) -> Result<Vec<Shaped>> {
    const MALFORMED: Stuck = Stuck::Invalid("the equation does not fit them");
    let equation = String::from_utf8_lossy(call.word("equation")).replace(' ', "");
    let (terms, result) = equation
        .split_once("->")
        .map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    // For each letter, its length and how often it occurs.
    let (mut letters, mut batch) = (BTreeMap::<char, (Dim, usize)>::new(), Vec::new());
    for (input, term) in terms.split(',').enumerate() {
        let shape = call.shape(input)?;
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        let middle =
            shape.len().checked_sub(after.len()).and_then(|end| shape.get(before.len()..end));
        let middle =
            middle.filter(|middle| middle.is_empty() || term.contains("...")).ok_or(MALFORMED)?;
        batch = broadcast(&batch, middle)?;
        for (letter, &len) in
            before.chars().zip(shape).chain(after.chars().rev().zip(shape.iter().rev()))
        {
            let (known, uses) = letters.entry(letter).or_insert((1, 0));
            (*known, *uses) = (broadcast(&[*known], &[len])?[0], *uses + 1);
        }
    }
    let single = letters.iter().filter(|(_, (_, uses))| *uses == 1).map(|(&letter, _)| letter);
    let result = result.map_or_else(|| "...".chars().chain(single).collect(), str::to_owned);
    let lens = |part: &str| {
        part.chars()
            .map(|letter| Ok(letters.get(&letter).ok_or(MALFORMED)?.0))
            .collect::<Result<Vec<_>>>()
    };
    match result.split_once("...") {
        Some((before, after)) => one([lens(before)?, batch, lens(after)?].concat()),
        None => one(lens(&result)?),
    }
}

pub(super) fn recurrent(call: &Call) -> Result<Vec<Shaped>> {
    let [first, second, _] = call.dims(0)?;
    let hidden =
        call.setting("hidden_size").map_or_else(|| call.dims(2).map(|[_, _, len]| len), Ok)?;
    let directions = if call.word("direction") == b"bidirectional" { 2 } else { 1 };
    let (all, last) = if call.flag("layout") {
        (vec![first, second, directions, hidden], vec![first, directions, hidden])
    } else {
        (vec![first, directions, second, hidden], vec![directions, second, hidden])
    };
    several([all, last.clone(), last])
}

pub(super) fn attention(call: &Call) -> Result<Vec<Shaped>> {
    // Batch, heads, sequence and the size of a head, however the input is laid out.
    let by_head = |input, heads| match *call.shape(input)? {
        [batch, len, width] => {
            let heads = positive(call.setting(heads).ok_or(MISSING)?)?;
            Ok([batch, heads, len, width / heads])
        }
        _ => call.dims(input),
    };
    let [batch, heads, queries, _] = by_head(0, "q_num_heads")?;
    let [_, key_heads, keys, key_size] = by_head(1, "kv_num_heads")?;
    let [.., value_size] = by_head(2, "kv_num_heads")?;
    let keys = keys + if call.has(4) { call.dims::<4>(4)?[2] } else { 0 };
    let output = match call.shape(0)?.len() {
        3 => vec![batch, queries, heads * value_size],
        _ => vec![batch, heads, queries, value_size],
    };
    let cache = |size| vec![batch, key_heads, keys, size];
    several([output, cache(key_size), cache(value_size), vec![batch, heads, queries, keys]])
}
