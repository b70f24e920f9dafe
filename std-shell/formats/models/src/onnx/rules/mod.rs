//! The shapes and types of each operator's outputs, from ONNX's operator documentation.
//!
//! Every dimension is a number by now. Rules also compute the values of small tensors, because
//! exporters spell out their arithmetic on shapes as nodes.

mod call;
mod elementwise;
mod fused;
mod generate;
mod index;
mod layout;
mod linear;
mod reduce;
mod sequence;
mod window;

use super::kind::Kind;
use super::tensor::{HIGHEST_RANK, Shaped, Value};
use crate::model::Reuse;
pub(super) use call::{Call, Stuck};
use call::{Rule, same_shape};

const MICROSOFT: &str = "com.microsoft";

/// The outputs, and why they have no shapes if they have none.
pub(super) fn infer(call: &Call) -> (Vec<Value>, Option<Stuck>) {
    let Some(rule) = call.rule() else {
        let cause = format!(
            "there is no rule for the operator {:?}{}",
            call.node.operator,
            call.node.of_domain()
        );
        return (Vec::new(), Some(Stuck::Unknown(cause)));
    };
    let (mut shapes, stuck) = match rule(call) {
        Ok(shapes) => (shapes.into_iter(), None),
        Err(stuck) => (Vec::new().into_iter(), Some(stuck)),
    };
    let output = |index| {
        let (kind, mut shaped) = (call.output_kind(index), shapes.next());
        if let Some(Shaped { values, .. }) = &mut shaped {
            *values =
                values.take().and_then(|values| values.iter().map(|&it| kind.round(it)).collect());
        }
        Value { kind, shaped, planned: None }
    };
    ((0..call.node.outputs.len()).map(output).collect(), stuck)
}

impl Call<'_, '_> {
    fn rule(&self) -> Option<Rule> {
        let operator = self.node.operator;
        match self.node.domain {
            "" | "ai.onnx" => {}
            MICROSOFT => return fused::rule(operator),
            _ => return None,
        }
        Some(match operator {
            _ if elementwise::is_unary(operator) => elementwise::unary,
            _ if elementwise::is_broadcasting(operator) => elementwise::broadcasting,
            "Bernoulli"
            | "CumProd"
            | "CumSum"
            | "DequantizeLinear"
            | "EyeLike"
            | "GroupNormalization"
            | "Hardmax"
            | "InstanceNormalization"
            | "LRN"
            | "LogSoftmax"
            | "LpNormalization"
            | "MeanVarianceNormalization"
            | "QuantizeLinear"
            | "RMSNormalization"
            | "RandomNormalLike"
            | "RandomUniformLike"
            | "ReverseSequence"
            | "RotaryEmbedding"
            | "Scatter"
            | "ScatterElements"
            | "SimplifiedLayerNormalization"
            | "Softmax"
            | "TensorScatter"
            | "Trilu" => same_shape,
            "Clip" => elementwise::clip,
            "Dropout" => elementwise::dropout,
            "DynamicQuantizeLinear" => elementwise::quantize_dynamically,

            "Constant" => generate::constant,
            "ConstantOfShape" => generate::constant_of_shape,
            "OneHot" => generate::one_hot,
            "RandomNormal" | "RandomUniform" => generate::random,
            "Multinomial" => generate::multinomial,
            "Range" => generate::range,
            "Shape" => generate::shape,
            "Size" => generate::size,
            "BlackmanWindow" | "HammingWindow" | "HannWindow" => generate::window,

            "Compress" => index::compress,
            "Gather" => index::gather,
            "GatherElements" => index::gather_elements,
            "GatherND" => index::gather_nd,
            "NonMaxSuppression" => index::non_max_suppression,
            "NonZero" => index::non_zero,
            "ScatterND" => index::scatter_nd,
            "Slice" => index::slice,
            "Split" => index::split,
            "TopK" => index::top_k,

            "Concat" => layout::concat,
            "DepthToSpace" | "SpaceToDepth" => layout::shuffle,
            "Expand" => layout::expand,
            "Flatten" => layout::flatten,
            "Identity" => layout::identity,
            "Pad" => layout::pad,
            "Reshape" => layout::reshape,
            "Squeeze" => layout::squeeze,
            "Tile" => layout::tile,
            "Transpose" => layout::transpose,
            "Unsqueeze" => layout::unsqueeze,

            "Attention" => linear::attention,
            "Einsum" => linear::einsum,
            "GRU" | "LSTM" | "RNN" => linear::recurrent,
            "Gemm" | "MatMul" | "MatMulInteger" | "QLinearMatMul" => linear::matmul,

            "ArgMax" | "ArgMin" => reduce::arg,
            "BatchNormalization" => reduce::batch_normalization,
            "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => reduce::global_pool,
            "LayerNormalization" => reduce::layer_normalization,
            "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => reduce::loss,
            "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax"
            | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => {
                reduce::reduce
            }

            "ConcatFromSequence" => sequence::concat,
            "SequenceAt" => sequence::at,
            "SequenceConstruct" | "SequenceEmpty" => sequence::construct,
            "SequenceInsert" => sequence::insert,
            "SequenceLength" => sequence::length,
            "SplitToSequence" => sequence::split,

            "AveragePool" | "LpPool" | "MaxPool" => window::pool,
            "Col2Im" => window::col2im,
            "Conv" | "ConvInteger" | "DeformConv" | "QLinearConv" => window::conv,
            "ConvTranspose" => window::conv_transpose,
            "DFT" => window::dft,
            "GridSample" => window::grid_sample,
            "Resize" | "Upsample" => window::resize,
            "RoiAlign" => window::roi_align,
            "STFT" => window::stft,
            _ => return None,
        })
    }

