//! A named tensor and its addresses.

use std::sync::Arc;

use crate::{Dimensions, GraphError, Result, Span};

/// A name, dimensions and a span. It is cheap to clone, and holds no memory: the manager does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object(Arc<(String, Dimensions, Span)>);

impl Object {
    pub(super) fn new(name: &str, dimensions: Dimensions, span: Span) -> Result<Self> {
        let (name, needed, given) = (name.to_owned(), dimensions.vectors(), span.len());
        if needed != given {
            return Err(GraphError::WrongLength { name, needed, given });
        }
        Ok(Self(Arc::new((name, dimensions, span))))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.0
    }

    /// Its shape and layout.
    pub fn dimensions(&self) -> &Dimensions {
        &self.0.1
    }

    /// Its vectors, in the order of its elements.
    pub fn span(&self) -> &Span {
        &self.0.2
    }

    /// A sub-object: the vectors from position `first` on, under a name that the manager never sees.
    ///
    /// # Errors
    /// [`GraphError::WrongLength`] if the part would run past the end of this object.
    pub fn part(&self, name: &str, dimensions: Dimensions, first: u64) -> Result<Self> {
        let span = self.span().slice(first..first.saturating_add(dimensions.vectors()));
        Self::new(name, dimensions, span)
    }
}
