//! Finds the arrays in a zip file: NumPy's `.npz`, or a DL4J model.

use std::io;
use std::sync::Arc;

use zip::{CompressionMethod, ZipArchive};

use crate::cursor::Cursor;
use crate::data::{Decoder, Member};
use crate::entry::{Entry, MOST_ARRAYS};
use crate::{Format, Position, Result};

/// Deflate cannot pack tighter than this, so a larger claim is false.
const HIGHEST_RATIO: u64 = 1032;

pub(super) fn is_zip(file: &[u8]) -> bool {
    file.starts_with(b"PK\x03\x04") || file.starts_with(b"PK\x05\x06")
}

pub(super) fn list(file: &[u8]) -> Result<(Format, Vec<Entry>)> {
    let mut zip = ZipArchive::new(io::Cursor::new(file)).map_err(|error| {
        let cause = format!("the zip directory at the end is cut off or wrong: {error}");
        Position::in_file(file.len() as u64).damaged(cause)
    })?;
    let directory = Position::in_file(zip.central_directory_start());
    if zip.len() > MOST_ARRAYS {
        return Err(directory.unsupported(format!("more than {MOST_ARRAYS} members")));
    }
    if zip.has_duplicate_names() {
        return Err(directory.damaged("two members have the same name"));
    }
    check_directory(&mut zip, file)?;
    let names = zip.file_names().map(|name| name.map(|name| name.into_owned()));
    let names: zip::result::ZipResult<Vec<String>> = names.collect();
    let names = names.map_err(|error| directory.clone().damaged(error))?;

    #[cfg(feature = "npy")]
    if names.is_empty() || names.iter().any(|name| name.ends_with(".npy")) {
        let members = members(&mut zip, file, names, |name| name.ends_with(".npy"))?;
        let entries = members.into_iter().map(|member| {
            let name = member.name[..member.name.len() - ".npy".len()].to_owned();
            super::npy::read_member(Cursor::new(file, Some(member)), name)
        });
        return Ok((Format::Npz, entries.collect::<Result<_>>()?));
    }
    #[cfg(feature = "nd4j")]
    if names.iter().any(|name| super::nd4j::is_model_member(name)) {
        let mut entries = Vec::new();
        for member in members(&mut zip, file, names, super::nd4j::is_model_member)? {
            let name = member.name.clone();
            entries.extend(super::nd4j::list_member(Cursor::new(file, Some(member)), &name)?);
        }
        return Ok((Format::Nd4j, entries));
    }
    Err(directory.unsupported("a zip file with neither .npy members nor those of a DL4J model"))
}

/// No checksum covers the count of members or their names, and a wrong one would hide an array.
fn check_directory(zip: &mut ZipArchive<io::Cursor<&[u8]>>, file: &[u8]) -> Result<()> {
    let from = |offset: u64| file.get(offset.try_into().ok()?..);
    let length_at =
        |offset: u64| from(offset)?.first_chunk().map(|&bytes| u16::from_le_bytes(bytes));
    let mut next = zip.central_directory_start();
    for index in 0..zip.len() {
        let raw =
            zip.by_index_raw(index).map_err(|error| Position::in_file(next).damaged(error))?;
        let header = raw.header_start();
        let own_name = length_at(header + 26).and_then(|len| from(header + 30)?.get(..len.into()));
        let listed_name = length_at(next + 28).and_then(|len| from(next + 46)?.get(..len.into()));
        if own_name != listed_name {
            return Err(
                Position::in_file(next).damaged("a member and the directory disagree on its name")
            );
        }
        // The lengths of the name, the extra fields and the comment.
        next += 46
            + [28, 30, 32]
                .map(|field| u64::from(length_at(next + field).unwrap_or(0)))
                .iter()
                .sum::<u64>();
    }
    match from(next).is_some_and(|rest| rest.starts_with(b"PK\x01\x02")) {
        true => {
            Err(Position::in_file(next).damaged("the directory has more members than it counts"))
        }
        false => Ok(()),
    }
}

fn members(
    zip: &mut ZipArchive<io::Cursor<&[u8]>>,
    file: &[u8],
    names: Vec<String>,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<Arc<Member>>> {
    let wanted = names.into_iter().enumerate().filter(|(_, name)| is_wanted(name));
    let members = wanted.map(|(index, name)| member(zip, file, index, name).map(Arc::new));
    let members: Vec<_> = members.collect::<Result<_>>()?;

    // Members that share bytes would let a small file unpack to any size.
    let mut ranges: Vec<_> = members.iter().map(|member| &member.packed).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    match ranges.windows(2).find(|pair| pair[0].end > pair[1].start) {
        Some(pair) => Err(Position::in_file(pair[1].start as u64).damaged("two members overlap")),
        None => Ok(members),
    }
}

fn member(
    zip: &mut ZipArchive<io::Cursor<&[u8]>>,
    file: &[u8],
    index: usize,
    name: String,
) -> Result<Member> {
    let directory = Position::in_file(zip.central_directory_start());
    let raw = zip.by_index_raw(index);
    let raw = raw.map_err(|error| directory.damaged(format!("member {name:?}: {error}")))?;
    let header = Position::in_file(raw.header_start());
    if raw.encrypted() {
        return Err(header.unsupported(format!("member {name:?} is encrypted")));
    }
    let (packed_len, len) = (raw.compressed_size(), raw.size());
    let packed = raw.data_start().and_then(|start| Some(start..start.checked_add(packed_len)?));
    let Some(packed) = packed.filter(|packed| packed.end <= file.len() as u64) else {
        return Err(header.damaged(format!("member {name:?} is cut off")));
    };
    let (decoder, is_possible) = match raw.compression() {
        CompressionMethod::Stored => (None, len == packed_len),
        CompressionMethod::Deflated => (Some(inflate as _), len / HIGHEST_RATIO <= packed_len),
        other => return Err(header.unsupported(format!("member {name:?} is packed by {other:?}"))),
    };
    if !is_possible {
        let cause = format!("the {packed_len} bytes of member {name:?} cannot unpack to {len}");
        return Err(header.damaged(cause));
    }
    let packed = packed.start as usize..packed.end as usize;
    Ok(Member { name, packed, len, checksum: raw.crc32(), decoder })
}

fn inflate(packed: &[u8]) -> Decoder<'_> {
    Box::new(flate2::bufread::DeflateDecoder::new(packed))
}
