//! MiniMalloc's CSV, with offsets.

use std::collections::HashMap;
use std::io::{self, Write};

use tenure_core::plan::{Gap, Item, Overlap};

use super::Export;

impl Export<'_> {
    /// Writes `id,lower,upper,size`, then those of `alignment`, `hint`, `gaps`, `aliases` and
    /// `overlaps` that some row needs, then `offset`.
    ///
    /// # Errors
    /// Those of `out`, and `InvalidInput` for a plan in banks.
    pub fn write_csv(&self, mut out: impl Write) -> io::Result<()> {
        if !self.banks.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a CSV cannot hold banks"));
        }
        let items = self.problem.items();
        let mut aliases = vec![Vec::new(); if self.aliases.is_empty() { 0 } else { items.len() }];
        self.aliases.iter().for_each(|alias| aliases[alias.buffer].push(&*alias.name));
        let mut overlaps = HashMap::<_, Vec<_>>::new();
        for Overlap { lower, upper, distance, .. } in self.problem.overlaps() {
            overlaps.entry(lower).or_default().push(format!("{upper}@{distance}"));
        }

        let any = |needs: fn(&Item) -> bool| items.iter().any(needs);
        let alignment = |row: usize| items[row].alignment.to_string();
        let hint = |row: usize| items[row].hint.map_or("-1".to_owned(), |hint| hint.to_string());
        let gaps = |row: usize| items[row].gaps.iter().map(gap).collect::<Vec<_>>().join(" ");
        let other_names = |row: usize| text_cell(&aliases[row].join("|"));
        let uppers = |row| overlaps.get(&row).map(|it| it.join(" ")).unwrap_or_default();
        let offset = |row: usize| self.offsets[row].to_string();
        let mut columns: Vec<(_, _, &dyn Fn(usize) -> String)> = vec![
            ("alignment", any(|item| item.alignment != 1), &alignment),
            ("hint", any(|item| item.hint.is_some()), &hint),
            ("gaps", any(|item| !item.gaps.is_empty()), &gaps),
            ("aliases", !aliases.is_empty(), &other_names),
            ("overlaps", !overlaps.is_empty(), &uppers),
            ("offset", true, &offset),
        ];
        columns.retain(|&(_, is_needed, _)| is_needed);

        write!(out, "id,lower,upper,size")?;
        columns.iter().try_for_each(|(name, ..)| write!(out, ",{name}"))?;
        for (row, Item { name, lifetime, size, .. }) in items.iter().enumerate() {
            write!(out, "\n{},{},{},{size}", text_cell(name), lifetime.start, lifetime.end)?;
            columns.iter().try_for_each(|(.., cell)| write!(out, ",{}", cell(row)))?;
        }
        writeln!(out)
    }
}

fn gap(Gap { during, kept, .. }: &Gap) -> String {
    match (during.start, during.end) {
        (start, end) if *kept == (0..0) => format!("{start}-{end}"),
        (start, end) => format!("{start}-{end}@{}:{}", kept.start, kept.end),
    }
}

/// One cell on one line, which no spreadsheet takes for a formula.
fn text_cell(text: &str) -> String {
    let text = text.trim();
    let mut cell = String::from(if needs_text_mark(text) { "'" } else { "" });
    for letter in text.chars() {
        match letter {
            '"' => cell += "\"\"",
            _ if letter.is_control() || letter == '\u{feff}' => {
                cell.extend(letter.escape_default())
            }
            _ => cell.push(letter),
        }
    }
    if cell.contains([',', ';', '"']) { format!("\"{cell}\"") } else { cell }
}

/// Looking past the marks that are there already makes marking reversible.
fn needs_text_mark(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '+', '-', '@']) && text.parse::<i64>().is_err()
}

/// Takes off the apostrophe that the writer puts before a name such as `=1+1`.
#[cfg(feature = "minimalloc")]
pub(crate) fn without_text_mark(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| needs_text_mark(name)).unwrap_or(cell)
}
