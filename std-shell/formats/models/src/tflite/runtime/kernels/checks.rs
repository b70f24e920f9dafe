//! What makes a kernel refuse its operator, when it is prepared or when it runs.

use crate::tflite::file::builtin::Builtin::{self, *};
use crate::tflite::file::schema::Type;
use crate::tflite::graph::{Call, Storage, Tensor};

/// The most inputs of a `CONCATENATION`.
pub(crate) const MOST_JOINED: usize = 10;

const DIFFERENT_SCALES: &str = "its tensors have different scales or zero points";
const NOT_SYMMETRIC: &str = "it has i16 tensors whose zero point is not 0";

/// The input whose type picks the kernel's code, and the types that it has code for.
fn types(builtin: Builtin) -> Option<(usize, &'static str)> {
    let names = match builtin {
        CEIL | COS | EXP | FLOOR | FLOOR_DIV | FLOOR_MOD | L2_POOL_2D | LOG | NEG | ROUND | SIN
        | SQRT | SQUARE => "f32",
        ADD_N | ARG_MAX | ARG_MIN | BATCH_TO_SPACE_ND | CUMSUM | DEPTH_TO_SPACE | ELU
        | EMBEDDING_LOOKUP | GATHER | GATHER_ND | HARD_SWISH | L2_NORMALIZATION | LOG_SOFTMAX
        | MIRROR_PAD | RESIZE_BILINEAR | SPACE_TO_BATCH_ND | SPACE_TO_DEPTH | SVDF => "f32 i8",
        ABS
        | AVERAGE_POOL_2D
        | BATCH_MATMUL
        | CONV_2D
        | DEPTHWISE_CONV_2D
        | EXPAND_DIMS
        | FULLY_CONNECTED
        | LEAKY_RELU
        | LOGISTIC
        | MAX_POOL_2D
        | MEAN
        | PRELU
        | REDUCE_MAX
        | REDUCE_MIN
        | RELU
        | RELU6
        | RESIZE_NEAREST_NEIGHBOR
        | RSQRT
        | SELECT_V2
        | SOFTMAX
        | SUM
        | TANH
        | TRANSPOSE
        | TRANSPOSE_CONV
        | UNIDIRECTIONAL_SEQUENCE_LSTM => "f32 i8 i16",
        ADD | DYNAMIC_UPDATE_SLICE | MUL | PAD | PADV2 | SPLIT | SPLIT_V | SQUARED_DIFFERENCE
        | SUB | UNPACK => "f32 i8 i16 i32",
        DIV => "f32 i8 i32",
        MAXIMUM | MINIMUM | PACK => "f32 i8 i16 i32 i64",
        SLICE | STRIDED_SLICE => "f32 i8 i16 i32 bool",
        CONCATENATION | EQUAL | GREATER | GREATER_EQUAL | LESS | LESS_EQUAL | NOT_EQUAL => {
            "f32 i8 i16 i32 i64 bool"
        }
        CAST => "f32 i8 i16 i32 u32 bool",
        ZEROS_LIKE => "f32 i8 i32 i64",
        DEQUANTIZE => "i8 i16 u8",
        QUANTIZE => "f32 i8 i16 i32 u8",
        _ => return None,
    };
    let input = match builtin {
        EMBEDDING_LOOKUP | SELECT_V2 | SPLIT => 1,
        TRANSPOSE_CONV => 2,
        _ => 0,
    };
    Some((input, names))
}

