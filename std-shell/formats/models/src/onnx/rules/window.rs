//! Operators that slide a window over an image or a signal, or resample one.

use super::call::{
    Call, MISSING, Result, Stuck, WRONG_RANK, axes, axis, divide_up, one, positive, require,
    several,
};
use crate::onnx::tensor::{Dim, Shaped, count};

const TOO_SMALL: Stuck = Stuck::Invalid("the window is larger than the input");

/// A window along one axis.
struct Window {
    len: Dim,
    /// From its first element to its last, with dilation.
    reach: Dim,
    stride: Dim,
    before: Dim,
    after: Dim,
}

/// The batch, the channels and the spatial dimensions.
fn image(shape: &[Dim]) -> Result<(Dim, Dim, &[Dim])> {
    let [batch, channels, ref spatial @ ..] = *shape else { return Err(WRONG_RANK) };
    Ok((batch, channels, spatial))
}

fn per_axis(call: &Call, name: &str, default: Dim, len: usize) -> Result<Vec<Dim>> {
    let list =
        call.settings(name).filter(|list| !list.is_empty()).unwrap_or_else(|| vec![default; len]);
    require(list.len() == len, WRONG_RANK).map(|()| list)
}

fn is_same_padded(call: &Call) -> bool {
    call.word("auto_pad").starts_with(b"SAME")
}

fn windows(call: &Call, spatial: &[Dim], kernel: &[Dim]) -> Result<Vec<Window>> {
    let rank = spatial.len();
    require(kernel.len() == rank, WRONG_RANK)?;
    let (strides, dilations) =
        (per_axis(call, "strides", 1, rank)?, per_axis(call, "dilations", 1, rank)?);
    let is_unpadded = call.word("auto_pad") == b"VALID";
    let pads = if is_unpadded { vec![0; 2 * rank] } else { per_axis(call, "pads", 0, 2 * rank)? };
    let window = |axis: usize| {
        let reach = (positive(kernel[axis])? - 1) * positive(dilations[axis])? + 1;
        let stride = positive(strides[axis])?;
        Ok(Window {
            len: spatial[axis],
            reach,
            stride,
            before: pads[axis],
            after: pads[rank + axis],
        })
    };
    (0..rank).map(window).collect()
}

/// `outer`, and then the number of places that the window takes along each axis.
fn slide(call: &Call, outer: [Dim; 2], spatial: &[Dim], kernel: &[Dim]) -> Result<Vec<Dim>> {
    let mut shape = outer.to_vec();
    for Window { len, reach, stride, before, after } in windows(call, spatial, kernel)? {
        let room = len + before + after - reach;
        let places = if is_same_padded(call) {
            divide_up(len, stride)
        } else if call.flag("ceil_mode") {
            // No window may start in the padding at the end.
            (divide_up(room, stride) + 1).min(divide_up(len + before, stride))
        } else {
            // Runtimes round towards zero, so a window may overhang by less than a stride.
            room / stride + 1
        };
        require(places > 0 || len == 0, TOO_SMALL)?;
        shape.push(places.max(0));
    }
    Ok(shape)
}

pub(super) fn pool(call: &Call) -> Result<Vec<Shaped>> {
    let (batch, channels, spatial) = image(call.shape(0)?)?;
    let shape =
        slide(call, [batch, channels], spatial, &call.settings("kernel_shape").ok_or(MISSING)?)?;
    several([shape.clone(), shape])
}

pub(super) fn conv(call: &Call) -> Result<Vec<Shaped>> {
    let (batch, channels, spatial) = image(call.shape(0)?)?;
    let weights = call.shape(if call.node.operator == "QLinearConv" { 3 } else { 1 })?;
    let (filters, depth, kernel) = image(weights)?;
    let fits = channels == depth * call.setting("group").unwrap_or(1);
    require(fits, Stuck::Invalid("the weights are for another number of channels"))?;
    one(slide(call, [batch, filters], spatial, kernel)?)
}

