//! A trace never harms the program, and belongs to one process.

use std::fs;

use crate::support::{Workshop, as_first_process, passes, requests_of, run, text};

const TRACED: [&str; 2] = ["--trace", "run.csv"];

#[test]
fn cutting_the_trace_ends_only_the_trace() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("traces", &["traces.c"], &[]) else { return };
    let run_case =
        |case| passes(run(&TRACED).current_dir(workshop.path("")).arg(&program).arg(case));
    let size = || fs::metadata(workshop.path("run.csv")).unwrap().len();
    for (case, bytes_left) in [("emptied", 0), ("cut_short", 1000)] {
        let output = run_case(case);
        let note = text(&output.stderr);
        assert!(note.ends_with("ends here: the file was changed from outside\n"), "{note}");
        assert_eq!((note.lines().count(), size()), (1, bytes_left));
    }
    run_case("emptied_just_before_the_end");
    assert_eq!(size(), 0);
    run_case("emptied_at_any_moment");
}

#[test]
fn no_row_is_lost_to_what_the_program_does() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("traces", &["traces.c"], &[]) else { return };
    for case in [
        "descriptors_are_the_program_s",
        "a_sandbox_refuses_the_quick_way",
        "the_first_thread_ends_first",
    ] {
        passes(run(&TRACED).current_dir(workshop.path("")).arg(&program).arg(case));
        assert_eq!(requests_of(&workshop.path("run.csv"), 1_000_001), 5000, "{case}");
    }
}

#[test]
fn processes_with_the_same_number_have_a_trace_each() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("traces", &["traces.c"], &[]) else { return };
    let Some(mut command) = as_first_process(&run(&TRACED)) else { return };
    passes(command.current_dir(workshop.path("")).arg(program).arg("among_namesakes"));
    let counts = |name: &str| {
        [1_000_001, 2_000_002, 3_000_003].map(|bytes| requests_of(&workshop.path(name), bytes))
    };
    assert_eq!(counts("run.csv"), [200, 0, 0]);
    assert_eq!(counts("run.1.csv"), [0, 100, 0]);
    for count in 2..=8 {
        assert_eq!(counts(&format!("run.1-{count}.csv")), [0, 100, 0]);
    }
}
