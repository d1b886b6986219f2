//! A run tape as JSON Lines, and comparing two.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
    str::FromStr,
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Entry, Kind, RunTape, path};
use crate::{Error, Result, io::StagedFile, ode::integrate::ReturnCode};

/// One line. Which of the optional fields it has goes by its `node`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    path: String,
    node: String,
    t: Float,
    dt: Float,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<[Float; 2]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejected: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retcode: Option<ReturnCode>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    clips: Vec<(usize, Vec<u64>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    substeps: Vec<(Float, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fired: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dt_fired: Option<Float>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mask: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    z: Option<Vec<Float>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    iterations: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recover: Option<[u8; 0]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// On the first macro record.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<u32>,
}

const NODES: [(Kind, &str); 6] = [
    (Kind::Leaf, "leaf"),
    (Kind::Subcycle, "subcycle"),
    (Kind::Every, "every"),
    (Kind::Map, "map"),
    (Kind::Solve, "solve"),
    (Kind::Macro, "macro"),
];

impl RunTape {
    /// Writes it as JSON Lines. An old file is replaced only once the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let write = || {
            let staged = StagedFile::new(path.as_ref())?;
            let mut file = BufWriter::new(staged.file());
            write!(file, "{self}")?;
            file.into_inner()?;
            staged.commit()
        };
        write().map_err(Error::writing(path.as_ref()))
    }

    /// Reads JSON Lines. A damaged line is an error that gives its number.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let parsed = File::open(path).and_then(|file| parse(BufReader::new(file)));
        parsed.map_err(Error::reading(path))?.map_err(Error::invalid_file(path))
    }

    /// The first way in which two runs differ by their paths and counts, if they do. Unlike `==`, it
    /// looks at no time or size, so it can compare runs from other machines.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let outline = |record: Record| {
            let counts = [
                ("accepted", record.accepted),
                ("rejected", record.rejected),
                ("n", record.n),
                ("iterations", record.iterations),
            ];
            let counts = counts.map(|(name, count)| {
                count.map_or(String::new(), |count| format!(", {name} {count}"))
            });
            format!("`{}` ({}{})", record.path, record.node, counts.concat())
        };
        let [mine, theirs] =
            [self, other].map(|tape| tape.records().map(outline).chain(["the end".into()]));
        let (line, (mine, theirs)) = (1_u64..).zip(mine.zip(theirs)).find(|(_, (a, b))| a != b)?;
        Some(format!("line {line}: {mine} against {theirs}"))
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        let (mut index, mut steps, mut clips) = (self.first, Vec::new(), Vec::new());
        self.entries().filter_map(
            move |Entry { kind, word, occurrence, t, dt, integers, floats }| {
                if kind == Kind::Step {
                    clips.extend((!integers.is_empty()).then_some((steps.len(), integers)));
                    steps.push([Float(t), Float(dt)]);
                    return None;
                }
                let (node, word) =
                    (NODES.iter().find(|(own, _)| *own == kind)?.1.into(), &self.words[word]);
                let mut record = Record {
                    path: path(index, word, occurrence),
                    node,
                    t: Float(t),
                    dt: Float(dt),
                    ..Record::default()
                };
                let (first, mut floats) =
                    (integers.first().copied(), floats.into_iter().map(Float));
                match kind {
                    Kind::Leaf => {
                        (record.accepted, record.rejected) =
                            (Some(steps.len() as u64), first.or(Some(0)));
                        record.retcode =
                            Some(ReturnCode::ALL[integers.get(1).map_or(0, |&code| code as usize)]);
                        (record.steps, record.clips) =
                            (Some(std::mem::take(&mut steps)), std::mem::take(&mut clips));
                    }
                    Kind::Subcycle => {
                        let reasons =
                            integers[1..].iter().map(|&reason| self.words[reason as usize].clone());
                        (record.n, record.substeps) = (first, floats.zip(reasons).collect());
                    }
                    Kind::Every => {
                        (record.fired, record.dt_fired) = (Some(floats.len() > 0), floats.next())
                    }
                    Kind::Map => record.mask = Some(integers),
                    Kind::Solve => {
                        (record.z, record.iterations, record.recover) =
                            (Some(floats.collect()), first, Some([]))
                    }
                    _ => {
                        (record.path, record.reason) = (index.to_string(), Some(word.clone()));
                        record.model = self.model.filter(|_| index == self.first);
                        index = index.wrapping_add(1);
                    }
                }
                Some(record)
            },
        )
    }
}

/// The inner error is what is wrong with the text.
fn parse(mut text: impl BufRead) -> io::Result<Result<RunTape, String>> {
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

impl fmt::Display for RunTape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.records().try_for_each(|record| {
            writeln!(f, "{}", serde_json::to_string(&record).map_err(|_| fmt::Error)?)
        })
    }
}

impl FromStr for RunTape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = parse(text.as_bytes()).expect("a slice can always be read");
        parsed.map_err(|reason| Error::RunMismatch {
            reason: format!("the run tape is damaged: {reason}"),
        })
    }
}

/// Record by record, and bit by bit.
impl PartialEq for RunTape {
    fn eq(&self, other: &Self) -> bool {
        let [mine, theirs] =
            [self, other].map(|tape| tape.records().map(|record| Record { model: None, ..record }));
        mine.eq(theirs)
    }
}

/// A number that JSON holds as a string if it is not finite.
#[derive(Clone, Copy, Default)]
struct Float(f64);

const NOT_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits() || self.0.is_nan() && other.0.is_nan()
    }
}

impl Serialize for Float {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match NOT_FINITE.iter().find(|&&(_, value)| Self(value) == *self) {
            Some((name, _)) => serializer.serialize_str(name),
            None => serializer.serialize_f64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FloatVisitor)
    }
}

/// Refuses an array or an object at its first byte.
struct FloatVisitor;

impl de::Visitor<'_> for FloatVisitor {
    type Value = Float;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_f64<E>(self, number: f64) -> Result<Float, E> {
        Ok(Float(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Float, E> {
        Ok(Float(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Float, E> {
        Ok(Float(number as f64))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Float, E> {
        let named = NOT_FINITE.iter().find(|&&(name, _)| text == name);
        named
            .map(|&(_, number)| Float(number))
            .ok_or_else(|| E::custom(format!("\"{text:.32}\" is not a number")))
    }
}
