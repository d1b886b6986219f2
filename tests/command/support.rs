//! What the tests share.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

pub fn command(folder: &Path, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_respool"));
    command.current_dir(folder).args(args.split_whitespace());
    command
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn respool(args: &str) -> String {
    stdout(command(Path::new("."), args).output().unwrap())
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
pub fn assert_refused(output: Output, cause: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    assert!(message.contains(cause), "{message}");
}

/// A folder to run the command in.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.0.path().join(name), bytes).unwrap();
        folder
    }

    /// With `model.tape` in it.
    pub fn with_model(model: impl FnOnce(&respool::Recorder)) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        respool::record(model).unwrap().save(folder.0.path().join("model.tape")).unwrap();
        folder
    }

    pub fn run(&self, args: &str) -> Output {
        command(self.0.path(), args).output().unwrap()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }
}

pub fn stderr(output: &Output) -> &str {
    std::str::from_utf8(&output.stderr).unwrap()
}
