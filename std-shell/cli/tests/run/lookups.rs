//! Libraries that would otherwise pass the pool by.

use std::process::Command;

use crate::support::{Workshop, library, passes, run, skip, text};

const ARROW: &str = "ARROW_DEFAULT_MEMORY_POOL";
const SHARED: [&str; 2] = ["-shared", "-fPIC"];

#[test]
fn the_c_library_s_own_symbols_lead_to_the_pool() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("lookups", &["lookups.c"], &["-ldl"]) else { return };
    workshop.build("deep.so", &["deep.c"], &SHARED).unwrap();
    for case in [
        "through_the_c_library_s_handle",
        "from_a_deeply_bound_library",
        "the_c_library_keeps_its_protection",
    ] {
        passes(Command::new(&program).current_dir(workshop.path("")).arg(case));
        passes(run(&[]).current_dir(workshop.path("")).arg(&program).arg(case));
    }
    let wrapper = workshop.build("wrapper.so", &["wrapper.c"], &SHARED).unwrap();
    let family = workshop.build("family", &["family.c"], &[]).unwrap();
    passes(run(&[]).env("LD_PRELOAD", wrapper).arg(family).arg("sizes_and_alignments"));
}

#[test]
fn arrow_is_sent_to_malloc_only_where_the_pool_serves_and_the_user_has_not_chosen() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("lookups", &["lookups.c"], &["-ldl"]) else { return };
    let rival = workshop.build("rival.so", &["rival.c"], &SHARED).unwrap();
    let setting = |command: &mut Command| {
        text(&passes(command.arg("print_arrow_s_setting")).stdout).trim_end().to_owned()
    };
    assert_eq!(setting(run(&[]).env_remove(ARROW).arg(&program)), "system");
    let mut alone = Command::new(&program);
    assert_eq!(setting(alone.env_remove(ARROW).env("LD_PRELOAD", library())), "system");
    assert_eq!(setting(run(&[]).env(ARROW, "jemalloc").arg(&program)), "jemalloc");
    assert_eq!(setting(run(&[]).env_remove(ARROW).env("LD_PRELOAD", rival).arg(&program)), "none");
    let unserved_child = ["env", "-u", "LD_PRELOAD"];
    assert_eq!(setting(run(&[]).env_remove(ARROW).args(unserved_child).arg(&program)), "none");
}

#[test]
fn pyarrow_takes_its_buffers_from_the_pool() {
    let import = Command::new("python3").args(["-c", "import pyarrow"]).output();
    if !import.is_ok_and(|output| output.status.success()) {
        return skip("python3 has no pyarrow");
    }
    let script = "import pyarrow; pyarrow.allocate_buffer(1 << 30)";
    let output = passes(run(&["--stats"]).env_remove(ARROW).args(["python3", "-c", script]));
    assert!(text(&output.stderr).contains("peak live 1.0 GiB"), "{}", text(&output.stderr));
}
