//! Operators whose outputs depend only on the inputs' elements at the same index.

use super::call::{Call, Result, broadcast, one, several};
use crate::onnx::tensor::{Dim, Shaped};

#[rustfmt::skip]
const UNARY: &[&str] = &[
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Cast", "CastLike",
    "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish",
    "IsInf", "IsNaN", "LeakyRelu", "Log", "Mish", "Neg", "Not", "PRelu", "Reciprocal", "Relu",
    "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt",
    "Expm1", "Log1p", "Swish", "Tan", "Tanh", "ThresholdedRelu",
];

#[rustfmt::skip]
const BROADCASTING: &[&str] = &[
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub",
    "Sum", "Where", "Xor",
];

pub(super) fn is_unary(operator: &str) -> bool {
    UNARY.contains(&operator)
}

pub(super) fn is_broadcasting(operator: &str) -> bool {
    BROADCASTING.contains(&operator)
}

fn truth(holds: bool) -> f64 {
    u8::from(holds).into()
}

pub(super) fn unary(call: &Call) -> Result<Vec<Shaped>> {
    let input = call.input(0)?;
    one(Shaped::computed(input.shape.clone(), |index| {
        let x = input.at(index)?;
        Some(match call.node.operator {
            "Cast" | "CastLike" => x,
            "Abs" => x.abs(),
            "Ceil" => x.ceil(),
            "Floor" => x.floor(),
            "Neg" => -x,
            "Not" => truth(x == 0.0),
            "Reciprocal" => x.recip(),
            "Relu" => x.max(0.0),
            "Round" => x.round_ties_even(),
            "Sign" => truth(x > 0.0) - truth(x < 0.0),
            "Sqrt" => x.sqrt(),
            _ => return None,
        })
    }))
}

pub(super) fn broadcasting(call: &Call) -> Result<Vec<Shaped>> {
    let first = call.input(0)?;
    // Before version 7, the second input was broadcast to the first along a given axis.
    if call.flag("broadcast") {
        return one(first.shape.clone());
    }
    let rest = (1..call.inputs.len()).map(|index| call.input(index)).collect::<Result<Vec<_>>>()?;
    let shape =
        rest.iter().try_fold(first.shape.clone(), |shape, next| broadcast(&shape, &next.shape))?;
    let (operator, is_floored) = (call.node.operator, !call.flag("fmod"));
    let value_at = |index: &[Dim]| match (operator, &rest[..]) {
        ("Where", [then, otherwise]) => {
            if first.at(index)? != 0.0 { then } else { otherwise }.at(index)
        }
        _ => rest.iter().try_fold(first.at(index)?, |x, next| {
            combine(operator, x, next.at(index)?, is_floored)
        }),
    };
    one(Shaped::computed(shape, value_at))
}

/// The result is then rounded to its type, which truncates a quotient of integers.
fn combine(operator: &str, x: f64, y: f64, is_floored: bool) -> Option<f64> {
    Some(match operator {
        "Add" | "Sum" => x + y,
        "Sub" => x - y,
        "Mul" | "And" => x * y,
        "Div" => x / y,
        "Mod" if is_floored => (x % y + y) % y,
        "Mod" => x % y,
        "Pow" => x.powf(y),
        "Max" | "Or" => x.max(y),
        "Min" => x.min(y),
        "Equal" => truth(x == y),
        "Xor" => truth(x != y),
        "Greater" => truth(x > y),
        "GreaterOrEqual" => truth(x >= y),
        "Less" => truth(x < y),
        "LessOrEqual" => truth(x <= y),
        _ => return None,
    })
}

pub(super) fn clip(call: &Call) -> Result<Vec<Shaped>> {
    let input = call.input(0)?;
    let limit = |name, index, none| match call.attribute(name) {
        Some(attribute) => attribute.floats.first().copied(),
        None if call.has(index) => call.values(index).ok()?.first().copied(),
        None => Some(none),
    };
    let limits = limit("min", 1, f64::NEG_INFINITY).zip(limit("max", 2, f64::INFINITY));
    one(Shaped::computed(input.shape.clone(), |index| {
        Some(input.at(index)?.max(limits?.0).min(limits?.1))
    }))
}

pub(super) fn dropout(call: &Call) -> Result<Vec<Shaped>> {
    several([call.shape(0)?.to_vec(), call.shape(0)?.to_vec()])
}

pub(super) fn quantize_dynamically(call: &Call) -> Result<Vec<Shaped>> {
    several([call.shape(0)?.to_vec(), Vec::new(), Vec::new()])
}
