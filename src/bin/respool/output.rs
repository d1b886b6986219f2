//! Where results go.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tempfile::NamedTempFile;

#[derive(clap::Args)]
pub struct Destination {
    /// Write the result to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Destination {
    /// Fails now if writing would, before a long run is spent.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.out else { return Ok(()) };
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        if !is_special(path) {
            beside(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// If the file cannot be written, the text goes to standard output rather than being lost.
    pub fn write(&self, text: &str) -> Result<()> {
        let Some(path) = &self.out else { return print(text) };
        replace(path, text).or_else(|error| {
            print(text)?;
            Err(error).with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Renames a complete file into place, so that a kill or a full disk leaves the old one whole.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if is_special(path) {
        return fs::write(path, text);
    }
    // A link stays a link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let mut file = beside(&path)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A device or a pipe, which is written to and never replaced.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// A temporary file in the folder of `path`, with the permissions of any new file.
fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new(""));
    tempfile::Builder::new()
        .make_in(folder, |path| OpenOptions::new().write(true).create_new(true).open(path))
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// A header from the fields' names, and then the rows.
pub fn csv(rows: impl IntoIterator<Item: Serialize>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.serialize(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}
