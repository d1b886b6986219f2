//! Checking what the engines assume of a program. Debug builds check every program that they compile.

use super::{Action, Destination, Instruction, Program, Sign, Source};
use crate::Op;

impl Program {
    /// Describes the first rule that the program breaks, if there is one.
    pub(super) fn verify(&self) -> Result<(), String> {
        if self.constants.len() != self.uniforms.constants.len() {
            return Err("the constants do not fill their uniforms".into());
        }
        let mut written = vec![false; self.slots.len()];
        written[self.slots.given.clone()].fill(true);
        for (at, &instruction) in self.instructions.iter().enumerate() {
            self.verify_sources(instruction, &written)
                .and_then(|()| verify_action(instruction))
                .and_then(|()| self.verify_destination(instruction, &mut written))
                .map_err(|fault| {
                    format!("instruction {at}, `{}`, {fault}", self.statement(instruction))
                })?;
        }
        match self.slots.results.clone().find(|&slot| !written[slot]) {
            Some(slot) => Err(format!("the result in s{slot} is never written")),
            None => Ok(()),
        }
    }

    fn verify_sources(&self, instruction: Instruction, written: &[bool]) -> Verdict {
        instruction.sources.into_iter().try_for_each(|source| match source {
            Source::Slot(slot) => {
                let written = written.get(slot as usize).ok_or("reads a slot out of range")?;
                require(*written, "reads a slot before it is written")
            }
            Source::Uniform(index) => {
                require((index as usize) < self.uniforms.len(), "reads a uniform out of range")
            }
        })
    }

    /// Also marks its slot as `written`.
    fn verify_destination(&self, instruction: Instruction, written: &mut [bool]) -> Verdict {
        match instruction.destination() {
            Destination::Sum(sum) => require(sum < self.num_sums, "adds to a sum out of range"),
            Destination::Slot(slot) => {
                let written = written.get_mut(slot).ok_or("writes a slot out of range")?;
                let again = std::mem::replace(written, true);
                require(!self.slots.given.contains(&slot), "overwrites a given column")?;
                require(!(again && self.slots.results.contains(&slot)), "writes a result twice")
            }
        }
    }
}

/// What an instruction does wrong.
type Verdict = Result<(), &'static str>;

/// The rules that [`Action`] states. Engines have loops only for the sources that these allow.
fn verify_action(Instruction { action, sources, .. }: Instruction) -> Verdict {
    let is_slot = |source: &Source| source.slot().is_some();
    let first_factor_varies = || require(is_slot(&sources[0]), "has a uniform as its first factor");
    match action {
        Action::Copy | Action::Sum(_) => Ok(()),
        Action::Op(op) if op.arity() == 0 => Err("is a leaf, not an operation"),
        Action::Op(Op::Pick) => match sources {
            [Source::Uniform(first), Source::Uniform(last), Source::Slot(_)] if first <= last => {
                Ok(())
            }
            _ => Err("does not pick from a run of uniforms at a position in a slot"),
        },
        Action::Op(_) => require(sources.iter().any(is_slot), "reads only uniforms"),
        Action::Fused { product: Sign::Minus, term: Sign::Minus, .. } => Err("has two minus signs"),
        Action::Fused { .. } | Action::Dot(_) => first_factor_varies(),
    }?;
    let unread = &sources[action.num_sources()..];
    require(unread.iter().all(|&source| source == sources[0]), "has a stray source")
}

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

#[cfg(test)]
mod tests {
    use Source::{Slot, Uniform};

    use super::*;
    use crate::compile::{SlotLayout, UniformLayout};

    fn sound() -> Program {
        let fused = Action::Fused { chain: false, product: Sign::Minus, term: Sign::Plus };
        let instructions = [
            (fused, 2, [Slot(0), Uniform(0), Uniform(2)]),
            (Action::Op(Op::Exp), 2, [Slot(2); 3]),
            (Action::Op(Op::Pick), 3, [Uniform(0), Uniform(1), Slot(2)]),
            (Action::Copy, 1, [Slot(3); 3]),
            (Action::Dot(Sign::Plus), 0, [Slot(2), Slot(0), Slot(2)]),
        ];
        let instruction = |(action, target, sources)| Instruction { action, target, sources };
        Program {
            instructions: instructions.map(instruction).into(),
            slots: SlotLayout::new(1, 1, 2),
            uniforms: UniformLayout::new(2, 1),
            num_sums: 1,
            constants: vec![0.5],
        }
    }

    #[test]
    fn a_sound_program_passes_and_prints() {
        assert_eq!(sound().verify(), Ok(()));
        let listing = "slots     given 0..1, results 1..2, scratch 2..4\n\
            uniforms  computed 0..2, constants 2..3\n\
            sums      1\n\n\
            0  s2 = -s0 * u0 + 0.5\n\
            1  s2 = exp s2\n\
            2  s3 = pick u0..=u1 at s2\n\
            3  s1 = s3\n\
            4  sum0 += chain_mul(s2, s0)\n";
        assert_eq!(sound().to_string(), listing);
    }

    #[test]
    fn each_kind_of_damage_is_named() {
        const TWO_MINUSES: Action =
            Action::Fused { chain: false, product: Sign::Minus, term: Sign::Minus };
        type Damage = fn(&mut Program);
        let cases: [(Damage, &str); 17] = [
            (|p| p.constants.clear(), "constants do not fill"),
            (|p| p.instructions[0].sources[1] = Slot(4), "reads a slot out of range"),
            (|p| p.instructions[0].sources[1] = Uniform(3), "reads a uniform out of range"),
            (|p| p.instructions.swap(0, 1), "0, `s2 = exp s2`, reads a slot before it is written"),
            (|p| p.instructions[1].target = 4, "writes a slot out of range"),
            (|p| p.instructions[1].target = 0, "overwrites a given column"),
            (|p| p.instructions[1].target = 1, "writes a result twice"),
            (|p| p.instructions[3].target = 3, "the result in s1 is never written"),
            (|p| p.instructions[4].target = 1, "adds to a sum out of range"),
            (|p| p.instructions[1].action = Action::Op(Op::Draw), "is a leaf"),
            (|p| p.instructions[1].sources = [Uniform(0); 3], "reads only uniforms"),
            (|p| p.instructions[1].sources[2] = Slot(0), "has a stray source"),
            (|p| p.instructions[0].action = TWO_MINUSES, "has two minus signs"),
            (|p| p.instructions[0].sources.swap(0, 1), "uniform as its first factor"),
            (|p| p.instructions[4].sources[0] = Uniform(0), "uniform as its first factor"),
            (|p| p.instructions[2].sources.swap(0, 1), "does not pick from a run"),
            (|p| p.instructions[2].sources[0] = Slot(0), "does not pick from a run"),
        ];
        for (damage, fault) in cases {
            let mut program = sound();
            damage(&mut program);
            let message = program.verify().unwrap_err();
            assert!(message.contains(fault), "{message}");
        }
    }
}
