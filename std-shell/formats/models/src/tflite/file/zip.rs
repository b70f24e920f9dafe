//! The zip of labels that Model Maker appends to a model. Its offsets count from the file's start.

/// The places of the 32-bit offsets of a zip at the end of `file`, which must grow if the file
/// gets a new front. `None` if it is a ZIP64 archive, whose wider ones are not handled.
pub(crate) fn offsets(file: &[u8]) -> Option<Vec<usize>> {
    const END: usize = 22;
    let number = |at: usize, len: usize| {
        let bytes = file.get(at..at.checked_add(len)?)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let starts_with =
        |at: usize, mark: &[u8]| file.get(at..).is_some_and(|it| it.starts_with(mark));
    // A comment of up to 64 KiB may follow the end record.
    for end in (0..(file.len() + 1).saturating_sub(END)).rev().take(1 << 16) {
        if !starts_with(end, b"PK\x05\x06") {
            continue;
        }
        if end >= 20 && starts_with(end - 20, b"PK\x06\x07") {
            return None;
        }
        let (size, mut entry) = (number(end + 12, 4)?, number(end + 16, 4)?);
        // Otherwise these are weights, or a zip whose offsets count from its own start.
        if entry.checked_add(size) != Some(end) {
            continue;
        }
        let mut places = vec![end + 16];
        while entry + 46 <= end && starts_with(entry, b"PK\x01\x02") {
            places.push(entry + 42);
            entry += 46 + number(entry + 28, 2)? + number(entry + 30, 2)? + number(entry + 32, 2)?;
        }
        return if entry == end { Some(places) } else { None };
    }
    Some(Vec::new())
}
