//! Sizes as people write them, for the command, the environment and Python.

/// What to tell someone whose text is no size.
pub const ADVICE: &str = "write a size like 4096, 64KiB or 1.5GiB";

/// Reads bytes, or a number and a unit in any case. `k`, `M`, `G`, `T`, `P` and `E` are powers of
/// 1000, or with an `i` of 1024, and may end in `B`. A part of a byte is dropped.
///
/// A fraction with no unit is refused: it is probably meant as a share of the device.
pub fn parse(text: &str) -> Option<u64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let (number, unit) = (&text[..text.len() - unit.len()], bytes_in(unit.trim_start())?);
    let (whole, fraction) = match number.split_once('.') {
        Some(_) if unit == 1 => return None,
        parts => parts.unwrap_or((number, "")),
    };
    let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole.parse().ok()? };
    // From the last digit back, so that nothing is rounded before the end.
    let part = fraction
        .chars()
        .rev()
        .try_fold(0, |later, digit| Some((u64::from(digit.to_digit(10)?) * unit + later) / 10))?;
    unit.checked_mul(whole)?.checked_add(part)
}

fn bytes_in(unit: &str) -> Option<u64> {
    let (prefix, base) = match unit.strip_suffix(['b', 'B']).unwrap_or(unit).as_bytes() {
        [] => return Some(1),
        [prefix] => (prefix, 1000u64),
        [prefix, b'i' | b'I'] => (prefix, 1024),
        _ => return None,
    };
    let (_, power) = b"kmgtpe".iter().zip(1..).find(|(it, _)| prefix.eq_ignore_ascii_case(it))?;
    Some(base.pow(power))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_decimal_or_binary_and_fractions_exact() {
        let sizes = [
            ("0", 0),
            ("18446744073709551615", u64::MAX),
            ("64 B", 64),
            ("8G", 8_000_000_000),
            ("8Gi", 8 << 30),
            (" 1.5 gib ", 3 << 29),
            (".5KiB", 512),
            ("4.35kB", 4350),
            ("0.9999999999999999999999999EiB", (1 << 60) - 1),
        ];
        for (text, bytes) in sizes {
            assert_eq!(parse(text), Some(bytes), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_size() {
        for text in ["", "G", ".G", "0.8", "1.5B", "-1k", "1,5G", "1.2.3k", "8i", "8 Gb/s", "16EiB"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
