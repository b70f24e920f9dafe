//! The `com.microsoft` operators that ONNX Runtime's optimisers and quantisers leave in a model.

use super::call::{
    Call, MISSING, Result, Rule, WRONG_RANK, broadcast, one, positive, same_shape, several,
};
use super::{index, layout, linear, reduce, window};
use crate::onnx::tensor::{Dim, Shaped};

pub(super) fn rule(operator: &str) -> Option<Rule> {
    Some(match operator {
        "BiasGelu" | "DequantizeLinear" | "FastGelu" | "Gelu" | "GroupNorm"
        | "QLinearLeakyRelu" | "QLinearSigmoid" | "QLinearSoftmax" | "QuantizeLinear"
        | "QuickGelu" | "RotaryEmbedding" => same_shape,
        "Attention" | "QAttention" => attention,
        "DynamicQuantizeLSTM" => linear::recurrent,
        "DynamicQuantizeMatMul" | "FusedMatMul" | "MatMulIntegerToFloat" => linear::matmul,
        "EmbedLayerNormalization" => embed_and_normalize,
        "FusedConv" => window::conv,
        "FusedGemm" | "QGemm" => linear::matmul,
        "GatherBlockQuantized" => gather_packed,
        "GroupQueryAttention" => group_query_attention,
        "MatMulBnb4" | "MatMulNBits" => matmul_packed,
        "MultiHeadAttention" => multi_head_attention,
        "QLinearAdd" | "QLinearMul" => |call| one(broadcast(call.shape(0)?, call.shape(3)?)?),
        "QLinearAveragePool" => {
            |call| if call.flag("channels_last") { Ok(Vec::new()) } else { window::pool(call) }
        }
        "QLinearConcat" => |call| layout::join(call, (2..call.inputs.len()).step_by(3)),
        "QLinearGlobalAveragePool" => reduce::global_pool,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => skip_and_normalize,
        _ => return None,
    })
}

fn with_last(shape: &[Dim], len: Dim) -> Result<Vec<Dim>> {
    Ok([shape.split_last().ok_or(WRONG_RANK)?.1, &[len]].concat())
}

fn heads(call: &Call, name: &str) -> Result<Dim> {
    positive(call.setting(name).ok_or(MISSING)?)
}

/// The positions that a cache holds, if that input is there.
fn cached(call: &Call, input: usize) -> Result<Dim> {
    if !call.has(input) {
        return Ok(0);
    }
    call.shape(input)?.iter().nth_back(1).copied().ok_or(WRONG_RANK)
}

fn matmul_packed(call: &Call) -> Result<Vec<Shaped>> {
    one(with_last(call.shape(0)?, call.setting("N").ok_or(MISSING)?)?)
}

fn gather_packed(call: &Call) -> Result<Vec<Shaped>> {
    let mut shape = index::gather(call)?.swap_remove(0).shape;
    if call.kind(0).bits() == Some(8) {
        *shape.last_mut().ok_or(WRONG_RANK)? *= 8 / positive(call.setting("bits").unwrap_or(4))?;
    }
    one(shape)
}

fn skip_and_normalize(call: &Call) -> Result<Vec<Shaped>> {
    let shape = call.shape(0)?;
    several([shape.to_vec(), with_last(shape, 1)?, with_last(shape, 1)?, shape.to_vec()])
}

fn embed_and_normalize(call: &Call) -> Result<Vec<Shaped>> {
    let ([batch, len], [_, hidden]) = (call.dims(0)?, call.dims(2)?);
    several([vec![batch, len, hidden], vec![batch], vec![batch, len, hidden]])
}

fn attention(call: &Call) -> Result<Vec<Shaped>> {
    let ([batch, len, _], [_, all]) = (call.dims(0)?, call.dims(1)?);
    let width = call
        .settings("qkv_hidden_sizes")
        .and_then(|sizes| sizes.get(2).copied())
        .unwrap_or(all / 3);
    let past = cached(call, if call.node.operator == "QAttention" { 8 } else { 4 })?;
    let total = if call.flag("past_present_share_buffer") { past } else { past + len };
    let heads = heads(call, "num_heads")?;
    several([vec![batch, len, width], vec![2, batch, heads, total, width / heads]])
}

fn multi_head_attention(call: &Call) -> Result<Vec<Shaped>> {
    // Packed inputs and shared caches are left to the shapes that the file stores.
    let (Ok([batch, len, width]), Ok(&[_, keys, value_width]), false) =
        (call.dims(0), call.shape(2), call.has(8))
    else {
        return Ok(Vec::new());
    };
    let (heads, total) = (heads(call, "num_heads")?, cached(call, 6)? + keys);
    let cache = |width| vec![batch, heads, total, width / heads];
    several([vec![batch, len, value_width], cache(width), cache(value_width)])
}

fn group_query_attention(call: &Call) -> Result<Vec<Shaped>> {
    let [batch, len, width] = call.dims(0)?;
    let (heads, key_heads) = (heads(call, "num_heads")?, heads(call, "kv_num_heads")?);
    let size = width / if call.has(1) { heads } else { heads + 2 * key_heads };
    let past = cached(call, 3)?;
    let total = call.int(6).map_or(past + len, |total| total.max(past));
    let cache = vec![batch, key_heads, total, size];
    several([vec![batch, len, heads * size], cache.clone(), cache])
}
