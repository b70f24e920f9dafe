//! From a trace to rows.

use std::collections::HashSet;
use std::io::{self, Write};

use tenure_text::labels::{FRAME_SEPARATOR, write_cell};
use tenure_text::rows::{Columns, Row};

use crate::{Op, Trace};

/// With each character doubled by quoting, a row still stays within the length of a line.
const LONGEST_FRAMES: usize = 24 * 1024;

impl Trace {
    /// Writes CSV with the header `op,id,bytes`. It adds the column `label` if any request has one,
    /// and `stack` and `frames` if any has a stack.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_csv(&self, mut out: impl Write) -> io::Result<()> {
        let origins = &self.details.origins;
        let has_stacks = origins.iter().any(|origin| origin.stack != 0);
        let has_labels = has_stacks || origins.iter().any(|origin| origin.label != 0);
        let columns = match (has_labels, has_stacks) {
            (_, true) => Columns::Stacks,
            (true, _) => Columns::Labels,
            _ => Columns::Plain,
        };
        out.write_all(columns.header().as_bytes())?;
        let mut listed = HashSet::new();
        for &op in &self.ops {
            let mut origin = String::new();
            let row = match op {
                Op::Allocate(index) => {
                    if has_labels {
                        origin = cell(self.label(index));
                    }
                    if has_stacks {
                        let stack = origins[index].stack;
                        let frames =
                            if listed.insert(stack) { self.frames(index) } else { String::new() };
                        origin += &format!(",{stack},{}", cell(&frames));
                    }
                    Row::Request { id: self.requests[index].id, size: self.requests[index].bytes }
                }
                Op::Free(index) => Row::Free { id: self.requests[index].id },
                Op::EndStep => Row::EndStep,
            };
            columns.write(
                row,
                || &origin,
                |line| line.iter().try_for_each(|piece| out.write_all(piece.as_bytes())),
            )?;
        }
        Ok(())
    }

    fn frames(&self, request: usize) -> String {
        let mut text = String::new();
        for frame in self.stack(request) {
            if text.len() > LONGEST_FRAMES {
                break;
            }
            if !text.is_empty() {
                text.push(FRAME_SEPARATOR);
            }
            text += &frame.replace(FRAME_SEPARATOR, ":");
        }
        text
    }
}

fn cell(text: &str) -> String {
    let mut cell = String::new();
    write_cell(&mut cell, text).expect("a string takes any text");
    cell
}
