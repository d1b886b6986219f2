//! Following a given run tape, which is trusted in nothing.

use crate::{
    Result,
    solve_log::{Cursor, Entry, Kind, RunTape},
};

#[derive(Clone, Copy)]
pub(crate) struct Guide<'a> {
    pub(crate) tape: &'a RunTape,
    cursor: Cursor,
}

impl<'a> Guide<'a> {
    pub(crate) fn new(tape: &'a RunTape) -> Self {
        Self { tape, cursor: Cursor::default() }
    }

    /// The entries to come that the serial form has too.
    pub(crate) fn ahead(self) -> impl Iterator<Item = Entry> {
        self.tape.entries_from(self.cursor).filter(|entry| entry.kind != Kind::Reach)
    }

    pub(crate) fn take(&mut self) -> Option<Entry> {
        std::iter::from_fn(|| self.tape.read(&mut self.cursor))
            .find(|entry| entry.kind != Kind::Reach)
    }

    pub(crate) fn word(self, place: usize) -> &'a str {
        &self.tape.words[place]
    }

    /// The record of an invocation in the present macro step.
    pub(crate) fn find(self, kind: Kind, id: &str, occurrence: u64) -> Option<Entry> {
        let mut within = self.ahead().take_while(|entry| entry.kind != Kind::Macro);
        within.find(|entry| {
            (entry.kind, self.word(entry.word), entry.occurrence) == (kind, id, occurrence)
        })
    }

    /// The reason for the present macro step, and where the next one starts if there is one.
    pub(crate) fn macro_step(self) -> Option<(&'a str, Option<f64>)> {
        let mut steps = self.ahead().filter(|entry| entry.kind == Kind::Macro);
        Some((self.word(steps.next()?.word), steps.next().map(|next| next.t)))
    }

    /// Takes the next record, which must be `entry` but for the names of its `words`.
    pub(crate) fn expect(&mut self, entry: &Entry, words: &[String]) -> Result<(), String> {
        let found = self.take().ok_or("its record is missing")?;
        let same_name = entry.kind == Kind::Macro || self.word(found.word) == words[entry.word];
        if (found.kind, found.occurrence) != (entry.kind, entry.occurrence) || !same_name {
            return Err("its record is missing, or out of order".into());
        }
        if [found.t, found.dt].map(f64::to_bits) != [entry.t, entry.dt].map(f64::to_bits) {
            return Err(format!(
                "it has t = {} and dt = {}, but its record has {} and {}",
                entry.t, entry.dt, found.t, found.dt
            ));
        }
        let agrees = match entry.kind {
            Kind::Every => found.floats == entry.floats,
            Kind::Subcycle => {
                found.integers[0] == entry.integers[0] && found.floats == entry.floats
            }
            _ => true,
        };
        if agrees { Ok(()) } else { Err("its record has other substeps or another firing".into()) }
    }
}
