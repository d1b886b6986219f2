//! The file of a shard.

use std::{ops::Range, path::Path};

use super::Header;
use crate::{
    Partial, Result,
    io::{Format, Refusal, words},
    simulate::statistics::{
        moments::Moments,
        reduction_tree::{Forest, Subtree, nodes},
    },
};

impl Partial {
    /// Writes a file. An old one is replaced only once the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Format::PARTIAL.write(path.as_ref(), &self.header, &self.body())
    }

    /// Reads and checks a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Format::PARTIAL.read(path.as_ref(), Self::decode)
    }

    /// The bytes of its file, to send to another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        Format::PARTIAL.encode(&self.header, &self.body())
    }

    /// Reads the bytes of such a file, with the checks of [`load`](Self::load).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Format::PARTIAL.decode(bytes, Self::decode)
    }

    fn body(&self) -> Vec<u8> {
        let numbers = self
            .forest
            .0
            .iter()
            .flat_map(|tree| &tree.moments)
            .flat_map(|moments| [moments.mean, moments.spread]);
        numbers.flat_map(f64::to_le_bytes).collect()
    }

    fn decode(header: Header, body: &[u8]) -> Result<Self, Refusal> {
        let forest = header.forest(body).ok_or("its numbers do not fit its header")?;
        header.run.layout()?;
        Ok(Self { header, forest })
    }
}

impl Header {
    fn forest(&self, body: &[u8]) -> Option<Forest> {
        let run = &self.run;
        let sound = (1..=run.shards).contains(&self.shard)
            && run.group_size > 0
            && run.scenarios > 0
            && run.scenarios / run.group_size < 1 << 60
            && !run.outputs.is_empty()
            && run.wanted.iter().all(|&input| input < run.inputs.len())
            && run.design.check_count(run.scenarios).is_ok()
            && (run.all_alike || run.group_size.is_multiple_of(run.design.scenarios_per_point()))
            && run.gammas.iter().all(|row| row.input < run.wanted.len())
            && run.controls.as_flattened().iter().all(|&output| output < run.outputs.len());
        let groups = sound.then(|| run.groups())?;
        let nodes: Vec<_> = nodes(groups.of_shard(self.shard, run.shards), groups.len()).collect();
        let derivatives = run.wanted.len().checked_mul(run.gammas.len() + 1)?;
        let numbers = run.outputs.len().checked_mul(derivatives + 1)?;
        let node_bytes = numbers.checked_add(2 * run.gammas.len())?.checked_mul(16)?;
        if node_bytes.checked_mul(nodes.len())? != body.len() {
            return None;
        }
        let subtree = |(node, bytes): (Range<u64>, &[u8])| {
            let Range { start, end } = groups.span(node.clone());
            let weight = end - start;
            let numbers = words(bytes, f64::from_le_bytes);
            let moments = numbers.as_chunks().0.iter().map(|&[mean, spread]| Moments {
                weight,
                mean,
                spread,
            });
            Subtree { moments: moments.collect(), groups: node }
        };
        Some(Forest(nodes.into_iter().zip(body.chunks(node_bytes)).map(subtree).collect()))
    }
}
