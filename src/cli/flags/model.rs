//! The model that a command names: a built-in one, or a tape file.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::{Error, Tape, models::Model};

#[derive(clap::Args)]
pub struct ModelArg {
    #[arg(help = model_help())]
    model: ModelSource,
}

impl ModelArg {
    pub fn tape(&self) -> anyhow::Result<Tape> {
        self.model.tape()
    }

    pub fn path(&self) -> Option<&Path> {
        if let ModelSource::File(path) = &self.model { Some(path) } else { None }
    }
}

pub fn model_help() -> String {
    let names: Vec<_> = Model::ALL.iter().map(|model| model.name()).collect();
    format!("A model is a tape file, or one of: {}", names.join(", "))
}

#[derive(Clone, PartialEq)]
pub enum ModelSource {
    BuiltIn(Model),
    File(PathBuf),
}

impl ModelSource {
    pub fn tape(&self) -> anyhow::Result<Tape> {
        Ok(match self {
            Self::BuiltIn(model) => model.record()?,
            Self::File(path) => Tape::load(path)?,
        })
    }

    pub fn built_in(&self) -> Option<Model> {
        if let Self::BuiltIn(model) = self { Some(*model) } else { None }
    }
}

impl FromStr for ModelSource {
    type Err = Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let is_path = text.contains(['.', '/', '\\']) || Path::new(text).exists();
        text.parse()
            .map(Self::BuiltIn)
            .or_else(|error| if is_path { Ok(Self::File(text.into())) } else { Err(error) })
    }
}

impl fmt::Display for ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(model) => model.fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
