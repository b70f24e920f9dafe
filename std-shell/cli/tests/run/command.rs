//! What passes through the command, and what it adds.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tenure::trace::Trace;

use crate::support::{Workshop, library, passes, requests_of, run, skip, tenure, text};

const TENURE: &str = env!("CARGO_BIN_EXE_tenure");

#[test]
fn arguments_streams_and_the_status_pass_through() {
    let workshop = Workshop::new();
    fs::write(workshop.path("input"), "typed").unwrap();
    let mut command = run(&[]);
    command.args(["sh", "-c", r#"cat; printf '[%s]' "$@"; echo oops >&2; exit 7"#, "sh"]);
    command.args(["--json", "--", "", "a b"]).arg(OsStr::from_bytes(b"\xff"));
    let output = command.stdin(File::open(workshop.path("input")).unwrap()).output().unwrap();
    assert_eq!(output.stdout, b"typed[--json][--][][a b][\xff]");
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(7), "oops\n"));
    assert_eq!(passes(tenure().args(["run", "echo", "--stats", "-h"])).stdout, b"--stats -h\n");
}

#[test]
fn signals_and_their_settings_pass_through() {
    let killed = run(&["--stats"]).args(["sh", "-c", "kill -TERM $$"]).output().unwrap();
    assert_eq!(killed.status.signal(), Some(libc::SIGTERM));
    assert!(text(&killed.stderr).contains("peak live"), "as Python ends after Ctrl-C");
    for setting in ["", "trap '' PIPE HUP;"] {
        let masks = |prefix: &str| {
            let script = format!("{setting} {prefix} grep -E '^Sig(Ign|Blk)' /proc/self/status");
            let mut shell = Command::new("sh");
            passes(
                shell
                    .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
                    .args(["-c", &script, TENURE]),
            )
            .stdout
        };
        assert_eq!(text(&masks("\"$0\" run --")), text(&masks("")));
    }
}

#[test]
fn a_command_that_cannot_start_has_the_shells_status() {
    let workshop = Workshop::new();
    fs::write(workshop.path("old.csv"), "kept").unwrap();
    for (program, status) in [("no-such-program", 127), ("./missing", 127), ("./old.csv", 126)] {
        let mut command = run(&["--trace", "old.csv"]);
        let output = command.current_dir(workshop.path("")).arg(program).output().unwrap();
        assert_eq!(output.status.code(), Some(status));
        assert!(text(&output.stderr).contains(&format!("cannot run {program}")));
    }
    let bare = run(&[]).current_dir(workshop.path("")).arg("old.csv").output().unwrap();
    assert!(text(&bare.stderr).contains("put ./ or its interpreter before it"));
    assert_eq!(fs::read_to_string(workshop.path("old.csv")).unwrap(), "kept");
    assert_eq!(run(&[]).output().unwrap().status.code(), Some(2));
}

#[test]
fn an_existing_preload_is_kept_and_ours_is_not_doubled() {
    let mut command = run(&[]);
    command.env("LD_PRELOAD", "libm.so.6 libdl.so.2");
    let output = passes(command.args([TENURE, "run", "--", "sh", "-c", "echo $LD_PRELOAD"]));
    assert_eq!(text(&output.stdout), format!("{}:libm.so.6:libdl.so.2\n", library()));
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn what_cannot_be_served_runs_as_it_is_with_a_note() {
    let workshop = Workshop::new();
    let check = |command: &mut Command, program: &Path, reason: &str| {
        // The case needs far more than the limit, so it passes only without the pool.
        let output = passes(command.arg(program).arg("sizes_and_alignments"));
        let note = text(&output.stderr);
        assert!(note.contains(reason) && note.lines().count() == 1, "{note}");
    };
    let limited = || run(&["--limit", "4MiB"]);
    let Some(plain) = workshop.build("plain", &["family.c"], &[]) else { return };
    assert!(!limited().arg(&plain).arg("sizes_and_alignments").output().unwrap().status.success());

    let rival = workshop.build("rival.so", &["rival.c"], &["-shared", "-fPIC"]).unwrap();
    check(limited().env("LD_PRELOAD", &rival), &plain, "rival.so has an allocator of its own");
    let linked = workshop.build("linked", &["family.c", rival.to_str().unwrap()], &[]).unwrap();
    check(&mut limited(), &linked, "rival.so has an allocator of its own");
    let own = workshop.build("own", &["family.c", "rival.c"], &[]).unwrap();
    check(&mut limited(), &own, "own has an allocator of its own");
    fs::set_permissions(&plain, Permissions::from_mode(0o4755)).unwrap();
    check(&mut limited(), &plain, "is set-user-ID");
    if let Some(program) = workshop.build("static", &["family.c"], &["-static"]) {
        check(&mut limited(), &program, "is statically linked");
    }
}

#[test]
fn a_child_built_with_address_sanitizer_runs() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("asan", &["family.c"], &["-fsanitize=address"]) else {
        return;
    };
    let script = r#""$0" changes_of_size; exit $?"#;
    assert_eq!(text(&passes(run(&[]).args(["sh", "-c", script]).arg(program)).stderr), "");
}

