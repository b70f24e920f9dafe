//! `--stats` and `--trace` when a program is asked to stop.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};

use crate::support::{Workshop, as_first_process, passes, requests_of, run, text};

fn lines_of_statistics(output: &Output) -> usize {
    text(&output.stderr).lines().filter(|line| line.contains("peak live")).count()
}

#[test]
fn a_program_that_sigterm_ends_prints_its_statistics_once() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("endings", &["endings.c"], &[]) else { return };
    for case in [
        "stopped_by_default",
        "stopped_after_its_handler",
        "stopped_after_a_one_shot_handler",
        "stopped_after_restoring_the_action",
        "stopped_many_times_among_threads",
    ] {
        let output = run(&["--stats"]).arg(&program).arg(case).output().unwrap();
        let ending = (output.status.signal(), lines_of_statistics(&output));
        assert_eq!(ending, (Some(libc::SIGTERM), 1), "{case}: {}", text(&output.stderr));
    }
    let with_worker = passes(run(&["--stats"]).arg(&program).arg("a_worker_is_stopped"));
    assert_eq!(lines_of_statistics(&with_worker), 2);

    let mut command = run(&["--stats"]);
    command.arg(&program).arg("stopped_with_a_full_pipe").stderr(Stdio::piped());
    assert_eq!(command.spawn().unwrap().wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn the_program_sees_its_own_actions() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("endings", &["endings.c"], &[]) else { return };
    passes(Command::new(&program).arg("actions_read_as_they_were_set"));
    passes(run(&["--stats"]).arg(&program).arg("actions_read_as_they_were_set"));
}

#[test]
fn a_signal_that_is_waited_for_ends_nothing() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("endings", &["endings.c"], &[]) else { return };
    let mut command = run(&["--stats", "--trace", "run.csv"]);
    command.current_dir(workshop.path("")).arg(program).arg("a_signal_is_waited_for");
    assert_eq!(lines_of_statistics(&passes(&mut command)), 1);
    assert_eq!(requests_of(&workshop.path("run.csv"), 2_000_002), 1);
}

#[test]
fn the_first_process_of_a_container_still_ignores_sigterm() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("endings", &["endings.c"], &[]) else { return };
    let Some(mut command) = as_first_process(&run(&["--stats"])) else { return };
    let output = passes(command.arg(program).arg("the_first_process_is_not_disturbed"));
    let log = text(&output.stderr);
    assert!(log.contains("peak live 5.0 MiB") && log.contains("endings (1)"), "{log}");
}
