//! `tenure run --report`: records a program, waits for it, and writes the report.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use tenure::trace::Trace;
use tenure_text::labels::EARLIER;

use super::arguments::Arguments;
use super::child;
use super::launch::{note, pass_on_sigpipe, refuse_if_named};
use crate::ending;
use crate::output::{Answer, is_same_file};
use crate::progress::Progress;
use crate::report::{self, Report};

pub fn run(arguments: &Arguments, output: &Path, as_json: bool) -> Result<Infallible> {
    refuse_if_named(output, &arguments.command)?;
    let mut report = Report::to(output, &[])?;
    report.capacity = arguments.limit;
    let scratch = tempfile::Builder::new().prefix("tenure-").tempdir().with_context(|| {
        format!("cannot make a folder for the trace in {}", std::env::temp_dir().display())
    })?;
    let trace = path::absolute(arguments.trace.clone().unwrap_or(scratch.path().join("run.csv")))?;
    let is_output = trace == path::absolute(output)? || is_same_file(&trace, output);
    ensure!(!is_output, "--trace and --report name the same file");
    let older = traces_beside(&trace);

    let status = child::run(&mut recorder(arguments, &trace)?, &arguments.command)
        .context("cannot start the program")?;
    let mut files =
        Vec::from_iter(traces_beside(&trace).into_iter().filter(|it| !older.contains(it)));
    files.sort();
    let was_emptied = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == 0);
    let paths: Vec<_> =
        files.into_iter().map(|(path, _)| path).filter(|path| !was_emptied(path)).collect();
    ending::answer_signals()?;
    let mut is_written = false;
    if paths.is_empty() {
        note("nothing was recorded, so there is no report");
    } else {
        match write(report, arguments, &paths) {
            Ok(answer) if as_json => is_written = answer.print(true).is_ok(),
            // Standard output is the program's.
            Ok(answer) => {
                let _ = write!(io::stderr(), "{}", answer.text);
                is_written = true;
            }
            Err(error) => {
                let kept = if arguments.trace.is_some() { trace } else { scratch.keep() };
                note(&format!("{error:#}. The recording is kept in {}", kept.display()));
                end(status, false);
            }
        }
    }
    drop(scratch);
    end(status, is_written)
}

/// The program's own failure comes first.
fn end(status: ExitStatus, is_written: bool) -> ! {
    if status.success() && !is_written {
        std::process::exit(1);
    }
    child::end_like(status)
}

/// This command again, which then replaces itself with the program.
fn recorder(arguments: &Arguments, trace: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["run", "--trace"]).arg(trace);
    if let Some(limit) = arguments.limit {
        command.args(["--limit", &limit.to_string()]);
    }
    if arguments.stats {
        command.arg("--stats");
    }
    command.arg("--").args(&arguments.command);
    pass_on_sigpipe(&mut command);
    Ok(command)
}

/// `run.csv` and each `run.PID.csv`, with the inode that tells a new file from one that it replaced.
fn traces_beside(trace: &Path) -> HashSet<(PathBuf, u64)> {
    let is_childs = |path: &Path| {
        let named = if trace.extension().is_some() { &path.with_extension("") } else { path };
        let number = named.extension().unwrap_or_default().as_encoded_bytes();
        let is_number =
            !number.is_empty() && number.iter().all(|it| it.is_ascii_digit() || *it == b'-');
        is_number
            && named.file_stem() == trace.file_stem()
            && (trace.extension().is_none() || path.extension() == trace.extension())
    };
    let entries = trace.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    let paths =
        entries.flatten().map(|entry| entry.path()).filter(|path| path == trace || is_childs(path));
    paths.filter_map(|path| path.metadata().ok().map(|file| (path, file.ino()))).collect()
}

/// A forked worker begins with all of its parent's blocks, which must not make it the highest.
fn own_peak(trace: &Trace) -> u64 {
    let requests = trace.requests().iter().enumerate();
    let inherited = requests.take_while(|&(index, _)| trace.label(index) == EARLIER);
    trace.peak_live_bytes().saturating_sub(inherited.map(|(_, request)| request.bytes).sum())
}

/// Of several processes, such as a launcher and its workers, it shows the one with the highest peak.
fn write(report: Report, arguments: &Arguments, paths: &[PathBuf]) -> Result<Answer> {
    let total = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    let (progress, mut highest, mut count) = (Progress::new("reading", total), Trace::default(), 0);
    let mut shown = &paths[0];
    for path in paths {
        let name = || path.display().to_string();
        let trace = Trace::read(progress.of_stream(File::open(path).with_context(name)?))
            .with_context(name)?;
        count += usize::from(!trace.requests().is_empty());
        // A process may have been refused its very first request.
        let rank = |it: &Trace| (own_peak(it), it.failed_requests().len());
        if rank(&trace) > rank(&highest) {
            (highest, shown) = (trace, path);
        }
    }
    drop(progress);
    let mut notes =
        vec![format!("Requests below {} KiB are not recorded.", tenure_host::MID >> 10)];
    if count > 1 {
        notes.push(format!(
            "Of the {count} processes with such requests, this one ({}) has the highest peak.",
            report::title(shown)
        ));
        note(&notes[1]);
    }
    // Later words may be secrets, and a page is passed around.
    let words =
        arguments.command.iter().take(2).filter(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let title: Vec<_> = words.map(|word| report::title(word.as_ref())).collect();
    report.write(title.join(" "), &highest, &notes)
}
