//! Takes the conversions from and to floats off the ends of a quantised model.

use super::{Graph, Storage};
use crate::ModelError;
use crate::tflite::Model;
use crate::tflite::file::builtin::Builtin::{DEQUANTIZE, QUANTIZE};
use crate::tflite::file::schema::Type;
use crate::tflite::file::write;

impl Model<'_> {
    /// The file without each `QUANTIZE` that is the only reader of a float input, and each
    /// `DEQUANTIZE` that only makes an output, or `None` if it has none. The integer tensors take
    /// their places, in signatures too. A plan that it carried is dropped.
    ///
    /// # Errors
    /// [`ModelError::CannotEmbed`] or [`ModelError::Damaged`], if the file cannot be rewritten.
    pub fn with_integer_io(&self) -> Result<Option<Vec<u8>>, ModelError> {
        let mut graph = self.graph.clone();
        if !graph.drop_conversions() {
            return Ok(None);
        }
        if self.metadata.has_compressed_tensors {
            return Err(ModelError::CannotEmbed("the model has compressed tensors"));
        }
        graph.drop_unused_tensors();
        write::file(self, &graph, &[]).map(Some)
    }
}

impl Graph<'_> {
    /// Returns whether there were any.
    fn drop_conversions(&mut self) -> bool {
        let (readers, count) = (self.readers(), self.operators.len());
        let (main, mut kept) = (&mut self.subgraphs[0], Vec::new());
        // An end's places in its list: the inputs first, then the outputs.
        let mut ends = vec![[Vec::new(), Vec::new()]; self.tensors.len()];
        for (side, list) in [&main.inputs, &main.outputs].into_iter().enumerate() {
            list.iter().enumerate().for_each(|(at, &tensor)| ends[tensor][side].push(at));
        }
        for operator in &self.operators[main.operators.clone()] {
            let found = match (operator.builtin, &operator.inputs[..], &operator.outputs[..]) {
                (QUANTIZE, &[Some(from)], &[to]) if readers[from].len() == 1 => Some((from, to, 0)),
                (DEQUANTIZE, &[Some(from)], &[to]) if readers[to].first() == Some(&count) => {
                    Some((to, from, 1))
                }
                _ => None,
            };
            let Some((float, integer, side)) = found.filter(|&(float, integer, side)| {
                let (from, to) = (&self.tensors[float], &self.tensors[integer]);
                (from.kind, &to.storage, to.scales) == (Type::FLOAT32, &Storage::Arena, 1)
                    && !ends[float][side].is_empty()
                    && ends[integer].iter().all(Vec::is_empty)
            }) else {
                kept.push(operator.clone());
                continue;
            };
            let list = if side == 0 { &mut main.inputs } else { &mut main.outputs };
            ends.swap(float, integer);
            ends[integer][side].iter().for_each(|&at| list[at] = integer);
            self.tensors[integer].id = self.tensors[float].id;
        }
        let all = main.operators.clone();
        self.replace(all, kept);
        self.operators.len() < count
    }
}
