//! The numbers of the fields and types that are used, from TFLite's `schema.fbs`.

pub(crate) mod model {
    pub(crate) const VERSION: usize = 0;
    pub(crate) const OPERATOR_CODES: usize = 1;
    pub(crate) const SUBGRAPHS: usize = 2;
    pub(crate) const BUFFERS: usize = 4;
    pub(crate) const METADATA: usize = 6;
    /// The number of fields that are known. All but the version are offsets.
    pub(crate) const FIELDS: usize = 8;
}

pub(crate) mod subgraph {
    pub(crate) const TENSORS: usize = 0;
    pub(crate) const INPUTS: usize = 1;
    pub(crate) const OUTPUTS: usize = 2;
    pub(crate) const OPERATORS: usize = 3;
}

pub(crate) mod tensor {
    pub(crate) const SHAPE: usize = 0;
    pub(crate) const TYPE: usize = 1;
    pub(crate) const BUFFER: usize = 2;
    pub(crate) const NAME: usize = 3;
    pub(crate) const QUANTIZATION: usize = 4;
    pub(crate) const IS_VARIABLE: usize = 5;
    pub(crate) const SHAPE_SIGNATURE: usize = 7;
    pub(crate) const EXTERNAL_BUFFER: usize = 10;
}

pub(crate) mod quantization {
    pub(crate) const SCALE: usize = 2;
    pub(crate) const ZERO_POINT: usize = 3;
}

pub(crate) mod operator {
    pub(crate) const CODE_INDEX: usize = 0;
    pub(crate) const INPUTS: usize = 1;
    pub(crate) const OUTPUTS: usize = 2;
    pub(crate) const OPTIONS: usize = 4;
    pub(crate) const LARGE_OPTIONS_OFFSET: usize = 9;
}

pub(crate) mod operator_code {
    pub(crate) const OLD_BUILTIN: usize = 0;
    pub(crate) const CUSTOM: usize = 1;
    pub(crate) const BUILTIN: usize = 3;
}

pub(crate) mod buffer {
    pub(crate) const DATA: usize = 0;
    /// From the start of the file. 0 and 1 both mean none.
    pub(crate) const OFFSET: usize = 1;
}

pub(crate) mod metadata {
    pub(crate) const NAME: usize = 0;
    pub(crate) const BUFFER: usize = 1;
}

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type(pub(crate) u8);

/// The name of each type, and the bytes that TFLite Micro gives one element, or 0.
#[rustfmt::skip]
const TYPES: [(&str, u64); 19] = [
    ("f32", 4), ("f16", 2), ("i32", 4), ("u8", 1), ("i64", 8), ("string", 0), ("bool", 1),
    ("i16", 2), ("complex64", 8), ("i8", 1), ("f64", 8), ("complex128", 16), ("u64", 8),
    ("resource", 4), ("variant", 0), ("u32", 4), ("u16", 2), ("i4", 1), ("bf16", 2),
];

impl Type {
    pub(crate) const FLOAT32: Self = Self(0);
    pub(crate) const INT32: Self = Self(2);
    pub(crate) const INT64: Self = Self(4);
    pub(crate) const INT16: Self = Self(7);
    pub(crate) const INT8: Self = Self(9);
    pub(crate) const INT4: Self = Self(17);

    /// Strings and variants have no fixed size.
    pub(crate) fn size(self) -> Option<u64> {
        match TYPES.get(usize::from(self.0))? {
            (_, 0) => None,
            &(_, size) => Some(size),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        TYPES.get(usize::from(self.0)).map_or("unknown", |&(name, _)| name)
    }
}
