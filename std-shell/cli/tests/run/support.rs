use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use tenure::trace::Trace;
use tenure_test_support::Need;
pub use tenure_test_support::skip;

pub fn tenure() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// `tenure run` with these options, for a program to be added.
pub fn run(options: &[&str]) -> Command {
    let mut command = tenure();
    command.arg("run").args(options).arg("--");
    command
}

pub fn library() -> String {
    text(&passes(tenure().arg("library")).stdout).trim_end().to_owned()
}

/// The same command in a namespace of its own, where its number is 1.
pub fn as_first_process(command: &Command) -> Option<Command> {
    let unshare = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--pid", "--fork"]);
        unshare
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        skip("`unshare` cannot make a namespace for processes");
        return None;
    }
    let mut outer = unshare();
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.arg(command.get_program()).args(command.get_args());
    Some(outer)
}

/// How many requests of exactly that size a trace has.
pub fn requests_of(trace: &Path, bytes: u64) -> usize {
    let trace = Trace::read(File::open(trace).unwrap()).unwrap();
    trace.requests().iter().filter(|request| request.bytes == bytes).count()
}

pub fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

pub fn passes(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, text(&output.stderr));
    output
}

/// A folder for programs that are built from the sources beside this file.
pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `None` if the compiler is missing, or cannot build even an empty program with the flags.
    pub fn build(&self, name: &str, sources: &[&str], flags: &[&str]) -> Option<PathBuf> {
        let compiler = if sources[0].ends_with(".cpp") { "c++" } else { "cc" };
        let build = |sources: &[&str]| {
            let mut command = Command::new(compiler);
            command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run"));
            command.args(["-fno-builtin", "-pthread", "-o"]).arg(self.path(name));
            command.args(sources).args(flags);
            command
        };
        let empty = self.path("empty.c");
        std::fs::write(&empty, "int main(void) { return 0; }").unwrap();
        match build(&[empty.to_str().unwrap()]).output() {
            Err(error) if error.kind() != ErrorKind::NotFound => panic!("{error}"),
            Ok(output) if output.status.success() => {
                passes(&mut build(sources));
                return Some(self.path(name));
            }
            Ok(_) => skip(format!("no {compiler} that takes {flags:?}")),
            Err(_) => Need::Compiler.is_missing(format!("there is no {compiler}")),
        }
        None
    }

    /// `process.c`, with its library.
    pub fn process(&self) -> Option<PathBuf> {
        let library = self.build("early.so", &["early.c"], &["-shared", "-fPIC"])?;
        self.build("process", &["process.c", library.to_str().unwrap()], &[])
    }
}
