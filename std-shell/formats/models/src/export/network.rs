//! A model's tensors and operators, as Rust and as C.

use std::fmt::Display;
use std::io::{self, Write};

use super::ATTRIBUTES;
use super::names::{Names, identifier, write_names};
use crate::{Network, NetworkTensor};

fn listed<T: Display>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(", ")
}

/// Zeros if it has none that both languages can write.
fn quantization(tensor: &NetworkTensor) -> (f32, i32) {
    match tensor.quantization.map(|(scale, zero)| (scale, i32::try_from(zero))) {
        Some((scale, Ok(zero))) if scale.is_normal() => (scale, zero),
        _ => (0.0, 0),
    }
}

pub(super) fn write_rust(network: &Network, mut out: impl Write) -> io::Result<()> {
    let names = Names::of(network);
    let kind = format!(
        "{ATTRIBUTES}\n#[derive(Clone, Copy, Debug, PartialEq, Eq)]\n#[allow(missing_docs, non_camel_case_types, clippy::upper_case_acronyms)]"
    );
    writeln!(
        out,
        "
/// The types of element that the model has.
{kind}
pub enum Type {{ {} }}

/// The kinds of operator that it has.
{kind}
pub enum Kind {{ {} }}

/// A tensor of the model.
{ATTRIBUTES}
#[derive(Clone, Copy, Debug)]
pub struct Tensor {{
    /// Its slot. Constants and variables have none.
    pub slot: Option<usize>,
    /// The type of its elements.
    pub dtype: Type,
    /// The length of each dimension.
    pub shape: &'static [usize],
    /// 0 unless the whole tensor has one scale.
    pub scale: f32,
    /// The stored value that stands for 0.
    pub zero_point: i32,
    /// For a constant, the offset and the size of its bytes in the model's file.
    pub data: Option<(usize, usize)>,
}}

/// An operator of the model.
{ATTRIBUTES}
#[derive(Clone, Copy, Debug)]
pub struct Operator {{
    /// What it computes.
    pub kind: Kind,
    /// 0 for the main graph.
    pub subgraph: usize,
    /// Indexes into `TENSORS`. An omitted input is `None`.
    pub inputs: &'static [Option<usize>],
    /// Indexes into `TENSORS`.
    pub outputs: &'static [usize],
}}

/// The model's tensors, by its own indexes.
{ATTRIBUTES}
#[allow(clippy::approx_constant)]
pub const TENSORS: &[Tensor] = &[",
        listed(&names.types),
        listed(&names.kinds),
    )?;
    for tensor in &network.tensors {
        let (slot, dtype, shape) = (tensor.buffer, identifier(tensor.dtype), &tensor.shape);
        let (scale, zero) = quantization(tensor);
        let data = tensor.data.as_ref().map(|data| (data.start, data.len()));
        write!(out, "    Tensor {{ slot: {slot:?}, dtype: Type::{dtype}, shape: &{shape:?}, ")?;
        writeln!(out, "scale: {scale:?}, zero_point: {zero}, data: {data:?} }},")?;
    }
    writeln!(out, "];\n\n/// Its operators, in the order in which they run.\n{ATTRIBUTES}")?;
    writeln!(out, "pub const OPERATORS: &[Operator] = &[")?;
    for (operator, &kind) in network.operators.iter().zip(&names.kind_of) {
        write!(
            out,
            "    Operator {{ kind: Kind::{}, subgraph: {}, ",
            names.kinds[kind], operator.subgraph
        )?;
        writeln!(out, "inputs: &{:?}, outputs: &{:?} }},", operator.inputs, operator.outputs)?;
    }
    writeln!(out, "];")?;
    for (doc, name, ends) in
        [("fills", "INPUTS", &network.inputs), ("reads", "OUTPUTS", &network.outputs)]
    {
        writeln!(out, "\n/// The tensors that the caller {doc}.\n{ATTRIBUTES}")?;
        writeln!(out, "pub const {name}: &[usize] = &{ends:?};")?;
    }
    writeln!(
        out,
        "\n/// The name of each tensor.\n{ATTRIBUTES}\npub const TENSOR_NAMES: &[&str] = &["
    )?;
    for tensor in &network.tensors {
        writeln!(out, "    \"{}\",", tensor.name.escape_default())?;
    }
    writeln!(
        out,
        "];\n\n/// Indexes into `TENSORS`: the model's ends, and each operator's outputs."
    )?;
    writeln!(out, "{ATTRIBUTES}\n#[allow(missing_docs)]\npub mod tensor {{")?;
    for (name, index) in &names.tensors {
        writeln!(out, "    pub const {name}: usize = {index};")?;
    }
    writeln!(out, "}}")
}

pub(super) fn write_c(network: &Network, mut out: impl Write, upper: &str) -> io::Result<()> {
    let (names, lower) = (Names::of(network), upper.to_ascii_lowercase());
    writeln!(out, "\n/* The model's types of element and kinds of operator. */")?;
    for (group, list) in [("TYPE", &names.types), ("KIND", &names.kinds)] {
        for (index, name) in list.iter().enumerate() {
            writeln!(out, "#define {upper}_{group}_{name} {index}")?;
        }
    }
    writeln!(
        out,
        "\n/* Indexes into {lower}_tensors: the model's ends, and each operator's outputs. */"
    )?;
    for (name, index) in &names.tensors {
        writeln!(out, "#define {upper}_TENSOR_{name} {index}")?;
    }
    writeln!(out)?;
    for (name, count) in [
        ("TENSOR", network.tensors.len()),
        ("OPERATOR", network.operators.len()),
        ("INPUT", network.inputs.len()),
        ("OUTPUT", network.outputs.len()),
    ] {
        writeln!(out, "#define {upper}_{name}_COUNT {count}u")?;
    }
    // C has no empty arrays, so each list ends with one entry more.
    for (name, ends) in [("inputs", &network.inputs), ("outputs", &network.outputs)] {
        let ends = listed(ends.iter().map(|&end| end as i64).chain([-1]));
        writeln!(out, "static const int32_t {lower}_{name}[] = {{{ends}}};")?;
    }
    writeln!(out, "\n/* The shapes and the lists of tensors that the tables below point to. */")?;
    writeln!(out, "static const int32_t {lower}_lists[] = {{")?;
    let mut len = 0;
    let mut add = |list: Vec<i64>| {
        if !list.is_empty() {
            writeln!(out, "    {},", listed(&list))?;
        }
        len += list.len();
        io::Result::Ok(format!("{}, {lower}_lists + {}", list.len(), len - list.len()))
    };
    let index = |index: Option<usize>| index.map_or(-1, |index| index as i64);
    let (mut tensors, mut operators) = (String::new(), String::new());
    for tensor in &network.tensors {
        let shape = add(tensor.shape.iter().map(|&len| len.min(i32::MAX as u64) as i64).collect())?;
        let (slot, dtype, (scale, zero)) =
            (index(tensor.buffer), identifier(tensor.dtype), quantization(tensor));
        let (start, size) = tensor.data.as_ref().map_or((0, 0), |data| (data.start, data.len()));
        tensors += &format!(
            "    {{{slot}, {upper}_TYPE_{dtype}, {shape}, {scale:?}f, {zero}, {start}u, {size}u}},\n"
        );
    }
    for (operator, &kind) in network.operators.iter().zip(&names.kind_of) {
        let inputs = add(operator.inputs.iter().copied().map(index).collect())?;
        let outputs = add(operator.outputs.iter().copied().map(Some).map(index).collect())?;
        let (kind, subgraph) = (&names.kinds[kind], operator.subgraph);
        operators += &format!("    {{{upper}_KIND_{kind}, {subgraph}, {inputs}, {outputs}}},\n");
    }
    writeln!(
        out,
        "    0
}};

struct {lower}_tensor {{
    int32_t slot; /* -1 for a constant or a variable */
    int32_t type, rank;
    const int32_t *shape;
    float scale; /* 0 unless the whole tensor has one */
    int32_t zero_point;
    uint32_t data_offset, data_size; /* of a constant, in the model's file */
}};

static const struct {lower}_tensor {lower}_tensors[] = {{
{tensors}    {{-1, 0, 0, NULL, 0.0f, 0, 0u, 0u}}
}};

struct {lower}_operator {{
    int32_t kind, subgraph, input_count;
    const int32_t *inputs; /* -1 for one that is omitted */
    int32_t output_count;
    const int32_t *outputs;
}};

/* In the order in which they run. */
static const struct {lower}_operator {lower}_operators[] = {{
{operators}    {{-1, 0, 0, NULL, 0, NULL}}
}};"
    )?;
    let names = network.tensors.iter().map(|tensor| &*tensor.name);
    write_names(out, &format!("{lower}_tensor_name"), "tensor", names)
}
