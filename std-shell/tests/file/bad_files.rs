//! Files that are shortened, damaged, hostile, newer or in use. Each is refused and left as it was.

use std::fs;
use std::process::Command;

use tenure::file::FileError;

use crate::support::*;

const SLOTS: [usize; 2] = [0, 4096];
const DATA: usize = 8192;
const DIRECTORY: usize = DATA + 128;
/// The first entry is for a tensor with one dimension and a name of one byte.
const SECOND_ENTRY: usize = DIRECTORY + 25;

/// Holds `a`, eight `bool`s, and then `b`, eight `u32`s.
fn good_file() -> Vec<u8> {
    let (_folder, path) = fresh_path();
    let mut writer = create(&path).unwrap();
    writer.insert::<bool>("a", &[8]).unwrap().fill(true);
    writer.insert::<u32>("b", &[8]).unwrap().fill(7);
    writer.commit().unwrap();
    drop(writer);
    fs::read(&path).unwrap()
}

fn put(bytes: &mut [u8], offset: usize, field: &[u8]) {
    bytes[offset..][..field.len()].copy_from_slice(field);
}

/// Changes a field of the directory, or of both headers, and makes the checksums match again.
fn forged(mut bytes: Vec<u8>, offset: usize, field: &[u8]) -> Vec<u8> {
    put(&mut bytes, offset, field);
    let checksum = crc32fast::hash(&bytes[DIRECTORY..]);
    put(&mut bytes, 48, &checksum.to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..60]);
    put(&mut bytes, 60, &checksum.to_le_bytes());
    bytes.copy_within(..64, SLOTS[1]);
    bytes
}

fn refusal(bytes: &[u8]) -> FileError {
    let (_folder, path) = fresh_path();
    fs::write(&path, bytes).unwrap();
    let error = open_reader(&path).unwrap_err();
    assert_eq!(open_writer(&path).unwrap_err().to_string(), error.to_string());
    assert!(fs::read(&path).unwrap() == bytes, "the file was changed");
    error
}

#[test]
fn a_shortened_file_is_refused() {
    let good = good_file();
    for length in [8, 20, 64, 4096, 4100, DATA, DIRECTORY, good.len() - 1] {
        let error = refusal(&good[..length]);
        assert!(matches!(error, FileError::Shortened { found, .. } if found == length as u64));
    }
}

#[test]
fn another_kind_of_file_is_refused() {
    for bytes in [&b""[..], b"op,id,bytes\n", &[0; 20_000], &[0xff; 20_000]] {
        assert!(matches!(refusal(bytes), FileError::NotAWorkspaceFile));
    }
}

#[test]
fn a_newer_format_is_refused_even_in_one_header() {
    let (good, newer) = (good_file(), forged(good_file(), 8, &[2]));
    for slots in [&SLOTS[..], &SLOTS[..1], &SLOTS[1..]] {
        let mut bytes = good.clone();
        slots.iter().for_each(|&slot| put(&mut bytes, slot, &newer[..64]));
        assert!(matches!(refusal(&bytes), FileError::NewerFormat { found: 2, supported: 1, .. }));
    }
}

#[test]
fn damage_to_the_directory_or_both_headers_is_refused() {
    let good = good_file();
    let in_headers = (12..64).map(|offset| SLOTS.map(|slot| slot + offset).to_vec());
    for offsets in in_headers.chain((DIRECTORY..good.len()).map(|offset| vec![offset])) {
        let mut bytes = good.clone();
        offsets.iter().for_each(|&offset| bytes[offset] ^= 0x10);
        assert!(matches!(refusal(&bytes), FileError::Damaged { .. }), "{offsets:?}");
    }
}

#[test]
fn damage_to_one_header_never_brings_back_an_older_commit() -> Outcome {
    let (_folder, path) = fresh_path();
    let good = good_file();
    for offset in SLOTS.into_iter().flat_map(|slot| slot..slot + 64) {
        let mut bytes = good.clone();
        bytes[offset] ^= 0x10;
        fs::write(&path, bytes)?;
        assert_eq!(names(&open_reader(&path)?), ["a", "b"]);
    }
    open_writer(&path)?.remove("a")?;
    assert!(fs::read(&path)? == good, "a writer mends the header");
    Ok(())
}

