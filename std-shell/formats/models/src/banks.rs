//! Shares buffers among several banks of memory, of which the first is the fastest.

use std::cmp::Reverse;

use tenure_core::plan::{Plan, PlanError, Problem, Search};

/// Each buffer may cost a search, so the time is quadratic.
const MOST_BUFFERS: usize = 2000;
/// The work for each buffer of a search that asks whether some buffers fit a bank.
const TRIAL_WORK: u64 = 10_000;
/// The work of the search in the last bank, on which everything depends.
const LAST_WORK: u64 = 200_000_000;

/// Why buffers could not be shared among banks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum BankError {
    #[error("give from 1 to 16 banks")]
    BadCount,
    #[error(
        "bank {0:?} needs a name of its own, made of letters, digits and underscores, with a letter first"
    )]
    BadName(String),
    #[error("at most {MOST_BUFFERS} buffers can be shared among banks")]
    TooMany,
    #[error("buffer {0:?} is pinned, but to no bank")]
    Pinned(String),
    #[error("what is left for bank {name:?} does not fit: {cause}")]
    #[non_exhaustive]
    Full { name: String, cause: PlanError },
    #[error("the banks were filled for another problem")]
    Foreign,
    #[error(transparent)]
    Plan(#[from] PlanError),
}

/// A bank with the buffers that were placed in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bank {
    /// Its name.
    pub name: String,
    /// The bytes of it that are used.
    pub height: u64,
    /// The index of each of its buffers among the problem's items, and the buffer's offset.
    pub buffers: Vec<(usize, u64)>,
}

/// Places the buffers of `problem` in banks with these names and sizes. Each bank in turn takes
/// all that it has room for, beginning with the most [accessed](tenure_core::plan::Item::accesses).
///
/// ```
/// use tenure::plan::{Item, Problem, place_in_banks};
///
/// let mut problem = Problem::new();
/// problem.push(Item::new("log", 0..2, 1000))?;
/// let mut window = Item::new("window", 0..2, 1000);
/// window.accesses = 9;
/// problem.push(window)?;
/// let banks = place_in_banks(&problem, &[("fast", 1024), ("slow", 4096)])?;
/// assert_eq!((&banks[0].buffers[..], &banks[1].buffers[..]), (&[(1, 0)][..], &[(0, 0)][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// In a model the count of accesses is one for each operator that reads or writes the tensor. A
/// `.tflite` model's convolutions, pools and fully connected layers count once for each time that
/// they read an element, and scratch buffers go first.
///
/// # Errors
/// [`BankError::Full`] if the last bank cannot hold what the others leave. The other errors are for
/// bad names, pinned buffers and more than 2,000 buffers.
pub fn place_in_banks(problem: &Problem, banks: &[(&str, u64)]) -> Result<Vec<Bank>, BankError> {
    check(problem, banks)?;
    let items = problem.items();
    let mut waiting: Vec<_> = (0..items.len()).collect();
    // Of two that are as busy, the shorter-lived leaves more room for others.
    waiting.sort_by_key(|&index| {
        let item = &items[index];
        (
            Reverse(item.accesses),
            item.lifetime.end.abs_diff(item.lifetime.start),
            Reverse(item.size),
        )
    });
    let mut placed = Vec::new();
    for (index, &(name, capacity)) in banks.iter().enumerate() {
        let (taken, plan) = match fit(problem, &waiting, capacity, LAST_WORK) {
            Ok(plan) => (std::mem::take(&mut waiting), plan),
            Err(cause) if index + 1 == banks.len() => {
                return Err(BankError::Full { name: name.to_owned(), cause });
            }
            Err(_) => fill(problem, &mut waiting, capacity)?,
        };
        let buffers = taken.into_iter().zip(plan.offsets().iter().copied()).collect();
        placed.push(Bank { name: name.to_owned(), height: plan.height(), buffers });
    }
    Ok(placed)
}

fn check(problem: &Problem, banks: &[(&str, u64)]) -> Result<(), BankError> {
    if !(1..=16).contains(&banks.len()) {
        return Err(BankError::BadCount);
    }
    for (index, &(name, _)) in banks.iter().enumerate() {
        let is_identifier = name.starts_with(|letter: char| letter.is_ascii_alphabetic())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_identifier
            || banks[..index].iter().any(|(other, _)| other.eq_ignore_ascii_case(name))
        {
            return Err(BankError::BadName(name.to_owned()));
        }
    }
    match problem.items().iter().find(|item| item.pinned.is_some()) {
        Some(item) => Err(BankError::Pinned(item.name.clone())),
        None if problem.items().len() > MOST_BUFFERS => Err(BankError::TooMany),
        None => Ok(()),
    }
}

/// Whether `banks` hold each buffer once, and each bank passes the checker.
pub(super) fn verify(problem: &Problem, banks: &[Bank]) -> Result<(), BankError> {
    let mut placed: Vec<_> = banks.iter().flat_map(|bank| &bank.buffers).map(|it| it.0).collect();
    placed.sort_unstable();
    if !placed.into_iter().eq(0..problem.items().len()) {
        return Err(BankError::Foreign);
    }
    for bank in banks {
        let (chosen, offsets): (Vec<_>, Vec<_>) = bank.buffers.iter().copied().unzip();
        if part(problem, &chosen)?.check(&offsets)? > bank.height {
            return Err(BankError::Foreign);
        }
    }
    check(problem, &banks.iter().map(|bank| (&*bank.name, bank.height)).collect::<Vec<_>>())
}

/// Takes from `waiting`, in order, each buffer that still fits. Runs that fit are taken in one go.
fn fill(
    problem: &Problem,
    waiting: &mut Vec<usize>,
    capacity: u64,
) -> Result<(Vec<usize>, Plan), PlanError> {
    let (mut taken, mut plan) = (Vec::new(), fit(problem, &[], capacity, 0)?);
    let (candidates, mut run) = (std::mem::take(waiting), 1);
    let mut rest = &candidates[..];
    while !rest.is_empty() {
        let (next, later) = rest.split_at(run.min(rest.len()));
        let more = [&taken, next].concat();
        match fit(problem, &more, capacity, TRIAL_WORK * more.len().clamp(50, 200) as u64) {
            Ok(found) => (taken, plan, rest, run) = (more, found, later, 2 * next.len()),
            Err(_) if next.len() > 1 => run = 1,
            Err(_) => {
                waiting.extend(next);
                rest = later;
            }
        }
    }
    Ok((taken, plan))
}

fn fit(problem: &Problem, chosen: &[usize], capacity: u64, work: u64) -> Result<Plan, PlanError> {
    let part = part(problem, chosen)?;
    let origin = Search::new(&part, Some(capacity))?;
    let mut search = origin.fork(0);
    search.step(work);
    search.plan()
}

/// Some of a problem's items, with the overlaps among them.
fn part(problem: &Problem, chosen: &[usize]) -> Result<Problem, PlanError> {
    let (mut part, mut rows) = (Problem::new(), vec![None; problem.items().len()]);
    for &index in chosen {
        rows[index] = Some(part.push(problem.items()[index].clone())?);
    }
    for overlap in problem.overlaps() {
        if let (Some(lower), Some(upper)) = (rows[overlap.lower], rows[overlap.upper]) {
            part.allow_overlap(lower, upper, overlap.distance)?;
        }
    }
    Ok(part)
}
