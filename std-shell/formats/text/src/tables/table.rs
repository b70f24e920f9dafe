//! From lines to rows: finds the header, and gives each cell by its column.

use std::borrow::Cow;
use std::io::Read;

use super::cells::{Cells, Whole, whole_number};
use super::error::{AtLine, TextError, excerpt};
use super::lines::Lines;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const HEADER_WITHIN_LINES: u64 = 100;

/// A column that a format knows, by its usual name and then any others. Case does not matter.
#[derive(Clone, Copy)]
pub struct Column {
    names: &'static [&'static str],
    is_required: bool,
}

impl Column {
    pub const fn required(names: &'static [&'static str]) -> Self {
        Self { names, is_required: true }
    }

    pub const fn optional(names: &'static [&'static str]) -> Self {
        Self { names, is_required: false }
    }

    fn is_in(self, header: &Cells) -> bool {
        self.places_in(header).next().is_some()
    }

    fn places_in(self, header: &Cells) -> impl Iterator<Item = Place> {
        (0..header.count).filter_map(move |cell| {
            let text = header.get(cell);
            let name = self.names.iter().find(|name| text.eq_ignore_ascii_case(name))?;
            Some(Place { cell, name })
        })
    }
}

/// Where a column is, and which of its names the header uses.
#[derive(Clone, Copy)]
struct Place {
    cell: usize,
    name: &'static str,
}

/// The rows under a header. Methods name a column by its index among those given to `open`.
pub struct Table<R> {
    lines: Lines<R>,
    row: Row,
    columns: &'static [Column],
    /// The header's width, up to its last named column.
    width: usize,
    rows_may_start_with_hash: bool,
}

impl<R: Read> Table<R> {
    /// Reads up to the header. The separator is the one that makes a line read as the header.
    pub fn open(input: R, columns: &'static [Column], most_lines: u64) -> Result<Self, AtLine> {
        let required = || columns.iter().filter(|column| column.is_required);
        let usual_header = required().map(|column| column.names[0]).collect::<Vec<_>>().join(",");
        let needed = required().count();
        let mut closest = AtLine(1, TextError::NoHeader(usual_header));
        let mut lines = Lines::new(input, most_lines);
        let mut fresh = SEPARATORS.map(Cells::new);
        // Rows with a quote still open. One may be the header, or only a title with a stray quote.
        let mut open: Vec<Cells> = Vec::new();
        while let Some((number @ ..=HEADER_WITHIN_LINES, line)) = lines.next_line()? {
            let mut candidates = Vec::new();
            for mut cells in std::mem::take(&mut open).into_iter().filter(Cells::may_resume) {
                if cells.resume(line).is_ok() { candidates.push(cells) } else { open.push(cells) }
            }
            for (cells, separator) in fresh.iter_mut().zip(SEPARATORS) {
                let is_whole = cells.split(line).is_ok();
                if !is_whole || required().filter(|it| it.is_in(cells)).count() + 1 >= needed {
                    let list = if is_whole { &mut candidates } else { &mut open };
                    list.push(std::mem::replace(cells, Cells::new(separator)));
                }
            }
            for header in candidates {
                let mut absent = required().filter(|column| !column.is_in(&header));
                match (absent.next(), absent.next()) {
                    (Some(_), Some(_)) => {}
                    (Some(column), None) => {
                        closest = AtLine(number, TextError::MissingColumn(column.names[0]));
                    }
                    (None, _) => {
                        let places = places(columns, &header).map_err(|why| AtLine(number, why))?;
                        let last = (0..header.count).rfind(|&cell| !header.get(cell).is_empty());
                        let width = last.map_or(0, |last| last + 1);
                        let row = Row { cells: header, places };
                        return Ok(Self {
                            lines,
                            row,
                            columns,
                            width,
                            rows_may_start_with_hash: false,
                        });
                    }
                }
            }
        }
        Err(closest)
    }

    /// For free text in the first column: a line that starts with `#` is then a comment only if it
    /// leaves a required column empty.
    pub fn rows_may_start_with_hash(self) -> Self {
        Self { rows_may_start_with_hash: true, ..self }
    }

    /// The name under which the header has `column`, if it has it.
    pub fn name_of(&self, column: usize) -> Option<&'static str> {
        self.row.places[column].map(|place| place.name)
    }

    /// The next row and its first line. Empty rows, `#` comments and the header again are passed over.
    pub fn next_row(&mut self) -> Result<Option<(u64, &Row)>, AtLine> {
        while let Some((number, line)) = self.lines.next_line()? {
            let has_hash = line.trim_ascii_start().starts_with(b"#");
            let mut split = self.row.cells.split(line);
            if has_hash && !(self.rows_may_start_with_hash && split.is_ok() && self.is_filled()) {
                continue;
            }
            while split.is_err()
                && self.row.cells.may_resume()
                && let Some((_, line)) = self.lines.next_line()?
            {
                split = self.row.cells.resume(line);
            }
            split.map_err(|error| AtLine(number, error))?;
            let Row { cells, places } = &self.row;
            // An unquoted `4,096` would otherwise read as 4.
            let mut beyond = (self.width..cells.count).map(|cell| cells.get(cell));
            if let Some(extra) = beyond.find(|text| !text.is_empty()) {
                return Err(AtLine(number, TextError::ExtraField(excerpt(&extra))));
            }
            let known = || places.iter().flatten().map(|place| (cells.get(place.cell), place.name));
            if !known().all(|(text, _)| text.is_empty())
                && !known().all(|(text, name)| text.eq_ignore_ascii_case(name))
            {
                return Ok(Some((number, &self.row)));
            }
        }
        Ok(None)
    }

    fn is_filled(&self) -> bool {
        let mut columns = self.columns.iter().enumerate();
        columns.all(|(index, column)| !column.is_required || !self.row.text(index).is_empty())
    }
}

fn places(columns: &[Column], header: &Cells) -> Result<Vec<Option<Place>>, TextError> {
    let place = |column: &Column| {
        let mut found = column.places_in(header);
        match (found.next(), found.next()) {
            (Some(one), Some(other)) if one.name == other.name => {
                Err(TextError::RepeatedColumn(one.name))
            }
            (Some(one), Some(other)) => Err(TextError::RenamedColumn(one.name, other.name)),
            (place, _) => Ok(place),
        }
    };
    columns.iter().map(place).collect()
}

/// One row of a [`Table`].
pub struct Row {
    cells: Cells,
    places: Vec<Option<Place>>,
}

impl Row {
    /// The trimmed cell. It is empty if the header lacks the column or the row stops short of it.
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        self.places[column].map_or("".into(), |place| self.cells.get(place.cell))
    }

    /// The column's name, if the header has it and the row ends before it.
    pub fn stops_short_of(&self, column: usize) -> Option<&'static str> {
        self.places[column].filter(|place| place.cell >= self.cells.count).map(|place| place.name)
    }

    pub fn number<T: Whole>(&self, column: usize) -> Result<T, TextError> {
        let text = self.text(column);
        whole_number(&text).ok_or_else(|| TextError::BadNumber {
            column: self.places[column].map_or("", |place| place.name),
            text: excerpt(&text),
            range: T::RANGE,
        })
    }

    /// `None` for an empty cell.
    pub fn optional_number<T: Whole>(&self, column: usize) -> Result<Option<T>, TextError> {
        (!self.text(column).is_empty()).then(|| self.number(column)).transpose()
    }
}
