use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use serde_json::Value;

/// A temporary folder in which commands run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(name, contents);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn planner(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_tenure"), &format!("plan --json {arguments}"))
    }

    pub fn plan(&self, arguments: &str) -> Value {
        serde_json::from_str(&success(self.planner(arguments).output().unwrap())).unwrap()
    }

    /// Expects exit code 1, and each of `words` in the message.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let output = self.planner(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]), "{message}");
        assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message}");
    }
}

#[track_caller]
pub fn success(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each file that a table in `TENURE_CORPUS` lists, with its row.
pub fn corpus(table: &str) -> Vec<(PathBuf, HashMap<String, String>)> {
    let Some(corpus) = tenure_test_support::corpus() else { return Vec::new() };
    let path = corpus.join(table);
    let text = fs::read_to_string(&path).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let columns = lines.next().unwrap();
    let file = |name| path.with_file_name(name);
    lines
        .map(|cells| (file(cells.clone().next().unwrap()), columns.clone().zip(cells).collect()))
        .collect()
}

pub fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/samples").join(name)).unwrap()
}
