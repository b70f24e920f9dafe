//! The pool's decisions. Nothing here touches memory, makes a system call or reads a clock.

mod account;
mod habits;
mod pace;
mod retention;

pub(super) use account::{Account, Holdings};
pub(super) use habits::{Class, Habit, Habits};
pub(super) use pace::Pace;
pub(crate) use retention::PERIOD;
pub(super) use retention::{Retention, UNATTENDED};
