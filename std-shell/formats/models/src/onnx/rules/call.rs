//! What a rule sees of its node.

use crate::onnx::kind::Kind;
use crate::onnx::proto::{Attribute, Attributes, Node};
use crate::onnx::tensor::{Dim, Shaped, Value};

/// Why a rule gives no shapes.
#[derive(Debug)]
pub(in crate::onnx) enum Stuck {
    /// They cannot be known here. The file or the caller may still supply them.
    Unknown(String),
    /// The node could not run.
    Invalid(&'static str),
}

pub(super) type Result<T> = std::result::Result<T, Stuck>;

pub(super) const WRONG_RANK: Stuck = Stuck::Invalid("a rank or the length of a list is wrong");
pub(super) const MISSING: Stuck = Stuck::Invalid("an input or an attribute is missing");

pub(in crate::onnx) struct Call<'m, 'c> {
    pub node: &'m Node<'m>,
    pub inputs: &'c [Option<Value>],
    pub attributes: Attributes<'m>,
    pub opset: i64,
    pub worst_case: bool,
}

impl<'m> Call<'m, '_> {
    pub(super) fn has(&self, input: usize) -> bool {
        self.inputs.get(input).is_some_and(Option::is_some)
    }

    pub(super) fn kind(&self, input: usize) -> Kind {
        self.inputs.get(input).and_then(Option::as_ref).map_or(Kind::UNKNOWN, |value| value.kind)
    }

    pub(super) fn input(&self, input: usize) -> Result<&Shaped> {
        let value = self.inputs.get(input).and_then(Option::as_ref).ok_or(MISSING)?;
        value.shaped.as_ref().ok_or_else(|| self.depends_on("shape", input))
    }

    pub(super) fn shape(&self, input: usize) -> Result<&[Dim]> {
        Ok(&self.input(input)?.shape)
    }

    /// The shape of an input that must have `N` dimensions.
    pub(super) fn dims<const N: usize>(&self, input: usize) -> Result<[Dim; N]> {
        self.shape(input)?.try_into().map_err(|_| WRONG_RANK)
    }

    pub(in crate::onnx) fn values(&self, input: usize) -> Result<&[f64]> {
        self.input(input)?.values.as_deref().ok_or_else(|| self.depends_on("values", input))
    }

    pub(super) fn ints(&self, input: usize) -> Result<Vec<Dim>> {
        Ok(self.values(input)?.iter().map(|&value| (value as i64).into()).collect())
    }

    pub(in crate::onnx) fn int(&self, input: usize) -> Result<Dim> {
        self.ints(input)?.first().copied().ok_or(WRONG_RANK)
    }

    pub(super) fn depends_on(&self, what: &str, input: usize) -> Stuck {
        let (operator, name) = (self.node.operator, self.node.inputs.get(input).unwrap_or(&""));
        Stuck::Unknown(format!("{operator} takes it from the {what} of {name:?}"))
    }

    pub(in crate::onnx) fn attribute(&self, name: &str) -> Option<&'m Attribute<'m>> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|&(_, attribute)| attribute)
    }

    pub(super) fn setting(&self, name: &str) -> Option<Dim> {
        self.attribute(name)?.ints.first().map(|&int| int.into())
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|flag| flag != 0)
    }

    pub(super) fn settings(&self, name: &str) -> Option<Vec<Dim>> {
        Some(self.attribute(name)?.ints.iter().map(|&int| int.into()).collect())
    }

    pub(super) fn word(&self, name: &str) -> &'m [u8] {
        self.attribute(name).map_or(b"", |attribute| attribute.text)
    }

    /// A list that older versions of an operator take as an attribute, and newer ones as an input.
    pub(super) fn list(&self, name: &str, input: usize) -> Result<Option<Vec<Dim>>> {
        if self.has(input) { self.ints(input).map(Some) } else { Ok(self.settings(name)) }
    }

    /// The attribute `axis`, among the dimensions of the first input.
    pub(super) fn axis(&self, default: Dim) -> Result<usize> {
        axis(self.setting("axis").unwrap_or(default), self.shape(0)?.len())
    }
}

/// A negative axis counts from the end.
pub(super) fn axis(axis: Dim, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as Dim } else { axis });
    index.ok().filter(|&index| index < rank).ok_or(Stuck::Invalid("an axis is out of range"))
}

/// With no list, all of them.
pub(super) fn axes(list: Option<Vec<Dim>>, rank: usize) -> Result<Vec<usize>> {
    let Some(list) = list else { return Ok((0..rank).collect()) };
    require(list.len() <= rank, WRONG_RANK)?;
    let axes = list.iter().map(|&each| axis(each, rank)).collect::<Result<Vec<_>>>()?;
    let are_distinct = (0..axes.len()).all(|index| !axes[..index].contains(&axes[index]));
    require(are_distinct, Stuck::Invalid("an axis is named twice")).map(|()| axes)
}

pub(super) fn require(holds: bool, otherwise: Stuck) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// For steps, strides and other divisors.
pub(super) fn positive(number: Dim) -> Result<Dim> {
    require(number > 0, Stuck::Invalid("a step or a count is not positive")).map(|()| number)
}

/// `divisor` must be positive.
pub(super) fn divide_up(number: Dim, divisor: Dim) -> Dim {
    (number + divisor - 1).div_euclid(divisor)
}

pub(super) fn broadcast(one: &[Dim], other: &[Dim]) -> Result<Vec<Dim>> {
    let (longer, shorter) = if one.len() >= other.len() { (one, other) } else { (other, one) };
    let mut shape = longer.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        require(*len == other || *len == 1 || other == 1, Stuck::Invalid("they do not broadcast"))?;
        *len = if *len == 1 { other } else { *len };
    }
    Ok(shape)
}

/// The result of a rule with one output.
pub(super) fn one(output: impl Into<Shaped>) -> Result<Vec<Shaped>> {
    Ok(vec![output.into()])
}

pub(super) fn several<const N: usize>(shapes: [Vec<Dim>; N]) -> Result<Vec<Shaped>> {
    Ok(shapes.into_iter().map(Shaped::from).collect())
}

pub(super) type Rule = fn(&Call) -> Result<Vec<Shaped>>;

pub(super) fn same_shape(call: &Call) -> Result<Vec<Shaped>> {
    one(call.shape(0)?.to_vec())
}
