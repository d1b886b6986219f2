//! Where results go.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::io::StagedFile;

#[derive(clap::Args)]
pub struct OutFlag {
    /// Write the result to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl OutFlag {
    pub fn path(&self) -> Option<&Path> {
        self.out.as_deref()
    }

    /// Fails if the file cannot be written, so that a long run is not wasted.
    pub fn check(&self) -> Result<()> {
        self.path()
            .map_or(Ok(()), |path| StagedFile::new(path).map(drop).with_context(cannot_write(path)))
    }

    /// If the file cannot be written, the text goes to standard output rather than being lost.
    pub fn write(&self, text: &str) -> Result<()> {
        let Some(path) = self.path() else { return print(text) };
        let replace = |staged: StagedFile| {
            staged.file().write_all(text.as_bytes()).and_then(|()| staged.commit())
        };
        StagedFile::new(path)
            .and_then(replace)
            .with_context(cannot_write(path))
            .inspect_err(|_| _ = print(text))
    }
}

/// Refuses to write over a file that the same command reads or has written.
pub fn check_apart(written: Option<&Path>, others: &[Option<&Path>]) -> Result<()> {
    let Some(path) = written else { return Ok(()) };
    let real = |path: &Path| fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let clash = others.iter().flatten().any(|other| real(other) == real(path));
    ensure!(!clash, "{} is also another file of this command, and would be lost", path.display());
    Ok(())
}

pub fn cannot_write(path: &Path) -> impl Fn() -> String {
    move || format!("cannot write {}", path.display())
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to standard output")
}
