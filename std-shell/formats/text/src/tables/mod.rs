//! Text files as editors and spreadsheets save them: bounded lines, and tables with named columns.

mod cells;
mod error;
mod lines;
mod table;

pub use cells::{Whole, whole_number};
pub use error::{AtLine, TextError, excerpt};
pub use lines::Lines;
pub use table::{Column, Row, Table};
