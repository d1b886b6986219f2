//! One shard of a run, and merging shards.

mod file;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    plan::{
        groups::Groups,
        layout::{GammaRow, Layout},
    },
    statistics::reduction_tree::Forest,
};
use crate::{
    Engine, Error, InstructionSet, Precision, Report, Result, Warning, sample::Design, tape::Names,
};

/// What [`Simulation::run_shard`](crate::Simulation::run_shard) gives: a part of a run, to be
/// merged with the others.
///
/// ```
/// use respool::{Partial, Simulation};
///
/// let tape = respool::record(|rec| rec.output("y", rec.input("x", 2.0) * rec.randn().exp()))?;
/// let simulation = Simulation::new(&tape).seed(7);
/// let shards = [simulation.run_shard(2, 2)?, simulation.run_shard(1, 2)?];
/// assert_eq!(Partial::merge(shards)?.value("y")?, simulation.run()?.value("y")?);
/// # Ok::<(), respool::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Partial {
    pub(crate) header: Header,
    pub(crate) forest: Forest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Header {
    pub(crate) run: Identity,
    /// Counted from one.
    pub(crate) shard: u32,
    pub(crate) engine: Engine,
    /// The names of the GPU engine's, in order. Version 1 of the file has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) devices: Vec<String>,
    pub(crate) instruction_set: InstructionSet,
    /// For the report's warnings. Machines may name the files of jumps differently.
    pub(crate) jumps: Vec<(String, u32)>,
    pub(crate) caveats: Vec<String>,
    pub(crate) bumps_hold_exercise: bool,
    pub(crate) single_unavailable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ordered_column: Option<String>,
}

/// What all shards of a run have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Identity {
    /// Checksums of the tape, and of the given draws and inputs.
    pub(crate) model: u32,
    pub(crate) data: u32,
    pub(crate) outputs: Vec<String>,
    pub(crate) inputs: Vec<(String, f64)>,
    /// Indices into the inputs.
    pub(crate) wanted: Vec<usize>,
    pub(crate) fed: Vec<usize>,
    pub(crate) gammas: Vec<GammaRow>,
    pub(crate) gamma_bump: f64,
    /// Indices into the outputs: one that is controlled, and a control of it.
    pub(crate) controls: Vec<[usize; 2]>,
    pub(crate) regression_paths: usize,
    pub(crate) scenarios: u64,
    pub(crate) seed: u64,
    pub(crate) design: Design,
    pub(crate) draws_given: bool,
    pub(crate) precision: Precision,
    /// Nothing varies, so one scenario stands for all.
    pub(crate) all_alike: bool,
    pub(crate) group_size: u64,
    pub(crate) shards: u32,
}

impl Partial {
    /// This shard's number, counted from one, and the number of shards.
    pub fn shard(&self) -> (u32, u32) {
        (self.header.shard, self.header.run.shards)
    }

    /// The report of the whole run, with the bits that running it in one piece gives.
    ///
    /// The shards may come in any order. Missing or repeated ones, or those of another run, are an
    /// [`Error::ShardMismatch`]. Those of different engines or instruction sets merge, with a
    /// [`Warning`].
    pub fn merge(shards: impl IntoIterator<Item = Self>) -> Result<Report> {
        let mut shards = Vec::from_iter(shards);
        shards.sort_by_key(|shard| shard.header.shard);
        check_complete(&shards).map_err(|reason| Error::ShardMismatch { reason })?;

        let mut header = shards[0].header.clone();
        let kernels = distinct(shards.iter().map(|shard| shard.header.kernel()));
        if header.engine == Engine::Gpu {
            header.devices = distinct(shards.iter().flat_map(|shard| shard.header.devices.clone()));
        }

        let groups = header.run.groups();
        let append = |forest: Forest, shard: Self| forest.append(shard.forest, &groups, u64::MAX);
        let forest = shards.into_iter().fold(Forest::default(), append);
        let mut report = header.report(header.run.layout()?.into(), &forest.0[0].moments)?;
        report.warnings.extend((kernels.len() > 1).then_some(Warning::MixedKernels { kernels }));
        Ok(report)
    }
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    BTreeSet::from_iter(names).into_iter().collect()
}

impl Header {
    /// All that decides the last bits. Every GPU gives the same ones, whatever its host.
    fn kernel(&self) -> String {
        match self.engine {
            Engine::Gpu => self.engine.to_string(),
            engine => format!("{engine} on {}", self.instruction_set),
        }
    }
}

impl Identity {
    pub(crate) fn groups(&self) -> Groups {
        match self.all_alike {
            true => Groups::of_one(),
            false => Groups::of_run(self.scenarios, self.group_size, self.design),
        }
    }

    pub(crate) fn layout(&self) -> Result<Layout> {
        let all_inputs = Names::from_list("input", self.inputs.iter().map(|(name, _)| name))?;
        Ok(Layout {
            outputs: Names::from_list("output", &self.outputs)?,
            inputs: all_inputs.subset(&self.wanted)?,
            all_inputs,
            gammas: self.gammas.clone(),
        })
    }

    /// The first thing that tells this run from `other`.
    fn difference(&self, other: &Self) -> Option<String> {
        let numbers = [
            ("number of shards", self.shards.into(), other.shards.into()),
            ("number of scenarios", self.scenarios, other.scenarios),
            ("seed", self.seed, other.seed),
            ("regression paths", self.regression_paths as u64, other.regression_paths as u64),
        ];
        let changed_input = self.inputs.iter().zip(&other.inputs).find(|(a, b)| a != b);
        Some(match (numbers.iter().find(|(_, a, b)| a != b), changed_input) {
            _ if self == other => return None,
            _ if (self.model, &self.outputs) != (other.model, &other.outputs) => {
                "model or outputs".into()
            }
            (Some((what, a, b)), _) => format!("{what}: {a} and {b}"),
            (_, Some(((name, a), (_, b)))) => format!("input `{name}`: {a} and {b}"),
            _ if self.precision != other.precision => {
                format!("precision: {} and {}", self.precision, other.precision)
            }
            _ if self.design != other.design => "sampler or antithetic pairs".into(),
            _ if self.wanted != other.wanted => "choice of sensitivities".into(),
            _ if (&self.gammas, self.gamma_bump) != (&other.gammas, other.gamma_bump) => {
                "gammas".into()
            }
            _ if self.group_size != other.group_size && self.fed == other.fed => {
                "version of respool".into()
            }
            _ => "given draws or inputs".into(),
        })
    }
}

/// `shards` are sorted.
fn check_complete(shards: &[Partial]) -> Result<(), String> {
    let first = &shards.first().ok_or("there are none")?.header;
    for Partial { header, .. } in shards {
        if let Some(what) = first.run.difference(&header.run) {
            return Err(format!(
                "shards {} and {} differ in their {what}",
                first.shard, header.shard
            ));
        }
    }
    let (numbers, count): (Vec<_>, _) =
        (shards.iter().map(|shard| shard.header.shard).collect(), first.run.shards);
    if let Some(pair) = numbers.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(format!("shard {} of {count} is given twice", pair[0]));
    }
    const LISTED: usize = 20;
    let missing = (1..=count).filter(|number| numbers.binary_search(number).is_err()).take(LISTED);
    let missing: Vec<_> = missing.map(|number| number.to_string()).collect();
    match count as usize - numbers.len() {
        0 => Ok(()),
        1 => Err(format!("shard {} of {count} is missing", missing[0])),
        more => Err(format!(
            "{more} of {count} shards are missing: {}{}",
            missing.join(", "),
            if more > LISTED { ", …" } else { "" }
        )),
    }
}
