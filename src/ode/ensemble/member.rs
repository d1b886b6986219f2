//! A run of one leaf, whose attempts are made for it.

use crate::{
    Result,
    ode::integrate::{Attempt, LeafRun, Run},
};

pub(super) struct Member<'s> {
    pub(super) run: Run<'s>,
    /// The invocation in progress, and its macro step's reason.
    pub(super) leaf: LeafRun<'s>,
    reason: usize,
    /// The one that it waits for, unless it has finished.
    pub(super) attempt: Option<Attempt>,
}

impl<'s> Member<'s> {
    pub(super) fn new(mut run: Run<'s>) -> Result<Self> {
        let (leaf, reason) = open(&mut run)?;
        let mut member = Self { run, leaf, reason, attempt: None };
        member.advance()?;
        Ok(member)
    }

    /// Judges the attempt whose result is the stepper's `next`, and goes on to another. Says whether
    /// it was accepted.
    pub(super) fn conclude(&mut self, error: f64) -> Result<bool> {
        let Some(attempt) = self.attempt else { return Ok(false) };
        let accepted = self.run.conclude(&mut self.leaf, &attempt, Some(error))?;
        self.advance().map(|()| accepted)
    }

    fn advance(&mut self) -> Result<()> {
        let Self { run, leaf, reason, attempt } = self;
        loop {
            *attempt = run.next_attempt(leaf)?;
            if attempt.is_some() {
                return Ok(());
            }
            let end = run.close_leaf(leaf)?;
            run.close_macro_step(end, *reason)?;
            if run.is_finished() {
                return Ok(());
            }
            (*leaf, *reason) = open(run)?;
        }
    }
}

fn open<'s>(run: &mut Run<'s>) -> Result<(LeafRun<'s>, usize)> {
    let (end, reason) = run.open_macro_step()?;
    let at = run.invocation(run.plan.root(), run.time, end);
    Ok((run.open_leaf(at), reason))
}
