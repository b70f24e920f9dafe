//! How far above its output a kernel's input must start, from the order of its reads and writes.
//!
//! A kernel is safe if, whenever it reads an element, all that it has written lies below that
//! element. So the distance is the most by which its writing ever runs ahead of its reading. For a
//! window that is a sum with one term for each axis.

use super::cmsis_nn::{HELIUM_CHANNELS, HELIUM_PIXELS, is_one_by_n, is_pointwise};
use crate::tflite::file::builtin::Builtin::*;
use crate::tflite::file::schema::Type;
use crate::tflite::graph::window::Window;
use crate::tflite::graph::{Call, Tensor, product};
use crate::tflite::runtime::Kernels;

/// The bytes for the input at `index`, or `None` if the two must lie apart. The model must have no
/// doubtful shapes.
pub(crate) fn distance(call: Call, index: usize, kernels: Kernels) -> Option<u64> {
    let (builtin, input, output) = (call.operator.builtin, call.input(index)?, call.output()?);
    // Kernels count in `int`. With this, nothing below can overflow.
    let is_modest = |tensor: &Tensor| (1..1 << 31).contains(&tensor.bytes());
    if call.operator.outputs.len() != 1 || !is_modest(input) || !is_modest(output) {
        return None;
    }
    if builtin.is_unary() && index == 0 || builtin.is_binary() && index < 2 {
        return element_wise(input, output);
    }
    if index != 0 || input.kind != output.kind {
        return None;
    }
    // CMSIS-NN's kernels leave floats to the reference ones.
    let is_cmsis_nn = kernels == Kernels::CmsisNn && input.kind != Type::FLOAT32;
    let elements = match builtin {
        // Its last pass over a row goes up, and reads each element before it writes it.
        SOFTMAX => 0,
        PAD | PADV2 => {
            // CMSIS-NN copies whole rows with `memcpy`, whose two ranges must not meet.
            let row = product(&input.shape[input.shape.len().saturating_sub(2)..]);
            output.elements().checked_sub(input.elements())? + if is_cmsis_nn { row } else { 0 }
        }
        FULLY_CONNECTED if !is_cmsis_nn => {
            let &[units, depth] = &call.input(1)?.shape[..] else { return None };
            if output.shape.last() != Some(&units) {
                return None;
            }
            (output.elements() / units - 1) * units.saturating_sub(depth) + units - 1
        }
        _ if is_cmsis_nn && builtin != L2_POOL_2D => cmsis_nn_window(call, &Window::of(call)?)?,
        _ => reference_window(call, &Window::of(call)?),
    };
    Some(elements * input.kind.size()?)
}

fn element_wise(input: &Tensor, output: &Tensor) -> Option<u64> {
    let (from, to) = (input.kind.size()?, output.kind.size()?);
    // A compiler may reorder accesses through pointers to different types, unless one is a byte.
    let may_alias = input.kind == output.kind || [input.kind, output.kind].contains(&Type::INT8);
    if !may_alias || input.elements() != output.elements() {
        return None;
    }
    Some((input.elements() - 1) * to.saturating_sub(from))
}

/// The lead of the start of an output row over the first input row that it reads.
fn lead_of_rows(window: &Window) -> u64 {
    let Window { batches, y, x, input_channels, output_channels, .. } = *window;
    let (input_row, output_row) = (x.input * input_channels, x.output * output_channels);
    (batches - 1) * (y.output * output_row).saturating_sub(y.input * input_row)
        + y.lead(input_row, output_row)
}

/// The same for the start of a pixel.
fn lead_of_pixels(window: &Window) -> u64 {
    lead_of_rows(window) + window.x.lead(window.input_channels, window.output_channels)
}

/// These write one element at a time, in rising order.
fn reference_window(call: Call, window: &Window) -> u64 {
    let within_pixel = match call.operator.builtin {
        // The last filter still reads the first channel.
        CONV_2D => window.output_channels - 1,
        _ => window.output_channels - window.input_channels,
    };
    lead_of_pixels(window) + within_pixel
}

/// The most for the plain, DSP and Helium paths, and never less than for the reference kernel.
fn cmsis_nn_window(call: Call, window: &Window) -> Option<u64> {
    let (builtin, pixel) = (call.operator.builtin, window.output_channels);
    let is_int8 = call.input(0)?.kind == Type::INT8;
    let has_filter = matches!(builtin, CONV_2D | DEPTHWISE_CONV_2D);
    // The kernels keep lengths in 16 bits.
    let is_short = window.both(|axis| axis.input + axis.padding < 1 << 15);
    if !is_short || has_filter && call.input(1)?.kind != Type::INT8 {
        return None;
    }
    let in_blocks = lead_of_pixels(window) + HELIUM_PIXELS * pixel;
    Some(match builtin {
        // These pass over the whole image once for each group, or for each two filters.
        CONV_2D if window.is_grouped => return None,
        CONV_2D if is_int8 && is_pointwise(window) && window.both(|axis| axis.stride == 1) => {
            return None;
        }
        CONV_2D if is_int8 && is_pointwise(window) => {
            lead_of_rows(window) + window.x.output * pixel
        }
        // Helium reads the input in place here, for several pixels at once.
        CONV_2D if is_int8 && is_one_by_n(window) => in_blocks,
        // Helium runs this as a convolution.
        DEPTHWISE_CONV_2D if is_int8 && window.input_channels == 1 => in_blocks,
        // Helium passes over the whole image once for each block of channels.
        DEPTHWISE_CONV_2D
            if is_int8 && pixel == window.input_channels && pixel > HELIUM_CHANNELS =>
        {
            return None;
        }
        // The running maximum is kept in the output's pixel.
        MAX_POOL_2D => lead_of_pixels(window) + pixel,
        // The rest copy a window, or read a few channels, before they write anything for it.
        _ => reference_window(call, window),
    })
}
