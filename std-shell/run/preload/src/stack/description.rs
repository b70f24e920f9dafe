//! A stack as text. Nothing here aborts for lack of memory.

use alloc::string::String;
use core::fmt::{self, Write};
use core::ops::{Deref, Range};

use tenure_text::labels::{FRAME_SEPARATOR, Rank};

/// Text that refuses to grow past `MOST` bytes.
#[derive(Debug, Default)]
pub(super) struct Bounded<const MOST: usize>(String);

impl<const MOST: usize> Bounded<MOST> {
    pub(super) fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }
}

impl<const MOST: usize> Write for Bounded<MOST> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = &text[..text.floor_char_boundary(MOST - self.0.len())];
        self.0.try_reserve(kept.len()).map_err(|_| fmt::Error)?;
        self.0.push_str(kept);
        if kept.len() == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl<const MOST: usize> Deref for Bounded<MOST> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Room for one path or name. What does not fit is left off.
pub(super) type Name = Bounded<1024>;

#[derive(Debug, Default)]
pub(super) struct Description {
    frames: Bounded<{ 24 * 1024 }>,
    label: Option<(Rank, Range<usize>)>,
    is_full: bool,
}

impl Description {
    pub(super) fn clear(&mut self) {
        self.frames.truncate(0);
        (self.label, self.is_full) = (None, false);
    }

    /// Adds the caller of the frames so far, as `function (file:line)` or `function (file)`.
    pub(super) fn push(&mut self, function: &str, path: &str, line: Option<i32>, rank: Rank) {
        if self.is_full {
            return;
        }
        let before = self.frames.len();
        self.is_full = self.write(function, path.rsplit('/').next().unwrap_or(path), line).is_err();
        if self.is_full {
            self.frames.truncate(before);
        } else if self.label.as_ref().is_none_or(|(highest, _)| rank > *highest) {
            self.label = Some((rank, before + usize::from(before > 0)..self.frames.len()));
        }
    }

    fn write(&mut self, function: &str, file: &str, line: Option<i32>) -> fmt::Result {
        if !self.frames.is_empty() {
            self.frames.write_char(FRAME_SEPARATOR)?;
        }
        for letter in [function, " (", file].into_iter().flat_map(str::chars) {
            self.frames.write_char(match letter {
                FRAME_SEPARATOR => ':',
                _ if letter.is_control() => ' ',
                _ => letter,
            })?;
        }
        match line {
            Some(line) => write!(self.frames, ":{line})"),
            None => self.frames.write_char(')'),
        }
    }

    pub(super) fn label(&self) -> &str {
        self.label.as_ref().map_or("", |(_, place)| &self.frames[place.clone()])
    }

    /// Innermost first.
    pub(super) fn frames(&self) -> &str {
        &self.frames
    }
}
