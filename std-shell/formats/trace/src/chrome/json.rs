//! Streams the events out of the JSON, keeping one in memory at a time.

use std::fmt;
use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tenure_text::TextError;

use crate::names::tail;
use crate::{Cause, TraceError};

/// A gzipped file may unpack to a thousand times its size.
const MOST_BYTES: u64 = 16 << 30;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event")]
pub(super) struct Event {
    pub(super) ph: Text,
    pub(super) cat: Text,
    pub(super) name: Text,
    pub(super) pid: Option<Scalar>,
    pub(super) tid: Option<Scalar>,
    pub(super) ts: Option<Scalar>,
    pub(super) dur: Option<Scalar>,
    pub(super) args: Option<Arguments>,
}

#[derive(Default, Deserialize)]
pub(super) struct Arguments {
    #[serde(rename = "Addr")]
    pub(super) address: Option<Scalar>,
    #[serde(rename = "Bytes")]
    pub(super) bytes: Option<Scalar>,
    #[serde(rename = "Device Type")]
    pub(super) device_type: Option<Scalar>,
    #[serde(rename = "Device Id")]
    pub(super) device_id: Option<Scalar>,
    #[serde(rename = "Total Allocated")]
    pub(super) allocated: Option<Scalar>,
    #[serde(rename = "Total Reserved")]
    pub(super) reserved: Option<Scalar>,
}

/// Read as bytes, since the profiler does not check that names are UTF-8.
#[derive(Default)]
pub(super) struct Text(pub(super) String);

/// The profiler writes some ids as numbers and others as text.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scalar {
    Whole(i128),
    Real(f64),
    Text(String),
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or a text")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar::Whole(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        Ok(Scalar::Whole(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar, E> {
        Ok(Scalar::Real(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(tail(text).to_owned()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Scalar, E> {
        self.visit_str(&String::from_utf8_lossy(bytes))
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ScalarVisitor)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match from.deserialize_bytes(ScalarVisitor)? {
            Scalar::Text(text) => Ok(Self(text)),
            _ => Ok(Self::default()),
        }
    }
}

/// Visits a list of events, or an object that has one under `traceEvents`.
struct Walk<'a> {
    add: &'a mut dyn FnMut(Event) -> Result<(), Cause>,
    /// serde's errors cannot carry ours.
    refusal: Option<Cause>,
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            if let Err(cause) = (self.add)(event) {
                self.refusal = Some(cause);
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut has_events = false;
        while let Some(key) = fields.next_key::<String>()? {
            if key == "traceEvents" {
                has_events = true;
                fields.next_value_seed(&mut *self)?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        if has_events { Ok(()) } else { Err(de::Error::missing_field("traceEvents")) }
    }
}

pub(super) fn read(
    input: impl Read,
    mut add: impl FnMut(Event) -> Result<(), Cause>,
) -> Result<(), TraceError> {
    let mut limited = input.take(MOST_BYTES);
    let text =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut limited);
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut walk = Walk { add: &mut add, refusal: None };
    let Err(error) = (&mut walk).deserialize(&mut parser).and_then(|()| parser.end()) else {
        return Ok(());
    };
    let line = error.line().max(1) as u64;
    let cause = match walk.refusal {
        Some(cause) => cause,
        None if limited.limit() == 0 => Cause::Profiler("it is larger than 16 GiB".into()),
        None if error.is_io() => TextError::Io(error.into()).into(),
        None if error.is_eof() => Cause::Profiler("the JSON is cut off".into()),
        None => Cause::Profiler(tail(&error.to_string()).to_owned()),
    };
    Err(TraceError::at(line, cause))
}
