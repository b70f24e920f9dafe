//! Constants that are registered and take no space yet, and the ways in which they can be laid out.

use std::any::Any;
use std::collections::HashMap;

use tenure_core::dtype::{DType, Element};

use crate::dimensions::{count_elements, refuse_shape};
use crate::{Convention, Dimensions, GraphError, Manager, Object, Result};

/// How a constant is laid out when it is emitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arrangement {
    /// As it is.
    #[default]
    Plain,
    /// A matrix, with its axes swapped.
    Transposed,
    /// The weights of a convolution in this many groups, as those of an ordinary one: the input
    /// channels, which must then equal the output channels, are multiplied by it, and zeros
    /// surround the blocks on the diagonal.
    Grouped(u64),
    /// As an activation of this shape. Axes are matched from the last, and each index is taken
    /// modulo the constant's extent, in padding too.
    Broadcast(Vec<u64>),
}

#[derive(Debug)]
pub(super) struct Pending {
    shape: Vec<u64>,
    dtype: DType,
    /// A `Vec` of that type.
    values: Box<dyn Any + Send + Sync>,
}

/// A constant in one arrangement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub(super) constant: usize,
    arrangement: Arrangement,
    pub(super) dimensions: Dimensions,
}

#[derive(Debug, Default)]
pub(super) struct Constants {
    pending: Vec<Pending>,
    /// An alias leads to the same index as its source.
    indexes: HashMap<String, usize>,
    pub(super) objects: HashMap<Form, Object>,
    /// In the order of the stream.
    pub(super) emitted: Vec<Form>,
}

impl Convention {
    /// The axes of a convolution's weights that count input and output channels.
    fn channel_axes(self) -> (usize, usize) {
        if self == Self::Onnx { (1, 0) } else { (2, 3) }
    }
}

fn wrong_type(name: &str, dtype: DType, wanted: &'static str) -> GraphError {
    GraphError::WrongType { name: name.to_owned(), dtype, wanted }
}

impl Manager {
    /// Keeps a constant for later. Its values are row-major, in the model's order of axes.
    ///
    /// # Errors
    /// `T` is not `f32`, `i32` or `i64`, the shape does not match the number of values, or a
    /// constant has this name already.
    pub fn register<T: Element>(
        &mut self,
        name: &str,
        shape: &[u64],
        values: Vec<T>,
    ) -> Result<()> {
        let (Constants { pending, indexes, .. }, dtype) = (&mut self.constants, T::DTYPE);
        if ![DType::F32, DType::I32, DType::I64].contains(&dtype) {
            return Err(wrong_type(name, dtype, "f32, i32 or i64"));
        }
        if count_elements(shape) != values.len() as u64 {
            return refuse_shape(shape, "does not match the number of values");
        }
        if indexes.contains_key(name) {
            return Err(GraphError::NameInUse(name.to_owned()));
        }
        indexes.insert(name.to_owned(), pending.len());
        pending.push(Pending { shape: shape.to_vec(), dtype, values: Box::new(values) });
        Ok(())
    }

    /// Gives a constant a second name. If there is none named `source`, it returns false.
    ///
    /// # Errors
    /// [`GraphError::NameInUse`] if `name` belongs to a different constant.
    pub fn alias(&mut self, name: &str, source: &str) -> Result<bool> {
        let indexes = &mut self.constants.indexes;
        let Some(&index) = indexes.get(source) else { return Ok(false) };
        if *indexes.entry(name.to_owned()).or_insert(index) != index {
            return Err(GraphError::NameInUse(name.to_owned()));
        }
        Ok(true)
    }

    /// The shape and the values of a registered constant.
    ///
    /// # Errors
    /// No constant has this name, or its elements are not of type `T`.
    pub fn constant<T: Element>(&self, name: &str) -> Result<(&[u64], &[T])> {
        let Pending { shape, dtype, values } =
            &self.constants.pending[self.constants.index(name)?];
        let wrong = || wrong_type(name, *dtype, T::DTYPE.name());
        Ok((shape, values.downcast_ref::<Vec<T>>().ok_or_else(wrong)?))
    }

    pub(super) fn form(&self, name: &str, arrangement: &Arrangement) -> Result<Form> {
        let (source, _) = self.constant::<f32>(name)?;
        let refuse = |reason| refuse_shape(source, reason);
        let convention = self.options.convention;
        let weights =
            |shape: &[u64]| Dimensions::constant(shape, convention, self.architecture.array_size);
        let arrangement =
            if *arrangement == Arrangement::Grouped(1) { &Arrangement::Plain } else { arrangement };
        let dimensions = match (arrangement, source) {
            (Arrangement::Plain, _) => weights(source),
            (Arrangement::Transposed, &[rows, columns]) => weights(&[columns, rows]),
            (Arrangement::Transposed, _) => refuse("cannot be transposed: it is not of rank 2"),
            (Arrangement::Grouped(groups), [_, _, _, _]) => {
                let ((inputs, outputs), mut shape) = (convention.channel_axes(), source.to_vec());
                shape[inputs] = shape[inputs].saturating_mul(*groups);
                if shape[inputs] == shape[outputs] {
                    weights(&shape)
                } else {
                    refuse(
                        "does not have as many output channels as its groups have input channels",
                    )
                }
            }
            (Arrangement::Grouped(_), _) => refuse("cannot have groups: it is not of rank 4"),
            (Arrangement::Broadcast(shape), _)
                if source.len() > shape.len() || source.contains(&0) =>
            {
                refuse("cannot be broadcast: it is empty, or of a higher rank than its target")
            }
            (Arrangement::Broadcast(shape), _) => self.dimensions(shape),
        }?;
        let constant = self.constants.index(name)?;
        Ok(Form { constant, arrangement: arrangement.clone(), dimensions })
    }

    /// What the stream holds for `form`, padding included.
    pub(super) fn scalars(&self, form: &Form) -> impl Iterator<Item = f32> {
        let Pending { shape: source, values, .. } = &self.constants.pending[form.constant];
        let values: &Vec<f32> = values.downcast_ref().expect("only `f32` has a form");
        let (shape, (inputs, outputs)) =
            (form.dimensions.shape(), self.options.convention.channel_axes());
        form.dimensions.indexes().map(move |mut index| {
            let is_padding = index.iter().zip(shape).any(|(place, len)| place >= len);
            match form.arrangement {
                Arrangement::Broadcast(_) => index.rotate_left(shape.len() - source.len()),
                _ if is_padding => return 0.0,
                Arrangement::Transposed => index.swap(0, 1),
                Arrangement::Grouped(_)
                    if index[inputs] / source[inputs] != index[outputs] / source[inputs] =>
                {
                    return 0.0;
                }
                Arrangement::Grouped(_) | Arrangement::Plain => {}
            }
            values[index.iter().zip(source).fold(0, |flat, (place, len)| flat * len + place % len)
                as usize]
        })
    }
}

impl Constants {
    fn index(&self, name: &str) -> Result<usize> {
        self.indexes.get(name).copied().ok_or_else(|| GraphError::NoSuchConstant(name.to_owned()))
    }
}