#[test]
fn each_process_writes_a_trace_even_if_it_is_killed() {
    let workshop = Workshop::new();
    let Some(program) = workshop.process() else { return };
    let mut command = run(&["--stats", "--trace", "run.csv"]);
    let output = passes(command.current_dir(workshop.path("")).arg(program).arg("traced"));
    let line = text(&output.stderr);
    assert!(line.starts_with("tenure: process (") && line.ends_with(" page faults\n"), "{line}");
    assert!(line.contains("peak live ") && line.contains(" requests, 0 refused"), "{line}");

    let sizes = [1_000_001, 2_000_002, 3_000_003];
    let parent = workshop.path("run.csv");
    assert_eq!(sizes.map(|bytes| requests_of(&parent, bytes)), [1, 0, 1]);
    assert!(!fs::read_to_string(&parent).unwrap().contains("\n\n"));
    let files = fs::read_dir(workshop.path("")).unwrap().map(|file| file.unwrap().path());
    let others: Vec<_> =
        files.filter(|it| it.extension() == Some("csv".as_ref()) && *it != parent).collect();
    let [child] = &others[..] else { panic!("{others:?}") };
    assert_eq!(sizes.map(|bytes| requests_of(child, bytes)), [1, 10_000, 0]);
    passes(tenure().args(["replay", "--on", "none"]).arg(child));
    passes(tenure().arg("report").arg(&parent).arg("-o").arg(workshop.path("page.html")));
}

#[test]
fn a_trace_that_cannot_be_written_never_harms_the_program() {
    let workshop = Workshop::new();
    for path in [workshop.path("missing/run.csv"), workshop.path("")] {
        let output =
            run(&["--trace", path.to_str().unwrap()]).args(["echo", "ran"]).output().unwrap();
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), ""));
        assert!(text(&output.stderr).contains("cannot write"));
    }
    fs::write(workshop.path("script.sh"), "echo ran").unwrap();
    let mut command = run(&["--trace", "./script.sh"]);
    let status =
        command.current_dir(workshop.path("")).args(["sh", "script.sh"]).output().unwrap().status;
    assert_eq!(status.code(), Some(1));
    assert_eq!(fs::read_to_string(workshop.path("script.sh")).unwrap(), "echo ran");

    let Some(program) = workshop.process() else { return };
    let mut command = run(&["--trace", "run.csv"]);
    command.current_dir(workshop.path("")).args(["sh", "-c", r#"ulimit -f 200; exec "$0" traced"#]);
    let output = passes(command.arg(program));
    let note = text(&output.stderr);
    let file = note.split(' ').find(|word| word.ends_with(".csv")).unwrap();
    assert!(note.ends_with("ends here: File too large\n"), "{note}");
    assert!(Trace::read(File::open(file).unwrap()).unwrap().requests().len() > 1000);
}

#[test]
fn statistics_stay_out_of_what_a_program_captures() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("family", &["family.c"], &[]) else { return };
    let script = r#"echo "[$("$0" failures 2>&1)]"; "$0" failures; /bin/true; exit 0"#;
    let output = passes(run(&["--stats"]).args(["sh", "-c", script]).arg(program));
    let names: Vec<_> =
        text(&output.stderr).lines().map(|it| it.split(' ').nth(1).unwrap()).collect();
    assert_eq!((text(&output.stdout), names), ("[]\n", vec!["family", "sh"]));
}

