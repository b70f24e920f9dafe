//! A dict in a pickle, with errors that say where it is.

use std::borrow::Cow;

use super::pickle::{Pickle, Value};
use crate::{Cause, TraceError};

/// A pickle can name one dict or text any number of times, so looking at one must be cheap.
const MOST_KEYS: usize = 100;
const LONGEST_TEXT: usize = 256;

pub(super) type Result<T> = std::result::Result<T, TraceError>;

#[derive(Clone, Copy)]
pub(super) struct Dict<'p> {
    pub(super) pickle: &'p Pickle<'p>,
    pub(super) index: u32,
}

impl<'p> Dict<'p> {
    pub(super) fn refuse(self, cause: Cause) -> TraceError {
        TraceError::at_byte(self.pickle.position(self.index), cause)
    }

    pub(super) fn wrong(self, what: String) -> TraceError {
        self.refuse(Cause::Snapshot(what))
    }

    /// One of the items of this dict's list `key`.
    pub(super) fn item(self, key: &str, value: Value) -> Result<Self> {
        match value {
            Value::Dict(index) if self.pickle.items(index).len() <= 2 * MOST_KEYS => {
                Ok(Self { index, ..self })
            }
            _ => Err(self.wrong(format!("`{key}` must hold dicts of at most {MOST_KEYS} keys"))),
        }
    }

    pub(super) fn get(self, key: &str) -> Option<Value> {
        let mut pairs = self.pickle.items(self.index).rchunks_exact(2);
        let pair = pairs.find(|pair| self.pickle.text(pair[0]) == Some(key.as_bytes()))?;
        Some(pair[1]).filter(|value| !matches!(value, Value::None))
    }

    pub(super) fn optional_number(self, key: &str) -> Result<Option<u64>> {
        let number = |value| match value {
            Value::Integer(number @ 0..) => Ok(number as u64),
            _ => Err(self.wrong(format!("`{key}` must be a whole number from 0 to 2^63 - 1"))),
        };
        self.get(key).map(number).transpose()
    }

    pub(super) fn number(self, key: &str) -> Result<u64> {
        self.optional_number(key)?.ok_or_else(|| self.wrong(format!("a dict has no `{key}`")))
    }

    pub(super) fn bytes(self, key: &str) -> Option<&'p [u8]> {
        self.pickle.text(self.get(key)?)
    }

    pub(super) fn word(self, key: &str) -> Result<&'p [u8]> {
        self.bytes(key).ok_or_else(|| self.wrong(format!("a dict has no text for `{key}`")))
    }

    pub(super) fn text(self, key: &str) -> Cow<'p, str> {
        let bytes = self.bytes(key).unwrap_or_default();
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LONGEST_TEXT)..])
    }

    /// A list that is missing is empty.
    pub(super) fn list(self, key: &str) -> Result<&'p [Value]> {
        self.get(key).map_or(Ok(&[]), |value| self.as_list(key, value))
    }

    pub(super) fn as_list(self, key: &str, value: Value) -> Result<&'p [Value]> {
        match value {
            Value::List(list) => Ok(self.pickle.items(list)),
            _ => Err(self.wrong(format!("`{key}` has something else where a list belongs"))),
        }
    }

    pub(super) fn dicts(self, key: &str, values: &[Value]) -> Result<Vec<Self>> {
        values.iter().map(|&value| self.item(key, value)).collect()
    }
}
