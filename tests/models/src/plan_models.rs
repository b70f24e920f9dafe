//! The readers of `.tflite` and `.onnx`: they never panic, and what they accept can be planned.

use tenure::plan::tflite::{self, Kernels, Runtime, SplitOptions, Target};
use tenure::plan::{Export, Lifetimes, Search, onnx};

use crate::script::Script;

const TFLITE: &[u8] = include_bytes!("../../samples/control.tflite");
const KEYWORDS: &[u8] = include_bytes!("../../samples/keywords-planned.tflite");
const OPERATORS: &[u8] = include_bytes!("../../samples/operators.onnx");
const CONTROL: &[u8] = include_bytes!("../../samples/control.onnx");

/// One operator for each rule.
const RULES: &str = "Abs Add Mod Where Clip Dropout Constant ConstantOfShape OneHot RandomNormal \
    Multinomial Range Shape Size HannWindow Compress Gather GatherElements GatherND NonZero \
    NonMaxSuppression ScatterND Slice Split TopK Concat DepthToSpace SpaceToDepth Expand Flatten Pad \
    Reshape Squeeze Tile Transpose Unsqueeze Attention Einsum Gemm LSTM MatMul ArgMax ReduceProd \
    BatchNormalization GlobalMaxPool LayerNormalization SoftmaxCrossEntropyLoss MaxPool Col2Im Conv \
    ConvTranspose DFT GridSample Resize RoiAlign STFT SplitToSequence \
    .Attention .EmbedLayerNormalization \
    .GatherBlockQuantized .GroupQueryAttention .MatMulNBits .MultiHeadAttention .QLinearConcat \
    .SkipLayerNormalization";
const ATTRIBUTES: &str = "axis axes keepdims perm pads strides dilations kernel_shape group ceil_mode \
    output_padding output_shape blocksize batch_dims start end starts ends split k shape hidden_size \
    q_num_heads kv_num_heads num_heads onesided inverse transA N bits value_ints equation auto_pad";
const WORDS: [&str; 6] = ["ij,jk", "...i,i...->...", "é...é->é", "a->aa", "SAME_UPPER", "VALID"];
const NUMBERS: [i64; 12] = [0, 1, 1, 1, 2, 2, 3, -1, -2, 1 << 40, i64::MAX, i64::MIN];

/// Reads the bytes as they are, as damage to sample models, and as a choice of nodes.
pub fn run(bytes: &[u8]) {
    let mut script = Script(bytes);
    check_tflite(bytes);
    check_onnx(bytes, onnx::Options::new());
    check_tflite(&damaged(TFLITE, &mut script));
    let keywords = damaged(KEYWORDS, &mut script);
    check_tflite(&keywords);
    check_rewrites(&keywords);
    check_rewrites(bytes);
    let (batch, width) = (script.size(4), script.size(6));
    check_onnx(
        &damaged(OPERATORS, &mut script),
        onnx::Options::new().dim("batch", batch).dim("width", width),
    );
    check_onnx(&damaged(CONTROL, &mut script), onnx::Options::new().dim("n", width));
    while script.has_more() {
        check_onnx(&one_node(&mut script), onnx::Options::new().worst_case(script.flag()));
    }
}

fn damaged(file: &[u8], script: &mut Script) -> Vec<u8> {
    let mut file = file.to_vec();
    for _ in 0..script.below(4) {
        let at = script.below(file.len());
        file[at] = if script.flag() { script.byte() } else { script.pick(&[0, 1, 2, 0xff]) };
    }
    file
}

fn check_tflite(file: &[u8]) {
    let Ok(model) = tflite::Model::read(file) else { return };
    check(model.lifetimes());
    let _ = model.with_shapes(&[("features", &[1, 49, 10, 1]), ("scores", &[2, 12])]);
    for runtime in [
        Runtime::default(),
        Runtime::new(Some(Kernels::Reference), Target::Host),
        Runtime::new(Some(Kernels::CmsisNn), Target::Helium),
    ] {
        let Ok((problem, _)) = model.problem(runtime) else { continue };
        let mut search = Search::new(&problem, None).unwrap();
        search.step(10_000);
        let plan = search.plan().unwrap();
        if let Ok(network) = model.network(runtime) {
            let export = Export::new(&problem, &plan).unwrap().network(&network);
            export.write_c(std::io::sink(), "net").unwrap();
        }
        let Ok(embedding) = model.embed(runtime, &plan) else { continue };
        let again = tflite::Model::read(&embedding.file).expect("a model with a plan");
        assert_eq!(again.problem(runtime).unwrap().0, problem);
        let [before, after] = [&model, &again].map(|model| model.arena(runtime).unwrap().bytes);
        assert!(after <= before || runtime.kernels == Some(Kernels::CmsisNn));
    }
}

