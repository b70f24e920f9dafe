//! Reads a pickle of plain data. Nothing is imported or called: such opcodes are refused.
//!
//! Lists and dicts lie side by side in one table and refer to each other by index, so sharing,
//! cycles and depth cost nothing, and nothing recurses.

use crate::{Cause, TraceError};

/// Each value takes 16 bytes, and a list or a dict counts as four.
const MOST_VALUES: usize = 1 << 28;
const DEEPEST: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Value {
    Integer(i64),
    /// By its place in the file.
    Text {
        start: u32,
        len: u32,
    },
    /// A tuple or a set too.
    List(u32),
    /// Keys and values in turn.
    Dict(u32),
    None,
    /// Plain data that a snapshot has no use for, such as a float.
    Other,
}

struct Container {
    /// The byte at which it was made.
    at: u32,
    items: Vec<Value>,
}

pub(super) struct Pickle<'a> {
    bytes: &'a [u8],
    containers: Vec<Container>,
}

impl<'a> Pickle<'a> {
    /// Returns the table and the outermost value. There must be fewer than 2^32 bytes.
    pub(super) fn read(bytes: &'a [u8]) -> Result<(Self, Value), TraceError> {
        let mut machine = Machine {
            pickle: Self { bytes, containers: Vec::new() },
            rest: bytes,
            at: 0,
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
            values: 0,
        };
        loop {
            machine.at = machine.position();
            match machine.step() {
                Ok(None) => {}
                Ok(Some(root)) => return Ok((machine.pickle, root)),
                Err(cause) => return Err(TraceError::at_byte(machine.at.into(), cause)),
            }
        }
    }

    pub(super) fn items(&self, container: u32) -> &[Value] {
        &self.containers[container as usize].items
    }

    pub(super) fn position(&self, container: u32) -> u64 {
        self.containers[container as usize].at.into()
    }

    pub(super) fn text(&self, value: Value) -> Option<&'a [u8]> {
        let Value::Text { start, len } = value else { return None };
        Some(&self.bytes[start as usize..][..len as usize])
    }
}

struct Machine<'a> {
    pickle: Pickle<'a>,
    rest: &'a [u8],
    /// Where the current opcode is.
    at: u32,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Vec<Option<Value>>,
    values: usize,
}

type Result<T, E = Cause> = std::result::Result<T, E>;

const TOO_FEW: Cause = Cause::Pickle("an opcode finds too few values before it");

impl<'a> Machine<'a> {
    fn position(&self) -> u32 {
        (self.pickle.bytes.len() - self.rest.len()) as u32
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let bytes = usize::try_from(len).ok().and_then(|len| self.rest.split_off(..len));
        bytes.ok_or(Cause::Pickle("it is cut short"))
    }

    /// A little-endian number of up to 8 bytes.
    fn number(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes after their length.
    fn counted(&mut self, width: u64) -> Result<&'a [u8]> {
        self.number(width).and_then(|len| self.take(len))
    }

    fn text(&mut self, width: u64) -> Result<Value> {
        let len = self.counted(width)?.len() as u32;
        Ok(Value::Text { start: self.position() - len, len })
    }

    fn long(&mut self, width: u64) -> Result<Value> {
        let digits = self.counted(width)?;
        let sign = -i64::from(digits.last().is_some_and(|&top| top >= 0x80));
        let fold = |number: i64, &byte: &u8| number.checked_mul(256)?.checked_add(byte.into());
        Ok(digits.iter().rev().try_fold(sign, fold).map_or(Value::Other, Value::Integer))
    }

    /// Where the last `count` values start. They must lie above the newest mark.
    fn last(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        self.stack.len().checked_sub(count).filter(|&start| start >= floor).ok_or(TOO_FEW)
    }

    fn marked(&mut self) -> Result<usize> {
        self.marks.pop().ok_or(Cause::Pickle("an opcode finds no mark before it"))
    }

    fn container(&mut self, from: usize) -> u32 {
        let items = self.stack.drain(from..).collect();
        self.values += 3;
        self.pickle.containers.push(Container { at: self.at, items });
        self.pickle.containers.len() as u32 - 1
    }