#[test]
fn the_library_works_without_the_command() {
    let workshop = Workshop::new();
    let Some(program) = workshop.build("memory", &["memory.c"], &[]) else { return };
    let mut command = Command::new(program);
    command.arg("realloc_moves_pages").env("LD_PRELOAD", library()).env("TENURE_STATS", "1");
    let output = passes(command.env("TENURE_LIMIT", "300MiB"));
    assert!(text(&output.stderr).contains("peak live 281.0 MiB"), "{}", text(&output.stderr));
    let output = command.env("TENURE_LIMIT", "lots").output().unwrap();
    assert!(text(&output.stderr).contains(r#"TENURE_LIMIT="lots" is ignored"#));
}

/// Where the library goes with that cache, under a umask that lets no other user read.
fn library_in(workshop: &Workshop, cache: &str) -> PathBuf {
    let mut command = Command::new("sh");
    command.args(["-c", r#"umask 077; "$0" library"#, TENURE]);
    command.env("XDG_CACHE_HOME", workshop.path(cache)).env("TMPDIR", workshop.path("tmp"));
    text(&passes(&mut command).stdout).trim_end().into()
}

#[test]
fn the_library_is_kept_only_where_it_is_safe_and_usable() {
    let workshop = Workshop::new();
    let stored_with = |cache| library_in(&workshop, cache);
    let path = stored_with("cache");
    assert!(path.starts_with(workshop.path("cache")));
    fs::write(&path, "damaged").unwrap();
    assert_eq!(fs::read(stored_with("cache")).unwrap(), fs::read(library()).unwrap());
    fs::set_permissions(workshop.path("cache/tenure"), Permissions::from_mode(0o777)).unwrap();
    for cache in ["cache", "a b", "a:b"] {
        assert!(stored_with(cache).starts_with(workshop.path("tmp")));
    }
}

#[test]
fn no_folder_above_the_library_is_open_to_others() {
    let workshop = Workshop::new();
    for (folder, mode) in [("open", 0o777), ("group", 0o775), ("sticky", 0o1777), ("own", 0o755)] {
        fs::create_dir_all(workshop.path(folder).join("inner")).unwrap();
        fs::set_permissions(workshop.path(folder), Permissions::from_mode(mode)).unwrap();
    }
    for (link, target) in [("to-open", "open/inner"), ("open/to-own", "../own"), ("to-own", "own")]
    {
        symlink(target, workshop.path(link)).unwrap();
    }
    symlink("loop", workshop.path("loop")).unwrap();
    let is_in = |cache, folder| library_in(&workshop, cache).starts_with(workshop.path(folder));
    for cache in ["open/inner", "group/inner", "to-open", "open/to-own", "loop"] {
        assert!(is_in(cache, "tmp"), "{cache}");
    }
    assert!(is_in("sticky/inner", "sticky") && is_in("to-own", "own"));
}

#[test]
fn nothing_on_the_way_to_the_library_is_another_user_s() {
    let workshop = Workshop::new();
    let give_away = |path: &Path| lchown(path, Some(65534), None);
    let library = library_in(&workshop, "own");
    if give_away(&library).is_err() {
        return skip("only root can give a file away");
    }
    assert_eq!(library_in(&workshop, "own").metadata().unwrap().uid(), 0);
    fs::create_dir_all(workshop.path("theirs/inner")).unwrap();
    symlink("own", workshop.path("link")).unwrap();
    for (entry, cache) in [("theirs", "theirs/inner"), ("link", "link")] {
        give_away(&workshop.path(entry)).unwrap();
        assert!(library_in(&workshop, cache).starts_with(workshop.path("tmp")), "{cache}");
    }
    assert!(!workshop.path("theirs/inner/tenure").exists());
}

#[test]
fn every_user_can_read_the_library_whatever_the_umask() {
    let workshop = Workshop::new();
    let modes = |library: &Path| {
        Vec::from_iter(library.ancestors().take(4).map(|it| it.metadata().unwrap().mode() & 0o777))
    };
    let library = library_in(&workshop, "new/cache");
    assert_eq!(modes(&library), [0o755; 4]);
    for path in library.ancestors().take(2) {
        fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
    }
    assert_eq!(modes(&library_in(&workshop, "new/cache")), [0o755; 4]);
}
