//! A learned plan as bytes. `docs/internals/formats.md` describes the format.

use alloc::vec::Vec;

use super::{Call, LearnedPlan, Schedule};
use crate::plan::PlanError;
use crate::pool::{MAX_OFFSET, check_request};

const MAGIC: [u8; 8] = *b"TENUREPL";
const VERSION: u64 = 1;
const REQUEST: u64 = 1;
const FREE: u64 = 2;
const CYCLE_END: u64 = 3;

/// Why bytes were not accepted as a learned plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SavedPlanError {
    /// They do not begin as a saved plan does.
    #[error("this is not a saved plan")]
    NotAPlan,
    /// A later release wrote them.
    #[error("the plan has format version {0}, and this release reads version {VERSION}")]
    Version(u64),
    /// They were cut short or changed.
    #[error("the saved plan is damaged: {0}")]
    Damaged(&'static str),
    /// The checker refused the places.
    #[error("the saved plan is not valid: {0}")]
    Invalid(#[from] PlanError),
}

impl LearnedPlan {
    /// The plan in a form that every later release reads, on any machine.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = alloc::vec![VERSION, self.grain, self.schedule.0.len() as u64];
        let mut offsets = self.offsets.iter().copied();
        for step in &self.schedule.0 {
            words.extend(match *step {
                Call::Request { size, align, .. } => [REQUEST, size, align],
                Call::Free(request) => [FREE, request as u64, offsets.next().unwrap_or(0)],
                Call::CycleEnd => [CYCLE_END, 0, 0],
            });
        }
        let mut bytes = MAGIC.to_vec();
        bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, and checks the plan afresh.
    ///
    /// # Errors
    /// The bytes are not a plan, are from a later release, or are damaged.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SavedPlanError> {
        use SavedPlanError::Damaged;
        let body = bytes.strip_prefix(&MAGIC).ok_or(SavedPlanError::NotAPlan)?;
        let (words, checksum) = body.as_chunks::<8>();
        let (header, steps) = words.split_first_chunk().ok_or(Damaged("it is cut short"))?;
        let [version, grain, count] = header.map(u64::from_le_bytes);
        if version != VERSION {
            return Err(SavedPlanError::Version(version));
        }
        if count > Schedule::MOST_CALLS as u64 {
            return Err(Damaged("it has more steps than a workspace records"));
        }
        if steps.len() as u64 != 3 * count || checksum.len() != 4 {
            return Err(Damaged("it is not as long as its header says"));
        }
        if crc32fast::hash(&bytes[..bytes.len() - 4]).to_le_bytes() != checksum {
            return Err(Damaged("its checksum is wrong"));
        }
        check_request(0, grain).map_err(|_| Damaged("its grain is not a power of two"))?;
        let (mut schedule, mut offsets) = (Vec::new(), Vec::new());
        for step in steps.as_chunks::<3>().0 {
            let step = match step.map(u64::from_le_bytes) {
                [REQUEST, size, align] if check_request(size, align).is_ok() => {
                    Call::Request { size, align, is_freed: false }
                }
                [FREE, request, offset] if request < count && offset <= MAX_OFFSET => {
                    match schedule.get_mut(request as usize) {
                        Some(Call::Request { is_freed: is_freed @ false, .. }) => *is_freed = true,
                        _ => return Err(Damaged("it frees a block that is not alive")),
                    }
                    offsets.push(offset);
                    Call::Free(request as usize)
                }
                [CYCLE_END, 0, 0] => Call::CycleEnd,
                _ => return Err(Damaged("a step is of no known kind, or out of range")),
            };
            schedule.push(step);
        }
        let ends = schedule.iter().filter(|step| **step == Call::CycleEnd).count();
        if ends != 1 || offsets.is_empty() || !matches!(schedule[0], Call::Request { .. }) {
            return Err(Damaged("its steps are not one round of a cycle"));
        }
        Ok(Self::new(Schedule(schedule), offsets, grain)?)
    }
}