/// The cause, if it is one of those that converters lead to.
pub(crate) fn refusal(call: Call) -> Option<String> {
    let builtin = call.operator.builtin;
    let (index, names) = types(builtin)?;
    let (input, output) = (call.input(index)?, call.output()?);
    let kind = input.kind.name();
    if !names.split(' ').any(|name| name == kind) {
        return Some(format!(
            "its input is {kind}, and the kernel takes only {}",
            names.replace(' ', ", ")
        ));
    }
    let is_constant =
        |at| call.input(at).is_none_or(|it| matches!(it.storage, Storage::Constant(_)));
    let cause = match builtin {
        BATCH_MATMUL
        | CONV_2D
        | DEPTHWISE_CONV_2D
        | FULLY_CONNECTED
        | SVDF
        | TRANSPOSE_CONV
        | UNIDIRECTIONAL_SEQUENCE_LSTM => {
            // An LSTM may lack its first weights.
            let weights = call.input(1).or(call.input(2))?.kind;
            let is_hybrid = (input.kind == Type::FLOAT32) != (weights == Type::FLOAT32);
            let weights = weights.name();
            return is_hybrid.then(|| format!("it is hybrid, with {weights} weights for an {kind} input; quantise the whole model"));
        }
        CONCATENATION => concatenation(call)?,
        PAD | PADV2 if !is_constant(1) => "its paddings are not constant",
        PAD | PADV2 | SLICE | TRANSPOSE if input.shape.len() > 5 => {
            "its input has over 5 dimensions"
        }
        TRANSPOSE if !is_constant(1) => "its permutation is not constant",
        RESIZE_BILINEAR | RESIZE_NEAREST_NEIGHBOR if !is_constant(1) => "its size is not constant",
        EXPAND_DIMS if !is_constant(1) => "its axis is not constant",
        SPLIT_V if !is_constant(2) => "its axis is not constant",
        STRIDED_SLICE if !(1..4).all(is_constant) => "its bounds are not constant",
        SPLIT if !is_constant(0) => "its axis is not constant",
        ARG_MAX | ARG_MIN if output.kind != Type::INT32 => "its output is not i32",
        GATHER | GATHER_ND if call.input(1)?.kind != Type::INT32 => "its indexes are not i32",
        _ => quantization(builtin, input, output)?,
    };
    Some(cause.to_owned())
}

fn quantization(builtin: Builtin, input: &Tensor, output: &Tensor) -> Option<&'static str> {
    let [from, to] = [input, output].map(|it| it.quantization().unwrap_or_default());
    let keeps_type = matches!(
        builtin,
        L2_NORMALIZATION | LOGISTIC | LOG_SOFTMAX | PAD | PADV2 | TANH | TRANSPOSE
    );
    Some(match (builtin, output.kind) {
        _ if keeps_type && input.kind != output.kind => "its input and output have different types",
        (SOFTMAX, Type::INT8) if to != (1.0 / 256.0, -128) => {
            "its output needs scale 1/256 and zero point -128"
        }
        (LOG_SOFTMAX, Type::INT8) if to != (1.0 / 16.0, 127) => {
            "its output needs scale 1/16 and zero point 127"
        }
        (LOGISTIC, Type::INT8) if to.1 != -128 => "its output needs zero point -128",
        (LOGISTIC | MUL | SOFTMAX | TANH, Type::INT16)
            if input.kind == Type::INT16 && (from.1, to.1) != (0, 0) =>
        {
            NOT_SYMMETRIC
        }
        (AVERAGE_POOL_2D | MAX_POOL_2D, Type::INT8 | Type::INT16)
            if from.1 != to.1 || (from.0 - to.0).abs() > 1e-6 =>
        {
            DIFFERENT_SCALES
        }
        _ => return None,
    })
}

fn concatenation(call: Call) -> Option<&'static str> {
    let output = call.output()?;
    let scale = output.quantization().unwrap_or_default();
    let mut scales = call.operands().map(|it| it.quantization().unwrap_or_default());
    Some(match output.kind {
        _ if call.operator.inputs.len() > MOST_JOINED => "it has more than 10 inputs",
        _ if call.flag(1) => "it has a fused activation",
        kind if call.operands().any(|it| it.kind != kind) => "its tensors have different types",
        Type::INT8 if scales.any(|it| it != scale) => DIFFERENT_SCALES,
        Type::INT16 if scales.any(|it| it.1 != 0) => NOT_SYMMETRIC,
        _ => return None,
    })
}
