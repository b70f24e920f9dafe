//! How the preloaded library behaves inside a program.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::{Workshop, passes, run, text};

macro_rules! cases {
    ($module:ident: $check:expr; $($case:ident),* $(,)?) => {
        mod $module {
            use super::*;
            $(
                #[test]
                fn $case() {
                    $check(stringify!($case));
                }
            )*
        }
    };
}

fn in_family(case: &str) {
    let workshop = Workshop::new();
    // In a program that is not position-independent, `malloc` can have an address of its own.
    let Some(program) = workshop.build("family", &["family.c"], &["-no-pie", "-fno-pie"]) else {
        return;
    };
    passes(Command::new(&program).arg(case));
    let output = passes(run(&["--stats"]).arg(&program).arg(case));
    assert!(text(&output.stderr).contains("MiB, peak held"), "the pool served nothing");
}

cases!(family: in_family; sizes_and_alignments, changes_of_size, failures, blocks_of_the_c_library);

fn memory_with(options: &[&str], case: &str) {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("memory", &["memory.c"], &[]) else { return };
    passes(run(options).arg(program).arg(case));
}

cases!(
    memory: |case| memory_with(&[], case);
    untouched_memory_is_free,
    sparse_blocks_do_not_hoard_idle_pages,
    a_recycled_calloc_is_not_cleared_by_hand,
    a_warm_cycle_has_no_faults,
    a_sleeping_program_gives_idle_memory_back,
    survivors_do_not_pin_their_pages,
    idle_memory_makes_way_for_small_requests,
    malloc_trim_reaches_the_pool,
    a_limit_on_addresses_is_left_to_the_program,
    it_works_without_huge_pages,
    other_mappings_are_never_replaced,
    advised_and_locked_blocks_survive,
    protection_ends_with_the_block,
    a_sparse_cache_soon_gets_small_pages,
    zeros_that_are_only_read_stay_free,
    what_fits_a_limit_on_addresses_still_fits,
);

cases!(limited: |case| memory_with(&["--limit", "300MiB"], case); realloc_moves_pages);

fn in_process(case: &str) {
    let workshop = Workshop::new();
    let Some(program) = workshop.process() else { return };
    assert_eq!(text(&passes(run(&[]).arg(&program).arg(case)).stderr), "");
    passes(
        run(&["--stats", "--trace", "t.csv"]).current_dir(workshop.path("")).arg(program).arg(case),
    );
}

cases!(
    process: in_process;
    forks_among_threads,
    a_child_gets_no_idle_memory_and_no_thread,
    before_main_and_at_exit,
    unshare_sees_one_thread,
    the_thread_keeps_no_process_alive,
    the_thread_takes_no_signal,
    a_request_is_no_cancellation_point,
    forks_among_streams,
    a_signal_handler_can_exit_at_any_moment,
    the_thread_ends_before_privileges_change,
);

#[test]
fn the_operators_of_cpp_are_served_and_throw_at_the_limit() {
    let workshop = Workshop::new();
    let flags = ["-std=c++17"];
    let Some(program) = workshop.build("operators", &["operators.cpp"], &flags) else { return };
    passes(run(&["--limit", "64MiB"]).arg(program));
}

#[test]
fn the_smallest_stack_is_enough() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("small", &["small_stack.c"], &[]) else { return };
    passes(run(&[]).arg(program));
}

#[test]
fn a_double_free_stops_the_program() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("memory", &["memory.c"], &[]) else { return };
    let mut command = run(&[]);
    let output =
        command.current_dir(workshop.path("")).arg(program).arg("double_free").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(text(&output.stderr).contains("was freed already"));
}
