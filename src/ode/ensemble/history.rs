//! A batch's rounds, kept in lanes, and the way back over them.

use super::recorded_step::StepLayout;
use crate::{
    engines::unfused::{LaneColumn, LaneSet, UnfusedBlock, read_lane, write_lane},
    ode::plan::{FunctionSweeps, SolvePlan},
};

pub(super) struct RoundHistory {
    /// For each round, the inputs that are its `start`. A last one has only the members' ends.
    starts: Vec<LaneColumn>,
    /// For each round, the lanes whose attempts were accepted.
    taken: Vec<LaneSet>,
    /// In order of their rounds.
    arrivals: Vec<Arrival>,
    /// The most bytes that it may keep.
    budget: usize,
    /// Whether it has kept within them. If not, it takes no more.
    is_complete: bool,
}

/// A member is at a stop when a round starts.
struct Arrival {
    round: usize,
    lane: usize,
    stop: usize,
}

impl RoundHistory {
    pub(super) fn new(budget: usize) -> Self {
        let (starts, taken, arrivals) = Default::default();
        Self { starts, taken, arrivals, budget, is_complete: true }
    }

    pub(super) fn clear(&mut self) {
        self.starts.clear();
        self.taken.clear();
        self.arrivals.clear();
        self.is_complete = true;
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Notes a stop that a member has reached before the next round.
    pub(super) fn arrive(&mut self, lane: usize, stop: usize) {
        if self.is_complete {
            self.arrivals.push(Arrival { round: self.taken.len(), lane, stop });
        }
    }

    pub(super) fn open_round(&mut self, start: &[LaneColumn]) {
        let kept = size_of_val(&*self.starts) + size_of_val(&*self.arrivals);
        if kept + size_of_val(start) > self.budget {
            // The gradients will be taken one at a time, and each may need the whole budget.
            *self = Self { is_complete: false, ..Self::new(self.budget) };
        } else if self.is_complete {
            self.starts.extend_from_slice(start);
            self.taken.push(LaneSet::default());
        }
    }

    pub(super) fn close_round(&mut self, taken: LaneSet) {
        if let Some(last) = self.taken.last_mut() {
            *last = taken;
        }
    }

    /// Leaves the gradients of the `solved` members' functionals in the cotangents of `block`, which
    /// steps back and has their parameters.
    pub(super) fn sweep_back(
        &mut self,
        plan: &SolvePlan,
        block: &mut UnfusedBlock,
        solved: LaneSet,
    ) {
        let layout = StepLayout::of(plan);
        block.inputs_mut(layout.cotangents()).fill(LaneColumn::default());
        block.inputs_mut(layout.lambda())[layout.num_states].0.fill(1.0);

        // One lane's inputs, for the terms at a stop.
        let mut own = vec![0.0; layout.cotangents().end];
        let mut sweeps = FunctionSweeps::new(layout.num_states, &own[layout.parameters()]);
        for (round, start) in self.starts.chunks(layout.start().len()).enumerate().rev() {
            block.inputs_mut(layout.start()).copy_from_slice(start);
            let taken = self.taken[round].and(solved);
            if !taken.is_empty() {
                block.inputs_mut(layout.taken())[0] = taken.mask();
                block.run(taken);
                block.feed_back(layout.cotangents());
            }
            while let Some(Arrival { lane, stop, .. }) =
                self.arrivals.pop_if(|arrival| arrival.round == round)
            {
                let stop = &plan.timeline.stops[stop];
                if stop.terms.is_empty() || !solved.contains(lane) {
                    continue;
                }
                read_lane(block.inputs(0..own.len()), lane, &mut own);
                let (point, cotangents) = own.split_at_mut(layout.cotangents().start);
                sweeps.set_parameters(&point[layout.parameters()]);
                let (lambda, dp) = cotangents.split_at_mut(layout.lambda().len());
                stop.pull_back(&mut sweeps, &point[layout.u()], [lambda, dp]);
                write_lane(block.inputs_mut(layout.cotangents()), lane, cotangents);
            }
        }
    }
}
