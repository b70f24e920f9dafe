//! Streams of several arrays: normalizers, data sets, and the members of a DL4J model.

use super::array;
use super::buffer::{int, string};
use crate::Result;
use crate::cursor::Cursor;
use crate::entry::{Entry, read_back_to_back};

const NORMALIZER: &[u8] = b"\0\x0aNORMALIZER";
/// The same, then version 1 and the only kind that is read.
const STANDARDIZER: &[u8; 29] = b"\0\x0aNORMALIZER\0\0\0\x01\0\x0bSTANDARDIZE";
const NORMALIZER_MEMBER: &str = "normalizer.bin";

const DATA_SET_PARTS: [(u8, &str); 4] =
    [(1, "features"), (2, "labels"), (8, "features_mask"), (16, "labels_mask")];
const DATA_SET_LABELS_ARE_FEATURES: u8 = 4;
const DATA_SET_METADATA: u8 = 32;

/// ND4J has no signature, but every layout since 2016 leads with a short name in capitals.
pub(crate) fn starts_with_a_name(file: &[u8]) -> bool {
    is_name(file) || is_data_set(file)
}

fn is_name(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 4..=32, b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z', ..])
}

fn is_data_set(file: &[u8]) -> bool {
    matches!(file, [1..64, rest @ ..] if is_name(rest))
}

pub(crate) fn list(cursor: &mut Cursor, file: &[u8]) -> Result<Vec<Entry>> {
    if file.starts_with(NORMALIZER) {
        cursor.skip(NORMALIZER.len() as u64, "the normalizer's name")?;
        let at = cursor.here();
        let version = int(cursor, "the normalizer's version")?;
        let kind = string(cursor, "the normalizer's kind")?;
        if !file.starts_with(STANDARDIZER) {
            return Err(at.unsupported(format!("a {kind:?} normalizer of version {version}")));
        }
        read_statistics(cursor)
    } else if is_data_set(file) {
        read_data_set(cursor)
    } else {
        read_back_to_back(cursor, array::read)
    }
}

pub(crate) fn is_model_member(name: &str) -> bool {
    matches!(name, "coefficients.bin" | "updaterState.bin" | NORMALIZER_MEMBER)
}

pub(crate) fn list_member(mut cursor: Cursor, member: &str) -> Result<Vec<Entry>> {
    if member == NORMALIZER_MEMBER {
        // Another kind of normalizer must not keep the weights from being read.
        let is_known = cursor.remaining() >= STANDARDIZER.len() as u64
            && cursor.fixed("the normalizer's kind")? == *STANDARDIZER;
        // Only the checksum tells another kind from a damaged one.
        return if is_known {
            read_statistics(&mut cursor)
        } else {
            cursor.verify().map(|()| Vec::new())
        };
    }
    if cursor.remaining() == 0 {
        return Ok(Vec::new());
    }
    let entry = array::read(&mut cursor, member.trim_end_matches(".bin").to_owned())?;
    cursor.expect_end().map(|()| vec![entry])
}

fn read_statistics(cursor: &mut Cursor) -> Result<Vec<Entry>> {
    let names = ["features_mean", "features_std", "labels_mean", "labels_std"];
    let count = if cursor.fixed("the normalizer's flag")? == [0] { 2 } else { 4 };
    let entries = names[..count].iter().map(|&name| array::read(cursor, name.to_owned()));
    let entries = entries.collect::<Result<_>>()?;
    cursor.expect_end().map(|()| entries)
}

fn read_data_set(cursor: &mut Cursor) -> Result<Vec<Entry>> {
    let at = cursor.here();
    let [flags] = cursor.fixed("the data set's flags")?;
    let present = DATA_SET_PARTS.iter().filter(|(flag, _)| flags & flag != 0);
    let entries = present.map(|&(_, name)| array::read(cursor, name.to_owned()));
    let mut entries: Vec<Entry> = entries.collect::<Result<_>>()?;
    if flags & DATA_SET_LABELS_ARE_FEATURES != 0
        && entries.iter().all(|entry| entry.name != "labels")
    {
        let features = entries.first().filter(|entry| entry.name == "features");
        let features =
            features.ok_or_else(|| at.damaged("the labels are the features, which are absent"))?;
        entries.insert(1, Entry { name: "labels".to_owned(), ..features.clone() });
    }
    // Metadata is serialised Java objects, which are left unread.
    if flags & DATA_SET_METADATA == 0 {
        cursor.expect_end()?;
    }
    Ok(entries)
}
