//! Generated Rust and C, through real compilers.

use std::fs::File;

use tenure::plan::{Export, Item, Planner, Problem};
use tenure_test_support::Need;

use crate::support::{Folder, success};

const NAMES: [&str; 12] = [
    "input",
    "INPUT",
    "input_1",
    "",
    "7",
    "self",
    "\"]; compile_error!(\"",
    "*/\n#error\n",
    "??/",
    "é1\u{202e}",
    "\\",
    "\u{1}7",
];

fn hostile() -> Problem {
    let mut problem = Problem::new();
    for (offset, name) in (0..).step_by(64).zip(NAMES) {
        let mut item = Item::new(name, i64::MIN..offset as i64 + 1, 40);
        (item.alignment, item.pinned) = (64, Some(offset));
        problem.push(item).unwrap();
    }
    problem
}

/// Builds `main` beside the plan, runs it and returns what it printed.
fn printed(
    compiler: &str,
    flags: &str,
    main: (&str, &str),
    write: impl Fn(Export, &str, &Folder),
) -> Option<String> {
    let folder = Folder::with(main.0, main.1);
    for (name, problem) in [("plan", hostile()), ("empty", Problem::new())] {
        let plan = Planner::new().solve(&problem).unwrap();
        write(Export::new(&problem, &plan).unwrap(), name, &folder);
    }
    let Ok(built) = folder.command(compiler, &format!("{flags} {} -o main", main.0)).output()
    else {
        Need::Compiler.is_missing(format!("there is no `{compiler}`"));
        return None;
    };
    success(built);
    Some(success(folder.command(folder.path("main"), "").output().unwrap()))
}

fn expected() -> String {
    let rows = (0..).step_by(64).zip(NAMES).map(|(offset, name)| format!("{offset} 40 {name}\n"));
    format!("744 64 1 4\n{}", rows.collect::<String>())
}

#[test]
fn rust_constants_compile_without_a_warning_and_keep_every_name() {
    let main = r#"
        mod empty;
        mod plan { include!("plan.rs"); }
        use plan::*;
        const _: () = assert!(MAX_ALIVE == 12 && align_of::<Memory>() == ALIGNMENT);
        const _: () = assert!(LIFETIMES[1].0 == i64::MIN && LIFETIMES[1].1 == 65);
        fn main() {
            println!("{HEIGHT} {ALIGNMENT} {} {}", slot::INPUT_1, slot::_7);
            for ((offset, size), name) in SLOTS.iter().zip(NAMES) {
                println!("{offset} {size} {name}");
            }
        }"#;
    let output =
        printed("rustc", "--edition 2024 -Dwarnings", ("main.rs", main), |export, name, folder| {
            export.write_rust(File::create(folder.path(&format!("{name}.rs"))).unwrap()).unwrap();
        });
    assert!(output.as_ref().is_none_or(|output| *output == expected()), "{output:?}");
}

#[test]
fn a_c_header_compiles_without_a_warning_and_keeps_every_name() {
    let main = r#"
        #include <stdio.h>
        #include "plan.h"
        #include "empty.h"
        int main(void) {
            static char arena[PLAN_HEIGHT];
            printf("%u %u %u %u\n", PLAN_HEIGHT, PLAN_ALIGNMENT, PLAN_SLOT_INPUT_1, PLAN_SLOT_7);
            for (size_t slot = 0; slot < PLAN_COUNT; slot++) {
                char *start = (char *)plan_buffer(arena, slot, 39);
                printf("%td %zu %s\n", start - arena, plan_slots[slot].size, plan_name(slot));
            }
            if (plan_lifetimes[1].start != INT64_MIN || plan_lifetimes[1].end != 65) return 1;
            return plan_buffer(arena, 0, 41) || plan_buffer(arena, 12, 0) || empty_name(1);
        }"#;
    for (compiler, language) in [("cc", "-std=c99"), ("c++", "-xc++ -std=c++11")] {
        let flags = format!("{language} -pedantic -Wall -Wextra -Werror");
        let output = printed(compiler, &flags, ("main.c", main), |export, name, folder| {
            export.write_c(File::create(folder.path(&format!("{name}.h"))).unwrap(), name).unwrap();
        });
        assert!(output.as_ref().is_none_or(|output| *output == expected()), "{output:?}");
    }
}

#[test]
fn the_firmwares_plan_is_what_is_generated_for_its_offsets() {
    mod committed {
        include!("../../../../tests/firmware/src/plan.rs");
    }

    // The offsets are pinned, so that a change to the search does not fail this.
    let rows = include_str!("../../../../tests/firmware/network.csv").lines().skip(1);
    let rows = rows.zip(committed::SLOTS).map(|(row, (offset, _))| format!("{row},{offset}\n"));
    let folder = Folder::with(
        "in.csv",
        format!("id,lower,upper,size,alignment,offset\n{}", rows.collect::<String>()),
    );
    assert_eq!(folder.plan("in.csv -o plan.rs")["lower_bound"], committed::HEIGHT);
    assert_eq!(folder.text("plan.rs"), include_str!("../../../../tests/firmware/src/plan.rs"));
}