#[test]
fn hostile_fields_with_good_checksums_are_refused() {
    let (good, wide) = (good_file(), |value: u64| value.to_le_bytes().to_vec());
    for (offset, field, expected) in [
        (8, vec![0], "out of range"),
        (12, vec![0xff; 4], "out of range"),
        (12, vec![3], "ends inside an entry"),
        (12, vec![1], "goes on after"),
        (24, wide(0), "out of range"),
        (24, wide(u64::MAX), "shortened"),
        (32, wide(u64::MAX - 63), "out of range"),
        (40, wide(1 << 40), "out of range"),
        (52, vec![1], "out of range"),
        (SECOND_ENTRY, wide(0), "out of bounds"),
        (SECOND_ENTRY, wide(4096), "out of bounds"),
        (SECOND_ENTRY, wide(DATA as u64 + 65), "misaligned"),
        (SECOND_ENTRY, wide(u64::MAX - 63), "out of bounds"),
        (SECOND_ENTRY, wide(DATA as u64), "overlaps"),
        (SECOND_ENTRY, wide(DIRECTORY as u64), "overlaps"),
        (SECOND_ENTRY + 12, vec![0], "unknown element type"),
        (SECOND_ENTRY + 12, vec![14], "unknown element type"),
        (SECOND_ENTRY + 13, vec![255], "ends inside an entry"),
        (SECOND_ENTRY + 14, vec![0], "1 to 1024 bytes"),
        (SECOND_ENTRY + 16, wide(1 << 20), "out of bounds"),
        (SECOND_ENTRY + 16, wide(1 << 62), "overflows"),
        (SECOND_ENTRY + 24, b"a".to_vec(), "repeated"),
        (SECOND_ENTRY + 24, vec![0xff], "not UTF-8"),
    ] {
        let message = refusal(&forged(good.clone(), offset, &field)).to_string();
        assert!(message.contains(expected), "{field:?} at {offset}: {message}");
    }
}

#[test]
fn the_count_of_commits_never_wraps() -> Outcome {
    let (_folder, path) = fresh_path();
    fs::write(&path, forged(good_file(), 16, &[0xff; 8]))?;
    let mut writer = open_writer(&path)?;
    writer.remove("a")?;
    assert!(matches!(writer.commit(), Err(FileError::OverLimit(_))));
    Ok(())
}

#[test]
fn damaged_data_is_found_by_verify_and_not_by_opening() -> Outcome {
    let (_folder, path) = fresh_path();
    let mut bytes = good_file();
    bytes[DATA + 64] ^= 1;
    fs::write(&path, bytes)?;
    let tensors = open_reader(&path)?;
    tensors.get("a")?.verify()?;
    assert!(matches!(tensors.verify(), Err(FileError::DamagedTensor { name, .. }) if name == "b"));
    Ok(())
}

#[test]
fn a_foreign_byte_never_becomes_a_bool() -> Outcome {
    let (_folder, path) = fresh_path();
    let mut bytes = good_file();
    bytes[DATA + 7] = 2;
    let checksum = crc32fast::hash(&bytes[DATA..][..8]);
    fs::write(&path, forged(bytes, DIRECTORY + 8, &checksum.to_le_bytes()))?;
    let tensors = open_reader(&path)?;
    for error in [tensors.get("a")?.values::<bool>().unwrap_err(), tensors.verify().unwrap_err()] {
        assert!(error.to_string().contains("neither 0 nor 1"));
    }
    Ok(())
}

#[test]
fn a_second_writer_is_refused_and_so_is_use_as_scratch() -> Outcome {
    let (_folder, path) = fresh_path();
    let good = good_file();
    fs::write(&path, &good)?;
    let first = open_writer(&path)?;
    assert!(matches!(open_writer(&path), Err(FileError::SecondWriter)));
    assert!(matches!(open_plain(&path), Err(FileError::SecondWriter)));
    drop(first);
    assert!(matches!(open_plain(&path), Err(FileError::HoldsTensors)));
    assert!(fs::read(&path)? == good);
    Ok(())
}

#[test]
fn a_named_pipe_is_refused_without_waiting() -> Outcome {
    let (_folder, path) = fresh_path();
    assert!(Command::new("mkfifo").arg(&path).status()?.success());
    for error in [open_reader(&path).err(), open_writer(&path).err(), open_plain(&path).err()] {
        assert_eq!(error.unwrap().to_string(), "not a regular file");
    }
    Ok(())
}
