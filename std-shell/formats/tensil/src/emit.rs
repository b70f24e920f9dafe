//! Giving constants their place in a bank, and in the stream that fills it.

use std::io::{self, BufWriter, Write};

use crate::constants::Form;
use crate::manager::Role;
use crate::{Allocation, Arrangement, Bank, GraphError, Manager, Object, Result};

impl Manager {
    /// Places an `f32` constant, for good. The same data in the same arrangement gives the same
    /// object again, under whichever alias. Another arrangement is another object, whose name gets
    /// `#` and a number.
    ///
    /// # Errors
    /// No `f32` constant has this name, its shape does not suit the arrangement, a live object that
    /// is no constant has the name, or the bank is full. In Local, [`GraphError::LateConstant`] if
    /// anything else has been allocated there.
    pub fn emit(&mut self, name: &str, arrangement: &Arrangement) -> Result<Object> {
        let form = self.form(name, arrangement)?;
        self.check_constants(&[(name, &form)])?;
        self.place(name, form)
    }

    /// Places a layer's bias and then its weights, or neither. Returns the weights and the bias.
    ///
    /// # Errors
    /// As for [`emit`](Self::emit), for either of them.
    pub fn emit_layer(
        &mut self,
        weights: &str,
        arrangement: &Arrangement,
        bias: &str,
    ) -> Result<(Object, Object)> {
        let (bias_form, weights_form) =
            (self.form(bias, &Arrangement::Plain)?, self.form(weights, arrangement)?);
        self.check_constants(&[(bias, &bias_form), (weights, &weights_form)])?;
        let bias = self.place(bias, bias_form)?;
        Ok((self.place(weights, weights_form)?, bias))
    }

    /// Writes the `.tdata` stream: every emitted constant, so that vector `v` of the file is vector
    /// `v` of the bank.
    ///
    /// # Errors
    /// Writing to `out` fails.
    pub fn write_constants(&self, out: impl Write) -> io::Result<()> {
        let (data_type, mut out) = (self.architecture.data_type, BufWriter::new(out));
        for scalar in self.constants.emitted.iter().flat_map(|form| self.scalars(form)) {
            out.write_all(&data_type.encode(scalar).0[..data_type.size()])?;
        }
        out.flush()
    }

    fn constants_bank(&self) -> Bank {
        if self.options.constants_in_local { Bank::Local } else { Bank::Dram1 }
    }

    /// Finds every reason for which placing these, in this order, would fail.
    fn check_constants(&self, wanted: &[(&str, &Form)]) -> Result<()> {
        let bank = &self.banks[self.constants_bank() as usize];
        let (mut allocation, mut promised) = (self.next_allocation(), 0);
        for (index, &(name, form)) in wanted.iter().enumerate() {
            if self.live.get(name).is_some_and(|live| live.role != Role::Constant) {
                return Err(GraphError::NameInUse(name.to_owned()));
            }
            if self.constants.objects.contains_key(form)
                || wanted[..index].iter().any(|(_, other)| *other == form)
            {
                continue;
            }
            if bank.usage.aggregate != self.figures.constants.aggregate {
                return Err(GraphError::LateConstant(name.to_owned()));
            }
            bank.check_room(allocation, name, form.dimensions.vectors(), promised)?;
            (allocation, promised) =
                (Allocation(allocation.0 + 1), promised + form.dimensions.vectors());
        }
        Ok(())
    }

    fn place(&mut self, name: &str, form: Form) -> Result<Object> {
        if let Some(object) = self.constants.objects.get(&form).cloned() {
            if self.check_name(name).is_ok() {
                self.list(name, &object, &[], Role::Constant);
            }
            return Ok(object);
        }
        let numbered = (2u64..).map(|number| format!("{name}#{number}"));
        let name = [name.to_owned()]
            .into_iter()
            .chain(numbered)
            .find(|name| self.check_name(name).is_ok());
        let name = name.expect("the numbers outlast the names");
        let object = self.take(self.constants_bank(), &name, form.dimensions.clone())?;
        self.loaded_ahead(&object);
        self.list(&name, &object, &[], Role::Constant);
        self.count(&form);
        self.constants.objects.insert(form.clone(), object.clone());
        self.constants.emitted.push(form);
        Ok(object)
    }

    fn count(&mut self, form: &Form) {
        let (elements, vectors, mut figures) =
            (form.dimensions.elements(), form.dimensions.vectors(), self.figures);
        figures.constants.take(vectors);
        figures.constant_scalars += elements;
        let filled = elements as f64 / (vectors * figures.array_size) as f64;
        figures.utilisation +=
            (filled - figures.utilisation) / (self.constants.emitted.len() + 1) as f64;
        for scalar in self.scalars(form) {
            let (_, excess) = self.architecture.data_type.encode(scalar);
            figures.clamped_high.add(excess);
            figures.clamped_low.add(-excess);
        }
        self.figures = figures;
    }
}
