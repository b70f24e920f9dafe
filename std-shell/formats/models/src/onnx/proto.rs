//! The parts of `onnx.proto` that shapes depend on. The numbers are its fields'.

use tenure_core::dtype::f16;

use super::kind::Kind;
use super::tensor::{Dim, HIGHEST_RANK, MOST_VALUES, Shaped};
use super::wire::{Field, fields};
use crate::ModelError;
use crate::model::DEEPEST;

type Result<T> = std::result::Result<T, ModelError>;

/// The most nodes, attributes and names in a model.
const MOST_PARTS: usize = 10_000_000;

#[derive(Default)]
pub(super) struct Model<'a> {
    pub(super) graph: Graph<'a>,
    /// The version of the standard operators.
    pub(super) opset: i64,
    pub(super) functions: Vec<Function<'a>>,
}

#[derive(Default)]
pub(super) struct Function<'a> {
    pub(super) domain: &'a str,
    pub(super) name: &'a str,
    pub(super) overload: &'a str,
    pub(super) defaults: Vec<Attribute<'a>>,
    pub(super) body: Graph<'a>,
}

#[derive(Default)]
pub(super) struct Graph<'a> {
    pub(super) nodes: Vec<Node<'a>>,
    pub(super) initializers: Vec<Constant<'a>>,
    pub(super) inputs: Vec<Declaration<'a>>,
    pub(super) outputs: Vec<Declaration<'a>>,
    pub(super) inner: Vec<Declaration<'a>>,
}

#[derive(Default)]
pub(super) struct Node<'a> {
    pub(super) domain: &'a str,
    pub(super) operator: &'a str,
    pub(super) overload: &'a str,
    pub(super) inputs: Vec<&'a str>,
    pub(super) outputs: Vec<&'a str>,
    pub(super) attributes: Vec<Attribute<'a>>,
}

impl Node<'_> {
    /// For messages: words to follow the operator's name, unless it is a standard one.
    pub(super) fn of_domain(&self) -> String {
        match self.domain {
            "" | "ai.onnx" => String::new(),
            domain => format!(" of the domain {domain:?}"),
        }
    }
}

/// By the names that a node knows them by.
pub(super) type Attributes<'m> = Vec<(&'m str, &'m Attribute<'m>)>;

#[derive(Default)]
pub(super) struct Attribute<'a> {
    pub(super) name: &'a str,
    /// In a function, the caller's attribute for which this one stands.
    pub(super) refers_to: &'a str,
    /// A single number is a list of one.
    pub(super) ints: Vec<i64>,
    pub(super) floats: Vec<f64>,
    pub(super) text: &'a [u8],
    pub(super) tensor: Option<Box<Constant<'a>>>,
    pub(super) graph: Option<Box<Graph<'a>>>,
}

pub(super) struct Constant<'a> {
    pub(super) name: &'a str,
    pub(super) kind: Kind,
    pub(super) shaped: Shaped,
}

/// What the file says of a tensor.
#[derive(Default)]
pub(super) struct Declaration<'a> {
    pub(super) name: &'a str,
    pub(super) kind: Kind,
    pub(super) shape: Option<Vec<Extent<'a>>>,
}

#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    Fixed(i64),
    Symbol(&'a str),
    Open,
}

#[derive(Default)]
struct Parser {
    parts: usize,
    depth: usize,
}

pub(super) fn model(file: &[u8]) -> Result<Model<'_>> {
    let (mut model, mut parser, mut has_graph) = (Model::default(), Parser::default(), false);
    fields(file, |number, field| {
        match number {
            7 => parser.graph(field, &mut model.graph).map(|()| has_graph = true)?,
            8 => model.opset = standard_version(field)?.unwrap_or(model.opset),
            25 => model.functions.push(parser.function(field)?),
            _ => {}
        }
        Ok(())
    })?;
    if has_graph { Ok(model) } else { Err(ModelError::NotAModel("an ONNX model: it has no graph")) }
}

