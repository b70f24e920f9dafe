//! A recorded workload as a problem.

use tenure_core::plan::{Item, PlanError, Problem};

use crate::{Op, Trace};

impl Trace {
    /// A buffer for each request, named by its id. Time counts [`ops`](Self::ops), and a block that
    /// is never freed lives to the end.
    ///
    /// # Errors
    /// The blocks are too many or too large to plan.
    pub fn lifetimes(&self) -> Result<Problem, PlanError> {
        if self.requests().len() > Problem::MAX_ITEMS {
            return Err(PlanError::TooMany);
        }
        let mut lifetimes = vec![0..self.ops().len() as i64; self.requests().len()];
        for (time, op) in (0..).zip(self.ops()) {
            match *op {
                Op::Allocate(index) => lifetimes[index].start = time,
                Op::Free(index) => lifetimes[index].end = time,
                _ => {}
            }
        }
        let mut problem = Problem::new();
        for (request, lifetime) in self.requests().iter().zip(lifetimes) {
            problem.push(Item::new(request.id.to_string(), lifetime, request.bytes))?;
        }
        Ok(problem)
    }
}
