//! What the tests share. Each test has a folder to itself, and changes a file by hand only while it
//! is closed, which is what makes the openers here sound.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tenure::file::{FileError, MappedFile, TensorWriter, Tensors};

pub type Outcome = Result<(), FileError>;

/// A folder, and a path in it where nothing is yet.
pub fn fresh_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.tenure");
    (folder, path)
}

pub fn open_plain(path: &Path) -> Result<MappedFile, FileError> {
    // SAFETY: see the top of the file.
    unsafe { MappedFile::open(path) }
}

pub fn create(path: &Path) -> Result<TensorWriter, FileError> {
    // SAFETY: see the top of the file.
    unsafe { TensorWriter::create(path) }
}

pub fn open_writer(path: &Path) -> Result<TensorWriter, FileError> {
    // SAFETY: see the top of the file.
    unsafe { TensorWriter::open(path) }
}

pub fn open_reader(path: &Path) -> Result<Tensors, FileError> {
    // SAFETY: see the top of the file.
    unsafe { Tensors::open(path) }
}

pub fn names(tensors: &Tensors) -> Vec<&str> {
    tensors.iter().map(|tensor| tensor.name()).collect()
}

const CHILD_PATH: &str = "TENURE_TEST_CHILD_PATH";

/// The path that the parent gave, if this process is a [`child`].
pub fn path_from_parent() -> Option<PathBuf> {
    std::env::var_os(CHILD_PATH).map(PathBuf::from)
}

/// Runs the calling test again in a process of its own, through the command `wrapper` if there is one.
pub fn child(wrapper: &[&str], path: &Path) -> Command {
    let mut words = wrapper.iter().map(PathBuf::from).chain([std::env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args(words).args([&test, "--exact", "--nocapture", "--quiet"]).env(CHILD_PATH, path);
    command
}

pub fn assert_passes(mut child: Command) {
    let output = child.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
}

/// A test binary of another architecture runs under an emulator, and cannot start itself.
pub fn can_start_children() -> bool {
    let listing = Command::new(std::env::current_exe().unwrap()).arg("--list").output();
    let can = listing.is_ok_and(|output| output.status.success());
    if !can {
        tenure_test_support::skip("this test binary cannot start a copy of itself");
    }
    can
}