fn standard_version(import: Field) -> Result<Option<i64>> {
    let (mut domain, mut version) = ("", 0);
    fields(import.bytes()?, |number, field| {
        match number {
            1 => domain = field.text()?,
            2 => version = field.int()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(matches!(domain, "" | "ai.onnx").then_some(version))
}

impl Parser {
    /// Fills a default value from the fields of `message`.
    fn parse<'a, T: Default>(
        &mut self,
        message: Field<'a>,
        mut fill: impl FnMut(&mut Self, &mut T, u64, Field<'a>) -> Result<()>,
    ) -> Result<T> {
        let mut value = T::default();
        fields(message.bytes()?, |number, field| {
            self.parts += 1;
            if self.parts > MOST_PARTS {
                return Err(ModelError::TooLarge("its graph has more than 10,000,000 fields"));
            }
            fill(self, &mut value, number, field)
        })?;
        Ok(value)
    }

    /// A message that stands twice is merged, so this appends.
    fn graph<'a>(&mut self, message: Field<'a>, graph: &mut Graph<'a>) -> Result<()> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(ModelError::TooLarge("its graphs nest more than 32 deep"));
        }
        self.parse(message, |parser, (), number, field| {
            match number {
                1 => graph.nodes.push(parser.node(field)?),
                5 => graph.initializers.push(constant(field)?),
                11 => graph.inputs.push(parser.declaration(field)?),
                12 => graph.outputs.push(parser.declaration(field)?),
                13 => graph.inner.push(parser.declaration(field)?),
                15 => graph.initializers.push(sparse_constant(field)?),
                _ => {}
            }
            Ok(())
        })
        .map(|()| self.depth -= 1)
    }

    fn function<'a>(&mut self, message: Field<'a>) -> Result<Function<'a>> {
        let named =
            |field: Field<'a>| field.text().map(|name| Declaration { name, ..Default::default() });
        self.parse(message, |parser, function: &mut Function, number, field| {
            match number {
                1 => function.name = field.text()?,
                4 => function.body.inputs.push(named(field)?),
                5 => function.body.outputs.push(named(field)?),
                7 => function.body.nodes.push(parser.node(field)?),
                10 => function.domain = field.text()?,
                11 => function.defaults.push(parser.attribute(field)?),
                13 => function.overload = field.text()?,
                _ => {}
            }
            Ok(())
        })
    }

    fn node<'a>(&mut self, message: Field<'a>) -> Result<Node<'a>> {
        let node = self.parse(message, |parser, node: &mut Node, number, field| {
            match number {
                1 => node.inputs.push(field.text()?),
                2 => node.outputs.push(field.text()?),
                4 => node.operator = field.text()?,
                5 => node.attributes.push(parser.attribute(field)?),
                7 => node.domain = field.text()?,
                8 => node.overload = field.text()?,
                _ => {}
            }
            Ok(())
        })?;
        if node.operator.is_empty() {
            Err(ModelError::Damaged("a node has no operator"))
        } else {
            Ok(node)
        }
    }

    fn attribute<'a>(&mut self, message: Field<'a>) -> Result<Attribute<'a>> {
        const SINGLE_INT: i64 = 2;
        self.parse(message, |parser, attribute: &mut Attribute, number, field| {
            match number {
                1 => attribute.name = field.text()?,
                2 | 7 => {
                    attribute.floats.extend(Kind::F32.decode(field.bytes()?).into_iter().flatten())
                }
                3 => attribute.ints = vec![field.int()?],
                4 => attribute.text = field.bytes()?,
                5 => attribute.tensor = Some(constant(field)?.into()),
                6 => parser.graph(field, attribute.graph.get_or_insert_default())?,
                8 => field.ints_into(&mut attribute.ints, MOST_PARTS)?,
                // A writer that follows proto3 leaves a zero out.
                20 if field.int()? == SINGLE_INT => attribute.ints.resize(1, 0),
                21 => attribute.refers_to = field.text()?,
                22 => attribute.tensor = Some(sparse_constant(field)?.into()),
                _ => {}
            }
            Ok(())
        })
    }

    fn declaration<'a>(&mut self, message: Field<'a>) -> Result<Declaration<'a>> {
        self.parse(message, |_, declaration: &mut Declaration, number, field| match number {
            1 => field.text().map(|name| declaration.name = name),
            2 => each(field, 1, |tensor_type| declaration.read_type(tensor_type)),
            _ => Ok(()),
        })
    }
}

/// Visits the fields of `message` that have one number.
fn each<'a>(
    message: Field<'a>,
    wanted: u64,
    mut visit: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    fields(message.bytes()?, |number, field| if number == wanted { visit(field) } else { Ok(()) })
}

impl<'a> Declaration<'a> {
    fn read_type(&mut self, tensor_type: Field<'a>) -> Result<()> {
        each(tensor_type, 1, |kind| kind.int().map(|kind| self.kind = Kind(kind)))?;
        each(tensor_type, 2, |shape| {
            let extents = self.shape.insert(Vec::new());
            each(shape, 1, |dimension| {
                let mut extent = Extent::Open;
                each(dimension, 1, |len| len.int().map(|len| extent = Extent::Fixed(len)))?;
                each(dimension, 2, |name| name.text().map(|name| extent = Extent::Symbol(name)))?;
                // These are how some exporters leave a dimension open.
                if matches!(extent, Extent::Fixed(..=0) | Extent::Symbol("" | "?")) {
                    extent = Extent::Open;
                }
                extents.extend((extents.len() <= HIGHEST_RANK).then_some(extent));
                Ok(())
            })
        })
    }
}

fn dimensions(message: Field, number: u64) -> Result<Vec<Dim>> {
    let mut shape = Vec::new();
    each(message, number, |field| field.ints_into(&mut shape, HIGHEST_RANK))?;
    Ok(shape.into_iter().map(Dim::from).collect())
}

fn constant(message: Field<'_>) -> Result<Constant<'_>> {
    const MOST_BYTES: usize = 8 * (MOST_VALUES + 1);
    let (mut name, mut kind, mut ints, mut raw) = ("", Kind::UNKNOWN, Vec::new(), Vec::new());
    fields(message.bytes()?, |number, field| {
        match number {
            2 => kind = Kind(field.int()?),
            5 | 7 => field.ints_into(&mut ints, MOST_VALUES)?,
            8 => name = field.text()?,
            // Lists of floats and of doubles are stored as raw data is.
            4 | 9 | 10 => raw.extend(field.bytes()?.iter().take(MOST_BYTES - raw.len())),
            _ => {}
        }
        Ok(())
    })?;
    let number = |&int: &i64| match kind {
        Kind::F16 => Some(f16::from_bits(int as u16).into()),
        _ => kind.round(int as f64),
    };
    let values = if raw.is_empty() { ints.iter().map(number).collect() } else { kind.decode(&raw) };
    Ok(Constant {
        name,
        kind,
        shaped: Shaped::with(dimensions(message, 1)?, values.map(Into::into)),
    })
}

fn sparse_constant(message: Field<'_>) -> Result<Constant<'_>> {
    let mut dense =
        Constant { name: "", kind: Kind::UNKNOWN, shaped: dimensions(message, 3)?.into() };
    each(message, 1, |values| {
        constant(values).map(|values| (dense.name, dense.kind) = (values.name, values.kind))
    })?;
    Ok(dense)
}
