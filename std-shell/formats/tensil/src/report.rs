//! What is in memory now, for people. Cells are separated by tabs, and names are quoted.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::manager::Role;
use crate::{Manager, Run, Span};

impl Manager {
    /// A row for each live object, in the order of their first addresses.
    ///
    /// # Errors
    /// Writing to `out` fails.
    pub fn report_objects(&self, mut out: impl Write) -> io::Result<()> {
        let own_names = self.live.iter().filter(|(name, live)| *name == live.object.name());
        let mut rows: Vec<_> = own_names
            .map(|(name, live)| (live.object.span().addresses().next(), name, live))
            .collect();
        rows.sort_by_key(|&(first, name, _)| (first, name));
        writeln!(out, "name\tshape\tconsumers\taddresses")?;
        for (first, name, live) in rows {
            let last = live.object.span().addresses().next_back();
            let (first, last) = first.zip(last).expect("no object is empty");
            let mark = if live.role == Role::Passing { "" } else { " pinned" };
            let (shape, consumers) = (live.object.dimensions().shape(), &live.consumers);
            writeln!(out, "{name:?}\t{shape:?}\t{consumers:?}{mark}\t{first}..{last}")?;
        }
        Ok(())
    }

    /// A row for each allocation that still holds vectors, with those vectors, eight to a line.
    ///
    /// # Errors
    /// Writing to `out` fails.
    pub fn report_spans(&self, mut out: impl Write) -> io::Result<()> {
        let mut spans = BTreeMap::<_, Vec<Run>>::new();
        for run in self.banks.iter().flat_map(|bank| bank.held()) {
            spans.entry(run.allocation).or_default().push(run);
        }
        write!(out, "allocation\tvectors\taddresses")?;
        for (allocation, runs) in spans {
            let span: Span = runs.into_iter().collect();
            write!(out, "\n{allocation}\t{}", span.len())?;
            for (index, address) in (0u64..).zip(span.addresses()) {
                let lead = match index {
                    0 => "\t",
                    _ if index % 8 == 0 => "\n\t\t",
                    _ => " ",
                };
                write!(out, "{lead}{address}")?;
            }
        }
        writeln!(out)
    }
}
