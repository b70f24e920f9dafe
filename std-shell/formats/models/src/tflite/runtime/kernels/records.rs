//! The sizes of the structures that the interpreter and its kernels keep in the arena.

use crate::tflite::file::builtin::Builtin::*;
use crate::tflite::file::builtin::Builtin::{self};
use crate::tflite::graph::Tensor;
use crate::tflite::runtime::Build;

/// The bytes of an operator's parsed options, and of its kernel's own data. `None` if TFLite Micro
/// has no kernel for it.
///
/// Options are given with enums of 4 bytes, which some Arm compilers shorten.
pub(super) fn options_and_data(builtin: Builtin, build: Build) -> Option<(u64, u64)> {
    let by_build = |reference, cmsis_nn, host| match build {
        Build::Host => host,
        Build::Reference => reference,
        _ => cmsis_nn,
    };
    Some(match builtin {
        ADD => (8, 60),
        SUB => (8, 52),
        MUL => (4, 36),
        DIV => (4, 28),
        AVERAGE_POOL_2D | MAX_POOL_2D => (40, by_build(32, 36, 32)),
        L2_POOL_2D => (40, 0),
        CONV_2D | DEPTHWISE_CONV_2D => (28, by_build(56, 60, 80)),
        TRANSPOSE_CONV => (20, by_build(72, 76, 88)),
        FULLY_CONNECTED => (build.pick(8, 32), by_build(48, 72, 72)),
        BATCH_MATMUL => (4, by_build(16, 36, 32)),
        SVDF => (12, by_build(36, 40, 36)),
        UNIDIRECTIONAL_SEQUENCE_LSTM => (16, by_build(688, 912, 688)),
        SOFTMAX => (4, by_build(56, 64, 80)),
        CONCATENATION => (8, build.pick(24, 80)),
        MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN => (1, 44),
        RESHAPE | SQUEEZE => (36, 0),
        STRIDED_SLICE => (24, 84),
        MIRROR_PAD => (4, 20),
        LEAKY_RELU => (4, 24),
        L2_NORMALIZATION => (4, 4),
        IF | WHILE => (8, 8),
        CALL_ONCE => (4, 8),
        VAR_HANDLE => (2 * build.word(), 4),
        ASSIGN_VARIABLE => (0, build.pick(0, 4)),
        CAST | GATHER | PACK | UNPACK => (8, 0),
        ARG_MAX | ARG_MIN | DEPTH_TO_SPACE | SHAPE | SPACE_TO_DEPTH | SPLIT | SPLIT_V => (4, 0),
        CUMSUM | RESIZE_BILINEAR | RESIZE_NEAREST_NEIGHBOR => (2, 0),
        ELU => (0, 256),
        SQUARED_DIFFERENCE => (0, 112),
        PAD | PADV2 => (0, 56),
        DEQUANTIZE | QUANTIZE => (0, 32),
        EQUAL | GREATER | GREATER_EQUAL | LESS | LESS_EQUAL | NOT_EQUAL => (0, 32),
        ABS | PRELU | RELU | RSQRT => (0, 28),
        HARD_SWISH => (0, 20),
        LOGISTIC | TANH => (0, 16),
        RELU6 | SELECT_V2 | SPACE_TO_BATCH_ND => (0, 8),
        CEIL | COS | EXP | FLOOR | LOG | NEG | ROUND | SIN | SQRT | SQUARE | ZEROS_LIKE => (0, 0),
        FLOOR_DIV | FLOOR_MOD | LOGICAL_AND | LOGICAL_NOT | LOGICAL_OR | MAXIMUM | MINIMUM => {
            (0, 0)
        }
        ADD_N | BATCH_TO_SPACE_ND | BROADCAST_ARGS | BROADCAST_TO | DYNAMIC_UPDATE_SLICE => (0, 0),
        EMBEDDING_LOOKUP | EXPAND_DIMS | FILL | GATHER_ND | LOG_SOFTMAX | READ_VARIABLE => (0, 0),
        REVERSE_V2 | SLICE | TRANSPOSE => (0, 0),
        _ => return None,
    })
}

pub(crate) fn is_known(builtin: Builtin) -> bool {
    options_and_data(builtin, Build::Reference).is_some()
}

/// A full `TfLiteTensor`, with a copy of its zero points.
pub(crate) fn tensor_record(tensor: &Tensor, build: Build) -> u64 {
    let quantization = match tensor.scales {
        0 => 0,
        scales => 3 * build.word() + (4 + 4 * scales).next_multiple_of(build.word()),
    };
    8 * build.word() + quantization
}
