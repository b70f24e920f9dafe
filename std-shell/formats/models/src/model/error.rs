//! Why a model was refused.

use tenure_core::plan::PlanError;

/// Why a model could not be read, or a plan could not be embedded in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum ModelError {
    #[error("it is not {0}")]
    NotAModel(&'static str),
    #[error("the model is damaged: {0}")]
    Damaged(&'static str),
    #[error("the model is too large: {0}")]
    TooLarge(&'static str),
    #[error("tensor {name:?} {reason}")]
    #[non_exhaustive]
    BadTensor { name: String, reason: &'static str },
    #[error("the model's symbolic dimensions need values: {0:?}")]
    UnboundDimensions(Vec<String>),
    #[error("the shape of tensor {name:?} is unknown: {cause}")]
    #[non_exhaustive]
    UnknownShape { name: String, cause: String, dims: Option<Vec<Option<u64>>> },
    #[error("the element type of tensor {name:?} is unknown")]
    #[non_exhaustive]
    UnknownType { name: String, shape: Vec<u64> },
    #[error(
        "the {operator} that makes tensor {name:?} cannot run on inputs of shapes {shapes}: {reason}"
    )]
    #[non_exhaustive]
    BadOperator { operator: String, name: String, shapes: String, reason: &'static str },
    #[error("the model has no {kind} named {name:?}{}", if known.is_empty() { String::new() } else { format!("; it has {known:?}") })]
    #[non_exhaustive]
    NoSuchName { kind: &'static str, name: String, known: Vec<String> },
    #[error("a plan cannot be embedded: {0}")]
    CannotEmbed(&'static str),
    #[error(transparent)]
    Plan(#[from] PlanError),
}
