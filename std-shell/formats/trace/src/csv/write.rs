//! From a trace to rows.

use std::collections::HashSet;
use std::io::{self, Write};

use tenure_text::labels::{FRAME_SEPARATOR, write_cell};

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
        let (more, blanks) = match (has_labels, has_stacks) {
            (_, true) => (",label,stack,frames", ",,,"),
            (true, _) => (",label", ","),
            _ => ("", ""),
        };
        writeln!(out, "op,id,bytes{more}")?;
        let mut listed = HashSet::new();
        for &op in &self.ops {
            match op {
                Op::Allocate(index) => {
                    write!(out, "a,{},{}", self.requests[index].id, self.requests[index].bytes)?;
                    if has_labels {
                        write!(out, ",{}", cell(self.label(index)))?;
                    }
                    if has_stacks {
                        let stack = origins[index].stack;
                        let frames =
                            if listed.insert(stack) { self.frames(index) } else { String::new() };
                        write!(out, ",{stack},{}", cell(&frames))?;
                    }
                    writeln!(out)?;
                }
                Op::Free(index) => writeln!(out, "f,{},{blanks}", self.requests[index].id)?,
                Op::EndStep => writeln!(out, "s,,{blanks}")?,
            }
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