    fn output_kind(&self, output: usize) -> Kind {
        let named = |name| self.setting(name).map_or(Kind::UNKNOWN, |kind| Kind(kind as i64));
        match (self.node.operator, output) {
            ("And" | "Equal" | "Greater" | "GreaterOrEqual" | "IsInf" | "IsNaN", _) => Kind::BOOL,
            ("Less" | "LessOrEqual" | "Not" | "Or" | "Xor", _) => Kind::BOOL,
            ("Dropout", 1) if self.opset >= 10 => Kind::BOOL,
            ("ArgMax" | "ArgMin" | "NonMaxSuppression" | "NonZero" | "Shape" | "Size", _) => {
                Kind::I64
            }
            ("MaxPool" | "TopK", 1) | ("SequenceLength", _) => Kind::I64,
            ("ConvInteger" | "MatMulInteger", _) | ("EmbedLayerNormalization", 1) => Kind::I32,
            ("DynamicQuantizeLinear", 0 | 2) => Kind::U8,
            ("Cast", _) => named("to"),
            ("Constant" | "ConstantOfShape", _) => generate::constant_kind(self),
            ("CastLike" | "Where", _) => self.kind(1),
            ("OneHot" | "MatMulIntegerToFloat" | "EmbedLayerNormalization", _) => self.kind(2),
            ("GatherBlockQuantized", _) => self.kind(2),
            ("QLinearConv" | "QLinearMatMul", _) => self.kind(7),
            ("QGemm", _) => self.kind(8).or(Kind::F32),
            ("QAttention", _) => self.kind(2),
            ("QLinearConcat", _) => self.kind(1),
            ("QuantizeLinear", _) => named("output_dtype").or(self.kind(2)).or(Kind::U8),
            ("DequantizeLinear", _) => named("output_dtype").or(self.kind(1)),
            ("LayerNormalization", 1..) => named("stash_type").or(Kind::F32),
            ("SkipLayerNormalization" | "SkipSimplifiedLayerNormalization", 1 | 2) => Kind::F32,
            ("RandomNormal" | "RandomUniform" | "SequenceEmpty", _) => named("dtype").or(Kind::F32),
            ("Multinomial", _) => named("dtype").or(Kind::I32),
            ("BlackmanWindow" | "HammingWindow" | "HannWindow", _) => {
                named("output_datatype").or(Kind::F32)
            }
            _ => named("dtype").or(self.kind(0)),
        }
    }

    /// The rank of an output whose lengths depend on the data.
    pub(super) fn rank(&self, output: usize) -> Option<usize> {
        self.rule()?;
        let of_input = || Some(self.shape(0).ok()?.len());
        let listed_by = |input| usize::try_from(*self.shape(input).ok()?.first()?).ok();
        let rank = match (self.node.operator, output) {
            ("NonZero" | "NonMaxSuppression", 0) => 2,
            ("Range", 0) => 1,
            ("Compress", 0) if self.attribute("axis").is_none() => 1,
            (
                "Compress" | "Pad" | "Resize" | "Slice" | "Split" | "Tile" | "TopK" | "Upsample",
                _,
            ) => of_input()?,
            ("ConstantOfShape", 0) => listed_by(0)?,
            ("Reshape", 0) => listed_by(1)?,
            ("Expand", 0) => listed_by(1)?.max(of_input()?),
            ("OneHot", 0) => of_input()? + 1,
            _ => return None,
        };
        if rank <= HIGHEST_RANK { Some(rank) } else { None }
    }

    /// Its outputs are not constants, even if its inputs are.
    pub(super) fn is_random(&self) -> bool {
        let operator = self.node.operator;
        operator.starts_with("Random") || matches!(operator, "Bernoulli" | "Multinomial")
    }

    pub(super) fn reuse(&self) -> Option<Reuse> {
        self.rule()?;
        let operator = self.node.operator;
        let is_elementwise =
            elementwise::is_unary(operator) || elementwise::is_broadcasting(operator);
        match operator {
            "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => Some(Reuse::View),
            "Dropout" if !self.has(2) || matches!(self.values(2), Ok([0.0])) => Some(Reuse::View),
            "BatchNormalization" if self.node.outputs.len() == 1 => Some(Reuse::Overwrite),
            "BiasGelu" | "Clip" | "FastGelu" | "QuickGelu" => Some(Reuse::Overwrite),
            _ => is_elementwise.then_some(Reuse::Overwrite),
        }
    }
}