/// A rewritten model can be read again, and a split one needs the smaller arena that it claims.
fn check_rewrites(file: &[u8]) {
    let Ok(model) = tflite::Model::read(file) else { return };
    let _ = (model.refusal(), model.registrations());
    if let Ok(Some(integer)) = model.with_integer_io() {
        let _ = tflite::Model::read(&integer);
    }
    let (runtime, mut options) = (Runtime::default(), SplitOptions::default());
    options.is_quick = true;
    let Ok(before) = model.arena(runtime) else { return };
    if let Ok(Some(split)) = model.split(runtime, options, before.bytes, || {}) {
        let again = tflite::Model::read(&split.file).expect("a split model");
        assert_eq!((again.doubt(), again.refusal()), (None, None));
        assert_eq!(again.arena(runtime).unwrap(), split.arena);
        assert!(split.arena.bytes < before.bytes && split.extra_work <= options.extra_work);
    }
}

fn check_onnx(file: &[u8], options: onnx::Options) {
    if let Ok(lifetimes) = onnx::read(file, &options) {
        check(&lifetimes);
    }
}

/// Running in place loses no tensor, and never needs more.
fn check(lifetimes: &Lifetimes) {
    let Ok(separate) = lifetimes.separate() else { return };
    let (shared, aliases) = lifetimes.in_place().unwrap();
    assert_eq!(shared.items().len() + aliases.len(), separate.items().len());
    assert!(shared.lower_bound() <= separate.lower_bound());
    for alias in aliases {
        let buffer = &shared.items()[alias.buffer];
        assert!(separate.items().iter().any(|item| {
            let (own, all) = (&item.lifetime, &buffer.lifetime);
            item.name == alias.name
                && item.size == buffer.size
                && all.start < own.start
                && own.end <= all.end
        }));
    }
}

fn varint(value: i64) -> Vec<u8> {
    let groups = (0..10).map(|group| (value.cast_unsigned() >> (7 * group)) as u8);
    groups.zip(0..).map(|(byte, group)| if group < 9 { byte | 0x80 } else { byte }).collect()
}

fn field(number: i64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(contents.as_ref().len() as i64), contents.as_ref()].concat()
}

fn numbers(script: &mut Script, count: usize) -> Vec<u8> {
    (0..count).flat_map(|_| varint(script.pick(&NUMBERS))).collect()
}

/// A node with odd attributes, on constants with odd shapes and values.
fn one_node(script: &mut Script) -> Vec<u8> {
    let operator = script.pick(&RULES.split(' ').collect::<Vec<_>>());
    let domain = if operator.starts_with('.') { "com.microsoft" } else { "" };
    let mut node = [
        field(4, operator.trim_start_matches('.')),
        field(7, domain),
        field(2, "y"),
        field(2, "z"),
    ]
    .concat();
    let (mut graph, usual) = (Vec::new(), script.below(5));
    for name in &["a", "b", "c", "d", "e"][..1 + script.below(5)] {
        let rank = script.pick(&[0, 1, 1, usual, usual, usual]);
        let shape: Vec<i64> =
            (0..rank).map(|_| script.pick(&[0, 1, 1, 1, 2, 2, 4, 1 << 25])).collect();
        let count = shape.iter().fold(1, |count, len| (count * len).min(9));
        let dims: Vec<_> = shape.into_iter().flat_map(varint).collect();
        let is_i64 = vec![2 << 3, 7];
        let tensor =
            [field(1, dims), is_i64, field(7, numbers(script, count as usize % 9)), field(8, name)];
        graph.extend(field(5, tensor.concat()));
        node.extend(field(1, name));
    }
    let names: Vec<_> = ATTRIBUTES.split(' ').collect();
    for _ in 0..script.below(12) {
        let count = script.pick(&[1, 1, usual.saturating_sub(2), usual]);
        let parts = [
            field(1, script.pick(&names)),
            field(8, numbers(script, count)),
            field(4, script.pick(&WORDS)),
        ];
        node.extend(field(5, parts.concat()));
    }
    field(7, [graph, field(1, node)].concat())
}
