//! Sets up the environment that the preloaded library reads, and starts the program in it.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, ptr};

use anyhow::{Error, Result, ensure};
use tenure_host::process::TRACE_HEADER;

use super::program::{self, Obstacle};
use super::{Arguments, NotStarted, library};
use crate::output::write_file;

/// Returns only if the program could not be started.
pub fn run(arguments: &Arguments) -> Error {
    let Err(error) = launch(arguments);
    error
}

fn launch(arguments: &Arguments) -> Result<Infallible> {
    let program = arguments.command[0].clone();
    let mut command = Command::new(&program);
    command.args(&arguments.command[1..]);
    // A program that is not found must leave an older trace alone. `exec` says what is wrong.
    let found = which::which(&program);
    if found.is_ok() || env::var_os("PATH").is_none() {
        let obstacle = found.ok().and_then(|path| program::obstacle(&path));
        if let Some(obstacle) = obstacle {
            note(&format!("{} {obstacle}, so it runs without the pool", program.display()));
        }
        // A static launcher ignores the settings, and hands them to the programs that it starts.
        if matches!(obstacle, None | Some(Obstacle::Static)) {
            preload(&mut command, arguments)?;
        }
    }
    if IGNORED_SIGPIPE.load(Relaxed) {
        // SAFETY: `signal` is safe to call at any time.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
    Err(NotStarted { source: command.exec(), program }.into())
}

fn note(text: &str) {
    let _ = writeln!(io::stderr(), "tenure: {text}");
}

fn preload(command: &mut Command, arguments: &Arguments) -> Result<()> {
    match library::store() {
        Ok(library) => command.env("LD_PRELOAD", preload_list(&library)),
        Err(error) => {
            note(&format!("{error:#}. The program runs without the pool"));
            return Ok(());
        }
    };
    command.env("TENURE_COMMAND_PID", std::process::id().to_string());
    if let Some(limit) = arguments.limit {
        command.env("TENURE_LIMIT", limit.to_string());
    }
    if let Some(path) = &arguments.trace {
        command.env("TENURE_TRACE", begin_trace(path, &arguments.command)?);
    }
    if arguments.stats
        && let Ok(stream) = rustix::fs::fstat(io::stderr())
    {
        command.env("TENURE_STATS", format!("{}:{}", stream.st_dev, stream.st_ino));
    }
    Ok(())
}

/// Ours first, and then what was there. Two copies of ours would each stand aside for the other.
fn preload_list(library: &Path) -> OsString {
    let before = env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = (before.as_bytes().split(|byte| b": ".contains(byte)))
        .filter(|entry| !entry.is_empty() && !library::is_ours(entry));
    let entries: Vec<_> = [library.as_os_str().as_bytes()].into_iter().chain(others).collect();
    OsString::from_vec(entries.join(&b':'))
}

/// Writes an empty trace, so that a file that cannot be written is found before the program runs.
fn begin_trace(path: &Path, command: &[OsString]) -> Result<PathBuf> {
    if let Ok(old) = path.canonicalize() {
        let is_input = |word| Path::new(word).canonicalize().is_ok_and(|input| input == old);
        let name = path.display();
        ensure!(!command.iter().any(is_input), "cannot write {name}: the command names it too");
    }
    ensure!(
        !path.exists() || path.is_file(),
        "cannot write {}: a trace needs a plain file",
        path.display()
    );
    write_file(path, |out| out.write_all(TRACE_HEADER.as_bytes()))?;
    Ok(std::path::absolute(path)?)
}

/// Rust ignores SIGPIPE before `main`, and restores the default in `exec`. A service manager may
/// have asked for it to be ignored, which only code that runs earlier can see.
static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn read_sigpipe() {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: this only reads the action, into a local for which zeros are valid too.
        let handler = unsafe {
            libc::sigaction(libc::SIGPIPE, ptr::null(), action.as_mut_ptr());
            action.assume_init().sa_sigaction
        };
        IGNORED_SIGPIPE.store(handler == libc::SIG_IGN, Relaxed);
    }
    read_sigpipe
};
