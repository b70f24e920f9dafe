//! What every command does with its inputs and outputs, under signals and under limits.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;
use tenure::arrays::{Array, save};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        save(folder.path().join("a.npy"), &[Array::new("", &[64, 64], &[3.0; 4096]).unwrap()])
            .unwrap();
        Self(folder)
    }

    /// Runs a line of the shell, in which `tenure` is the command.
    fn start(&self, line: &str) -> Child {
        let mut shell = Command::new("sh");
        shell.args(["-c", &line.replace("tenure", r#"exec "$0""#), env!("CARGO_BIN_EXE_tenure")]);
        shell
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        shell.spawn().unwrap()
    }

    fn refuses(&self, line: &str, cause: &str) {
        let before = self.names();
        let output = self.start(line).wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{line}: {message}");
        assert_eq!(self.names(), before);
    }

    fn names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn no_input_is_overwritten() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("a.npy", folder.0.path().join("link.npy")).unwrap();
    for output in ["a.npy", "./link.npy"] {
        folder.refuses(
            &format!("tenure matmul a.npy a.npy --on simulated -o {output}"),
            "would be overwritten",
        );
    }
    fs::write(folder.0.path().join("data.csv"), "mine").unwrap();
    if cfg!(has_preload) {
        folder.refuses("tenure run --report data.csv -- echo --input=data.csv", "names it too");
    }
}

/// The inputs do not exist, so an error about the output came before any work.
#[test]
fn an_output_that_cannot_be_written_is_found_first() {
    let folder = Folder::new();
    fs::create_dir(folder.0.path().join("folder.csv")).unwrap();
    for line in [
        "convert absent.npy missing/b.npy",
        "matmul absent.npy absent.npy -o /proc/b.npy",
        "report absent.csv -o folder.csv",
        "replay absent.csv --strategy pool --placements a.npy/b.csv",
        &format!("report absent.csv -o {}.html", "long".repeat(70)),
    ] {
        folder.refuses(&format!("tenure {line}"), "cannot write");
    }
}

#[test]
fn a_limit_on_files_or_on_memory_is_an_error() {
    let folder = Folder::new();
    folder.refuses("ulimit -f 8; tenure convert a.npy b.safetensors", "File too large");
    // Five million requests take more than the limit to keep.
    let rows = r#"{ echo op,id,bytes; seq -f 'a,%.0f,1' 5000000; } 2> /dev/null"#;
    folder.refuses(
        &format!("{rows} | (ulimit -d 30000; tenure report /dev/stdin -o b.html)"),
        "out of memory",
    );
}

/// Starts to convert a hole of 4 GiB, which would take many seconds, and waits for the draft.
fn start_converting(folder: &Folder, options: &str) -> (File, Child) {
    let header = r#"{"x":{"dtype":"U8","shape":[4294967296],"data_offsets":[0,4294967296]}}"#;
    let mut file = File::create(folder.0.path().join("large.safetensors")).unwrap();
    file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
    file.set_len(8 + header.len() as u64 + (1 << 32)).unwrap();
    let child = folder.start(&format!("tenure convert large.safetensors b.npy {options}"));
    let is_under_way = |name: &String| {
        name.ends_with(".partial")
            && fs::metadata(folder.0.path().join(name)).is_ok_and(|it| it.len() > 1)
    };
    assert!((0..60_000).any(|_| {
        sleep(Duration::from_millis(1));
        folder.names().iter().any(is_under_way)
    }));
    (file, child)
}

#[test]
fn an_input_that_is_cut_short_leaves_no_draft() {
    let folder = Folder::new();
    // With a type the command reads the bytes itself, and without one the system does.
    for options in ["--dtype bool", ""] {
        let (input, child) = start_converting(&folder, options);
        input.set_len(100).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("was cut short"), "{output:?}");
        assert_eq!(folder.names(), ["a.npy", "large.safetensors"]);
    }
}

#[test]
fn an_input_that_loses_only_its_last_bytes_is_noticed() {
    let folder = Folder::new();
    let (input, pipe) = (folder.0.path().join("a.npy"), folder.0.path().join("pipe.npy"));
    save(&input, &[Array::new("", &[1 << 20], &vec![7u8; 1 << 20]).unwrap()]).unwrap();
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let child = folder.start("tenure convert a.npy pipe.npy");
    // The command has mapped its input by now, and cannot finish until the pipe is emptied.
    let mut pipe = File::open(pipe).unwrap();
    let input = File::options().write(true).open(input).unwrap();
    input.set_len(input.metadata().unwrap().len() - 1).unwrap();
    std::io::copy(&mut pipe, &mut std::io::sink()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a.npy was cut short"), "{output:?}");
}

#[test]
fn a_signal_leaves_no_draft() {
    let folder = Folder::new();
    for (signal, name) in [(libc::SIGINT, "SIGINT"), (libc::SIGTERM, "SIGTERM")] {
        let (_, child) = start_converting(&folder, "--dtype bool");
        // SAFETY: the child has not been waited for, so the number is its own.
        unsafe { libc::kill(child.id().cast_signed(), signal) };
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(signal));
        assert!(String::from_utf8_lossy(&output.stderr).contains(name));
        assert_eq!(folder.names(), ["a.npy", "large.safetensors"]);
    }
}

#[test]
fn long_work_shows_progress() {
    let folder = Folder::new();
    let mut child = folder.start("tenure report /dev/stdin -o b.html");
    let mut input = child.stdin.take().unwrap();
    // More than a pipe holds, so the command has begun by the time that this returns.
    write!(input, "op,id,bytes\n{}", "#\n".repeat(100_000)).unwrap();
    sleep(Duration::from_millis(1100));
    drop(input);
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(line.starts_with("reading: "), "{line}");
    assert!(child.wait().unwrap().success());
}
