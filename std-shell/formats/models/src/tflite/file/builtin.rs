//! TFLite's built-in operators.

macro_rules! builtins {
    ($($name:ident)*) => {
        /// In the order of their codes, and named as in the schema.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        pub(crate) enum Builtin { $($name),* }

        const ALL: &[Builtin] = &[$(Builtin::$name),*];
    };
}

builtins! {
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
    CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
    SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
    CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
    SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW
    ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK
    REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR
    LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS
    WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG
    REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
    CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL
    BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT
}

use Builtin::*;

impl Builtin {
    /// An operator that is newer than this list is as unknown as a custom one.
    pub(crate) fn from_code(code: u32) -> Self {
        ALL.get(code as usize).copied().unwrap_or(CUSTOM)
    }

    /// Whether its output is its first input under another shape.
    pub(crate) fn is_view(self) -> bool {
        matches!(self, RESHAPE | SQUEEZE | EXPAND_DIMS)
    }

    /// Whether each element of its output comes from the same element of its one input.
    pub(crate) fn is_unary(self) -> bool {
        [
            ABS,
            CAST,
            CEIL,
            COS,
            DEQUANTIZE,
            ELU,
            EXP,
            FLOOR,
            GELU,
            HARD_SWISH,
            LEAKY_RELU,
            LOG,
            LOGICAL_NOT,
            LOGISTIC,
            NEG,
            QUANTIZE,
            RELU,
            RELU6,
            RELU_N1_TO_1,
            ROUND,
            RSQRT,
            SIN,
            SQRT,
            SQUARE,
            TANH,
        ]
        .contains(&self)
    }

    /// The same for two inputs, which may be broadcast.
    pub(crate) fn is_binary(self) -> bool {
        [
            ADD,
            DIV,
            FLOOR_DIV,
            FLOOR_MOD,
            LOGICAL_AND,
            LOGICAL_OR,
            MAXIMUM,
            MINIMUM,
            MUL,
            POW,
            PRELU,
            SQUARED_DIFFERENCE,
            SUB,
        ]
        .contains(&self)
    }

    /// Whether it moves a window over an image.
    pub(crate) fn has_window(self) -> bool {
        matches!(self, CONV_2D | DEPTHWISE_CONV_2D | AVERAGE_POOL_2D | MAX_POOL_2D | L2_POOL_2D)
    }

    /// Whether its kernel sets its output's shape when it is prepared, whatever the file says.
    pub(crate) fn resizes(self) -> bool {
        [
            BATCH_MATMUL,
            DEPTH_TO_SPACE,
            EMBEDDING_LOOKUP,
            GATHER,
            GATHER_ND,
            L2_POOL_2D,
            SPACE_TO_DEPTH,
        ]
        .contains(&self)
    }

    /// The number of subgraphs that it runs. Its options start with their indexes.
    pub(crate) fn calls(self) -> usize {
        match self {
            IF | WHILE => 2,
            CALL_ONCE => 1,
            _ => 0,
        }
    }
}
