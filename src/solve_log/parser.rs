//! Reading a run tape from JSON Lines.

use std::io::{self, BufRead, Read};

use rustc_hash::FxHashMap;

use super::{
    json_lines::{Float, NODES, Record},
    run_tape::{Entry, Kind, RunTape},
};

/// The inner error is what is wrong with the text.
pub(crate) fn parse_run_tape(mut text: impl BufRead) -> io::Result<Result<RunTape, String>> {
    let mut reader = Reader {
        tape: RunTape::new([].into(), 0, None),
        words: Vec::new(),
        places: FxHashMap::default(),
        index: None,
    };
    let mut buffer = Vec::new();
    for number in 1_u64.. {
        let Some(line) = read_line(&mut text, &mut buffer, number == 1)? else { break };
        if line.trim_ascii().is_empty() {
            continue;
        }
        let record =
            serde_json::from_slice(line).map_err(|error| error.to_string().replace("line 1 ", ""));
        if let Err(reason) = record.and_then(|record| reader.push(record)) {
            return Ok(Err(format!("line {number}: {reason}")));
        }
    }
    reader.tape.words = reader.words.into();
    Ok(reader.index.map(|_| reader.tape).ok_or("it has no records".into()))
}

/// A record may be of any length. Of a line that does not start as one, this reads only enough to
/// show that, so a file of another kind is refused whatever its size.
fn read_line<'b>(
    text: &mut impl BufRead,
    buffer: &'b mut Vec<u8>,
    is_first: bool,
) -> io::Result<Option<&'b [u8]>> {
    const GLANCE: u64 = 1 << 16;
    const MARK: &[u8] = "\u{feff}".as_bytes();
    buffer.clear();
    if text.take(GLANCE).read_until(b'\n', buffer)? == 0 {
        return Ok(None);
    }
    let start = if is_first && buffer.starts_with(MARK) { MARK.len() } else { 0 };
    if !buffer.ends_with(b"\n") && buffer[start..].trim_ascii_start().starts_with(b"{") {
        text.read_until(b'\n', buffer)?;
    }
    buffer.pop_if(|last| *last == b'\n');
    Ok(Some(&buffer[start..]))
}

struct Reader {
    tape: RunTape,
    words: Vec<String>,
    places: FxHashMap<String, usize>,
    /// Of the macro step that the next record must be in.
    index: Option<u64>,
}

impl Reader {
    fn push(&mut self, record: Record) -> Result<(), String> {
        let Record { path: ref own, ref node, t: Float(t), dt: Float(dt), .. } = record;
        let &(kind, _) = NODES
            .iter()
            .find(|(_, name)| name == node)
            .ok_or(format!("there is no node `{node}`"))?;
        let (index, rest) = own.split_once('/').unwrap_or((own, ""));
        let (id, occurrence) = rest.split_once('#').unwrap_or((rest, "0"));
        let numbers = index
            .parse()
            .ok()
            .zip(occurrence.parse().ok())
            .filter(|_| id.is_empty() == (kind == Kind::Macro));
        let (index, occurrence) = numbers.ok_or(format!("`{own}` is not the path of a {node}"))?;
        match self.index {
            None => self.tape.first = index,
            Some(expected) if expected != index => {
                return Err(format!("`{own}` is not in macro step {expected}"));
            }
            Some(_) => {}
        }
        self.index = Some(index.wrapping_add(u64::from(kind == Kind::Macro)));

        let lacks = |field: &str| format!("the {node} `{own}` lacks `{field}`");
        let word = if kind == Kind::Macro {
            record.reason.as_deref().ok_or_else(|| lacks("reason"))?
        } else {
            id
        };
        let mut entry = Entry { occurrence, ..Entry::new(kind, self.place(word), t, dt) };
        match kind {
            Kind::Leaf => {
                let (steps, mut clips) = (
                    record.steps.ok_or_else(|| lacks("steps"))?,
                    record.clips.into_iter().peekable(),
                );
                for (number, &[Float(t), Float(h)]) in steps.iter().enumerate() {
                    let integers = clips
                        .next_if(|&(step, _)| step == number)
                        .map_or(Vec::new(), |(_, clips)| clips);
                    self.tape.push(&Entry { integers, ..Entry::new(Kind::Step, entry.word, t, h) });
                }
                if record.accepted != Some(steps.len() as u64) || clips.peek().is_some() {
                    return Err(format!(
                        "`accepted` or `clips` of `{own}` does not fit its {} steps",
                        steps.len()
                    ));
                }
                let code = record.retcode.ok_or_else(|| lacks("retcode"))?;
                entry.integers =
                    vec![record.rejected.ok_or_else(|| lacks("rejected"))?, code as u64];
                entry.integers.truncate(if entry.integers == [0, 0] { 0 } else { 2 });
            }
            Kind::Subcycle => {
                entry.integers.push(record.n.ok_or_else(|| lacks("n"))?);
                for (Float(size), reason) in &record.substeps {
                    entry.integers.push(self.place(reason) as u64);
                    entry.floats.push(*size);
                }
            }
            Kind::Every if record.fired.ok_or_else(|| lacks("fired"))? => {
                entry.floats.push(record.dt_fired.ok_or_else(|| lacks("dt_fired"))?.0);
            }
            Kind::Map => entry.integers = record.mask.ok_or_else(|| lacks("mask"))?,
            Kind::Solve => {
                entry.integers.push(record.iterations.ok_or_else(|| lacks("iterations"))?);
                entry.floats.extend(record.z.ok_or_else(|| lacks("z"))?.iter().map(|z| z.0));
            }
            _ => self.tape.model = self.tape.model.or(record.model),
        }
        self.tape.push(&entry);
        Ok(())
    }

    fn place(&mut self, word: &str) -> usize {
        *self.places.entry(word.into()).or_insert_with(|| {
            self.words.push(word.into());
            self.words.len() - 1
        })
    }
}