    /// Moves the values from `from` on into the list or dict just before them.
    fn fill(&mut self, from: usize, is_dict: bool) -> Result<()> {
        let count = self.stack.len() - from;
        let container = match (self.stack[self.last(count + 1)?], is_dict) {
            (Value::List(list), false) => list,
            (Value::Dict(dict), true) if count.is_multiple_of(2) => dict,
            _ => return Err(Cause::Pickle("items are added to something that cannot take them")),
        };
        self.pickle.containers[container as usize].items.extend(self.stack.drain(from..));
        Ok(())
    }

    fn remember(&mut self, index: u64) -> Result<()> {
        // Picklers count from 0 or from 1, with no holes.
        if index > self.memo.len() as u64 + 1 {
            return Err(Cause::Pickle("a value is stored far beyond the last one"));
        }
        self.memo.resize(self.memo.len().max(index as usize + 1), None);
        self.memo[index as usize] = Some(self.stack[self.last(1)?]);
        self.values += 1;
        Ok(())
    }

    fn recall(&mut self, width: u64) -> Result<Value> {
        let index = self.number(width)? as usize;
        let value = self.memo.get(index).copied().flatten();
        value.ok_or(Cause::Pickle("it refers to a value that it never stored"))
    }

    /// Runs one opcode, and returns the outermost value after the last.
    fn step(&mut self) -> Result<Option<Value>> {
        if self.values > MOST_VALUES {
            return Err(Cause::Pickle("it holds more than 2^28 values"));
        }
        match self.take(1)?[0] {
            b'.' => return Ok(Some(self.stack[self.last(1)?])),
            0x80 if matches!(self.number(1)?, 2..=5) => {}
            0x80 => return Err(Cause::Pickle("its protocol is not 2 to 5")),
            // Frames only help a reader to buffer.
            0x95 => drop(self.take(8)?),
            b'(' if self.marks.len() < DEEPEST => self.marks.push(self.stack.len()),
            b'(' => return Err(Cause::Pickle("it is nested more than 1,000 deep")),
            b'a' => self.fill(self.last(1)?, false)?,
            b's' => self.fill(self.last(2)?, true)?,
            b'e' | 0x90 => self.marked().and_then(|from| self.fill(from, false))?,
            b'u' => self.marked().and_then(|from| self.fill(from, true))?,
            b'0' => self.stack.truncate(self.last(1)?),
            b'1' => self.marked().map(|from| self.stack.truncate(from))?,
            0x94 => self.remember(self.memo.len() as u64)?,
            b'q' => self.number(1).and_then(|index| self.remember(index))?,
            b'r' => self.number(4).and_then(|index| self.remember(index))?,
            opcode => {
                let value = self.value(opcode)?;
                self.stack.push(value);
                self.values += 1;
            }
        }
        Ok(None)
    }

    fn value(&mut self, opcode: u8) -> Result<Value> {
        Ok(match opcode {
            b'h' => self.recall(1)?,
            b'j' => self.recall(4)?,
            b'K' => Value::Integer(self.number(1)? as i64),
            b'M' => Value::Integer(self.number(2)? as i64),
            b'J' => Value::Integer((self.number(4)? as i32).into()),
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            0x8c | b'U' => self.text(1)?,
            b'X' | b'T' => self.text(4)?,
            0x8d => self.text(8)?,
            b'N' => Value::None,
            0x88 | 0x89 => Value::Other,
            b'G' => self.take(8).map(|_| Value::Other)?,
            b'C' => self.counted(1).map(|_| Value::Other)?,
            b'B' => self.counted(4).map(|_| Value::Other)?,
            0x8e | 0x96 => self.counted(8).map(|_| Value::Other)?,
            b'}' => Value::Dict(self.container(self.stack.len())),
            b']' | b')' | 0x8f => Value::List(self.container(self.stack.len())),
            0x85..=0x87 => Value::List(self.container(self.last(usize::from(opcode - 0x84))?)),
            b't' | b'l' | 0x91 => self.marked().map(|from| Value::List(self.container(from)))?,
            b'c' | b'R' | b'b' | b'i' | b'o' | b'P' | b'Q' | 0x81..=0x84 | 0x92 | 0x93 => {
                return Err(Cause::PickledCode);
            }
            _ => return Err(Cause::Pickle("this is no opcode of plain data")),
        })
    }
}