pub(super) fn conv_transpose(call: &Call) -> Result<Vec<Shaped>> {
    let ((batch, _, spatial), (_, filters, kernel)) =
        (image(call.shape(0)?)?, image(call.shape(1)?)?);
    let mut shape = vec![batch, filters * call.setting("group").unwrap_or(1)];
    if let Some(given) = call.settings("output_shape").filter(|given| !given.is_empty()) {
        shape.extend(&given[given.len().checked_sub(spatial.len()).ok_or(WRONG_RANK)?..]);
        return one(shape);
    }
    let extras = per_axis(call, "output_padding", 0, spatial.len())?;
    for (Window { len, reach, stride, before, after }, extra) in
        windows(call, spatial, kernel)?.into_iter().zip(extras)
    {
        let full = stride * (len - 1) + extra + reach;
        shape.push(if is_same_padded(call) { len * stride } else { full - before - after });
    }
    one(shape)
}

pub(super) fn resize(call: &Call) -> Result<Vec<Shaped>> {
    let mut shape = call.shape(0)?.to_vec();
    let axes = axes(call.settings("axes"), shape.len())?;
    if call.has(3) && count(call.shape(3)?) != 0 {
        let sizes = call.ints(3)?;
        require(sizes.len() == axes.len(), WRONG_RANK)?;
        let ratios = axes.iter().zip(&sizes).map(|(&axis, &size)| size as f64 / shape[axis] as f64);
        let common = match call.word("keep_aspect_ratio_policy") {
            b"not_larger" => ratios.reduce(f64::min),
            b"not_smaller" => ratios.reduce(f64::max),
            _ => None,
        };
        for (&axis, size) in axes.iter().zip(sizes) {
            shape[axis] = common.map_or(size, |ratio| (ratio * shape[axis] as f64).round() as Dim);
        }
        return one(shape);
    }
    let scales = match call.attribute("scales") {
        Some(attribute) => &attribute.floats,
        None => call.values(if call.inputs.len() > 2 { 2 } else { 1 })?,
    };
    require(scales.len() == axes.len(), WRONG_RANK)?;
    for (&axis, &scale) in axes.iter().zip(scales) {
        // Some runtimes round the product to `f32` first. The larger result serves both kinds.
        let exact = shape[axis] as f64 * scale;
        shape[axis] =
            if scale == 1.0 { shape[axis] } else { exact.max((exact as f32).into()) as Dim };
    }
    one(shape)
}

pub(super) fn grid_sample(call: &Call) -> Result<Vec<Shaped>> {
    let (batch, channels, _) = image(call.shape(0)?)?;
    let [_, spatial @ .., _] = call.shape(1)? else { return Err(WRONG_RANK) };
    one([&[batch, channels], spatial].concat())
}

pub(super) fn roi_align(call: &Call) -> Result<Vec<Shaped>> {
    let ([_, channels, _, _], [regions, _]) = (call.dims(0)?, call.dims(1)?);
    let len = |name| call.setting(name).unwrap_or(1);
    one(vec![regions, channels, len("output_height"), len("output_width")])
}

pub(super) fn col2im(call: &Call) -> Result<Vec<Shaped>> {
    let [batch, rows, _] = call.dims(0)?;
    one([vec![batch, rows / positive(count(&call.ints(2)?))?], call.ints(1)?].concat())
}

pub(super) fn dft(call: &Call) -> Result<Vec<Shaped>> {
    let mut shape = call.shape(0)?.to_vec();
    let default = if call.opset >= 20 { -2 } else { 1 };
    let axis = axis(
        call.list("axis", 2)?.and_then(|list| list.first().copied()).unwrap_or(default),
        shape.len(),
    )?;
    let (is_onesided, is_inverse) = (call.flag("onesided"), call.flag("inverse"));
    let is_real = is_onesided && is_inverse;
    let natural = if is_real { 2 * (shape[axis] - 1) } else { shape[axis] };
    let len = if call.has(1) { call.int(1)? } else { natural };
    shape[axis] = if is_onesided && !is_inverse { len / 2 + 1 } else { len };
    *shape.last_mut().ok_or(WRONG_RANK)? = if is_real { 1 } else { 2 };
    one(shape)
}

pub(super) fn stft(call: &Call) -> Result<Vec<Shaped>> {
    let (batch, len, _) = image(call.shape(0)?)?;
    let frame = if call.has(3) { call.int(3)? } else { count(call.shape(2)?) };
    require(frame <= len, TOO_SMALL)?;
    let bins = if call.setting("onesided") == Some(0) { frame } else { frame / 2 + 1 };
    one(vec![batch, (len - frame) / positive(call.int(1)?)? + 1, bins, 2])
}
