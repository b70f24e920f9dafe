//! A writer that is killed at random moments. `TENURE_KILLS` sets how many.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use tenure::file::Tensors;

use crate::support::*;

const KEPT: u64 = 5;
const KILLS_FOR_EACH_FILE: u32 = 50;

/// Commit `n` adds the tensor named `n`, removes an old one, and replaces `latest`.
fn values(commit: u64) -> impl ExactSizeIterator<Item = u64> {
    let len = fastrand::Rng::with_seed(commit).usize(0..40_000);
    (0..len).map(move |index| commit << 32 | index as u64)
}

/// If the parent is gone, printing fails and ends it.
fn write_until_killed(path: &Path) -> Outcome {
    println!("started");
    let mut writer = if path.exists() { open_writer(path)? } else { create(path)? };
    for commit in writer.commits() + 1.. {
        for name in [&commit.to_string(), "latest"] {
            let room = writer.insert::<u64>(name, &[values(commit).len()])?;
            room.iter_mut().zip(values(commit)).for_each(|(slot, value)| *slot = value);
        }
        if commit > KEPT {
            writer.remove(&(commit - KEPT).to_string())?;
        }
        writer.scope(|scope, _| Outcome::Ok(scope.filled_with(50_000, |_| 0xeeu8).map(drop)?))?;
        writer.commit()?;
        println!("committed {commit}");
        if commit % 3 == 0 {
            drop(writer);
            writer = open_writer(path)?;
        }
    }
    Ok(())
}

fn assert_whole(tensors: &Tensors) -> Outcome {
    let last = tensors.commits();
    let numbered =
        (last.saturating_sub(KEPT) + 1..=last).map(|commit| (commit.to_string(), commit));
    let expected: Vec<_> = numbered.chain((last > 0).then(|| ("latest".into(), last))).collect();
    assert_eq!(tensors.iter().len(), expected.len());
    for (name, commit) in expected {
        assert!(tensors.get(&name)?.values::<u64>()?.iter().copied().eq(values(commit)));
    }
    tensors.verify()
}

/// Returns the last commit that the child said it had made.
fn start_and_kill(path: &Path) -> Option<u64> {
    let mut child = child(&[], path).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.ends_with("started"));
    // Short waits fall on creating and opening, and long ones on later commits.
    let longest = 1 << fastrand::u32(9..16);
    thread::sleep(Duration::from_micros(fastrand::u64(0..longest)));
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9), "the writer ended by itself");
    lines.filter_map(|line| line.strip_prefix("committed ")?.parse().ok()).last()
}

#[test]
fn a_killed_writer_leaves_its_last_commit_whole() -> Outcome {
    if let Some(path) = path_from_parent() {
        return write_until_killed(&path);
    }
    if !can_start_children() {
        return Ok(());
    }
    let kills = std::env::var("TENURE_KILLS").map_or(25, |count| count.parse().unwrap());
    let (_folder, path) = fresh_path();
    let (mut last, mut commits, mut unreported) = (0, 0, 0);
    for kill in 1..=kills {
        let onlooker = (kill % 4 == 0 && path.exists()).then(|| open_reader(&path)).transpose()?;
        let reported = start_and_kill(&path).unwrap_or(last);
        onlooker.as_ref().map(assert_whole).transpose()?;
        if reported == 0 && !path.exists() {
            continue;
        }
        let tensors = open_reader(&path)?;
        assert!((reported..=reported + 1).contains(&tensors.commits()));
        assert_whole(&tensors)?;
        commits += tensors.commits() - last;
        unreported += tensors.commits() - reported;
        last = tensors.commits();
        if kill % KILLS_FOR_EACH_FILE == 0 {
            fs::remove_file(&path)?;
            last = 0;
        }
    }
    println!("{kills} kills, {commits} commits, {unreported} kills after a header was written");
    Ok(())
}
