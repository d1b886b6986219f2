//! The formats of files of scenarios and of results.

use std::{fs::File, io::Read, path::Path};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FileFormat {
    Csv,
    Npy,
    Parquet,
}

impl FileFormat {
    /// The format to write, by the file's extension. An extension such as `.xlsx` is refused, since
    /// the file would hold CSV.
    pub fn to_write(path: &Path) -> anyhow::Result<Self> {
        let other = ["json", "xls", "xlsx", "gz", "zip"]
            .iter()
            .any(|&kind| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(kind)));
        anyhow::ensure!(
            !other,
            "{} would hold CSV; name it .csv, .npy or .parquet",
            path.display()
        );
        Ok(Self::by_extension(path))
    }

    /// CSV, unless the extension is that of `.npy` or Parquet.
    pub fn by_extension(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Self::Npy,
            Some("parquet" | "pq") => Self::Parquet,
            _ => Self::Csv,
        }
    }

    /// The format to read: by the first bytes of a regular file, or else by its extension. The
    /// bytes of a pipe cannot be read twice.
    pub fn of(path: &Path) -> Self {
        let mut start = [0; 4];
        let readable = path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        match &start {
            b"\x93NUM" if readable => Self::Npy,
            b"PAR1" if readable => Self::Parquet,
            _ => Self::by_extension(path),
        }
    }
}

#[cfg(not(feature = "parquet"))]
pub const NO_PARQUET: &str = "this respool was built without its `parquet` feature";
