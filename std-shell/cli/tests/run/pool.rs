//! How the preloaded library behaves inside a program.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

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

cases!(family: in_family; sizes_and_alignments, changes_of_size, growth_in_small_steps, failures, blocks_of_the_c_library);

fn case_of(source: &str, options: &[&str], case: &str) -> Option<Output> {
    let workshop = Workshop::new();
    let program = workshop.build("program", &[source], &[])?;
    Some(passes(run(options).arg(program).arg(case)))
}

cases!(
    memory: |case| case_of("memory.c", &[], case);
    untouched_memory_is_free,
    sparse_blocks_do_not_hoard_idle_pages,
    a_recycled_calloc_is_not_cleared_by_hand,
    a_warm_cycle_has_no_faults,
    blocks_that_grow_side_by_side_seldom_move,
    blocks_that_are_filled_with_zeros_are_recycled,
    a_half_used_buffer_is_recycled,
    a_sleeping_program_gives_idle_memory_back,
    large_gaps_go_back_while_the_program_works,
    mid_gaps_go_back_while_the_program_works,
    mid_and_large_blocks_share_their_pages,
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

cases!(limited: |case| case_of("memory.c", &["--limit", "300MiB"], case); realloc_moves_pages);

cases!(
    bound: |case| case_of("bound.c", &[], case);
    sparse_between_filled,
    zeros_after_a_cycle,
    a_stride_in_a_trusted_size,
    a_stride_in_small_pages,
    half_filled_blocks,
    an_old_block_is_filled_late,
    sparse_mid_blocks_after_a_cycle,
    sparse_mid_blocks_between_filled,
    large_blocks_in_the_gaps_of_mid_ones,
    mid_blocks_where_small_ones_were,
    sparse_blocks_that_grow,
    mid_blocks_in_the_holes_of_small_ones,
    small_blocks_in_the_holes_of_mid_ones,
    sparse_blocks_that_shrink,
    growth_that_is_never_written,
    an_advised_block_that_grows,
    threads_beside_a_kept_block,
    a_mapping_after_a_cycle,
    untouched_giants,
    generated,
);

cases!(
    pages: |case| case_of("pages.c", &[], case);
    discarded,
    read_only,
    guarded_at_its_start,
    guarded_inside,
    guarded_by_advice,
    kept_from_children,
    wiped_in_children,
    locked,
    unmapped,
    under_a_file,
    under_a_short_file,
    by_the_named_functions,
    a_protected_block_grows,
    protected_blocks_are_not_read,
    no_write_is_lost,
);

cases!(
    limits: within_its_limit;
    blocks_of_every_size_are_counted,
    threads_share_the_limit,
    mallinfo_has_the_pool,
);

fn within_its_limit(case: &str) {
    let Some(output) = case_of("limits.c", &["--limit", "64MiB"], case) else { return };
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn passing_the_limit_by_another_route_is_told_once() {
    let Some(output) = case_of("limits.c", &["--limit", "64MiB"], "another_route") else { return };
    let lines: Vec<_> = text(&output.stderr).lines().collect();
    assert!(
        matches!(lines[..], [line] if line.contains("past its limit of 64.0 MiB")),
        "{lines:?}"
    );
}

#[test]
fn the_figures_count_small_blocks_too() {
    let options = ["--stats", "--limit", "64MiB"];
    let Some(output) = case_of("limits.c", &options, "threads_share_the_limit") else { return };
    let peak = text(&output.stderr).split("peak live ").nth(1).unwrap().split(" MiB").next();
    assert!((62.0..65.0).contains(&peak.unwrap().parse::<f64>().unwrap()), "{peak:?}");
}

fn in_surroundings(case: &str) {
    let workshop = Workshop::new();
    let Some(hooks) = workshop.build("hooks.so", &["hooks.c"], &["-shared", "-fPIC"]) else {
        return;
    };
    let sources = ["surroundings.c", hooks.to_str().unwrap()];
    let program = workshop.build("surroundings", &sources, &[]).unwrap();
    let options: &[_] = if case == "few_addresses" { &["--limit", "12GiB"] } else { &[] };
    passes(run(options).arg(&program).arg(case));
    if case == "a_strict_filter_of_its_own" {
        let mut command = run(&["--stats", "--trace", "t.csv", "--limit", "1GiB"]);
        let output = passes(command.current_dir(workshop.path("")).arg(program).arg(case));
        assert!(text(&output.stderr).contains("peak live 72."), "{}", text(&output.stderr));
    }
}

cases!(
    surroundings: in_surroundings;
    a_strict_filter_of_its_own,
    a_filtered_program_gives_its_blocks_back,
    a_probe_for_seccomp_changes_nothing,
    a_filter_that_the_library_does_not_hear_of,
    a_filter_that_outlasts_exec,
    all_memory_is_locked,
    children_of_bare_forks_allocate,
    unshare_through_syscall,
    a_child_of_clone_has_no_lock_of_ours,
    the_end_of_the_only_thread_is_the_end,
    a_child_of_vfork_leaves_our_thread_alone,
    one_thread_stays_one_to_glibc,
    hooks_hear_of_pages_that_move_or_go,
    many_blocks_between_holes,
    many_blocks_freed_in_a_child,
    few_addresses,
);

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
    a_signal_handler_can_exit_while_another_thread_forks,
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
