//! Binomial checkpointing: which states to keep, so that a run is reversed with the fewest repeated
//! steps in the memory allowed.
//!
//! Griewank, "Achieving logarithmic growth of temporal and spatial complexity in reverse automatic
//! differentiation", 1992.

/// How many actions to go forward before keeping a state, so that `length` actions are reversed in
/// the fewest steps with `states` kept at once. Both must be at least two.
pub(super) fn binomial_split(length: u64, states: u64) -> u64 {
    // With s states, and each action repeated at most r times, C(s + r, r) actions can be reversed.
    let (length, states) = (u128::from(length), u128::from(states));
    let (mut times, mut before, mut reach) = (0, 0, 1);
    while reach < length {
        times += 1;
        (before, reach) = (reach, reach * (states + times) / times);
    }
    let with_one_less = before * states / (states + times - 1);
    before.min(length - with_one_less) as u64
}

#[cfg(test)]
mod tests {
    use super::binomial_split;

    /// Compares with the least cost, found by dynamic programming.
    #[test]
    fn the_schedule_takes_the_fewest_steps() {
        let mut least = vec![[0; 7]; 120];
        for (length, states) in
            (2..120).flat_map(|length| (1..7).map(move |states| (length, states)))
        {
            let cost =
                |ahead: usize| ahead + least[length - ahead][states - 1] + least[ahead][states];
            let best = if states == 1 {
                length * (length - 1) / 2
            } else {
                (1..length).map(cost).min().unwrap()
            };
            assert!(
                states == 1 || cost(binomial_split(length as u64, states as u64) as usize) == best,
                "{length} {states}"
            );
            least[length][states] = best;
        }
    }
}
