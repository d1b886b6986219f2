//! Saving, loading and parsing a run tape, with the crate's errors.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Write},
    path::Path,
    str::FromStr,
};

use crate::{
    Error, Result,
    io::StagedFile,
    solve_log::{RunTape, parse_run_tape},
};

impl RunTape {
    /// Writes it as JSON Lines. An old file is replaced only once the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_file(path.as_ref())
    }

    /// Reads JSON Lines. A damaged line is an error that gives its number.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_file(path.as_ref())
    }

    // These two are not generic, so a caller's crate does not compile the JSON code again.

    fn write_file(&self, path: &Path) -> Result<()> {
        let write = || {
            let staged = StagedFile::new(path)?;
            let mut file = BufWriter::new(staged.file());
            write!(file, "{self}")?;
            file.into_inner()?;
            staged.commit()
        };
        write().map_err(Error::writing(path))
    }

    fn read_file(path: &Path) -> Result<Self> {
        let parsed = File::open(path).and_then(|file| parse_run_tape(BufReader::new(file)));
        parsed.map_err(Error::reading(path))?.map_err(Error::invalid_file(path))
    }
}

impl FromStr for RunTape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = parse_run_tape(text.as_bytes()).expect("a slice can always be read");
        parsed.map_err(|reason| Error::RunMismatch {
            reason: format!("the run tape is damaged: {reason}"),
        })
    }
}
