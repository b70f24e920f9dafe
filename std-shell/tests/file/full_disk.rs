//! A disk that fills up. Each test runs in a child, where a signal would show as a failure.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tenure::file::{FileError, MappedFile};
use tenure::workspace::Workspace;
use tenure::{Config, MIB};

use crate::support::*;

const ROOM: u64 = 8 * MIB;
const PIECE: usize = MIB as usize;

fn assert_no_space<T>(result: Result<T, impl Into<FileError>>, expected: ErrorKind) {
    match result.map(drop).map_err(Into::into) {
        Err(FileError::NoSpace(kind)) => assert_eq!(kind, expected),
        other => panic!("expected a lack of space, and got {other:?}"),
    }
}

/// Writes to every byte that it is given, until it is refused.
fn fill_a_workspace(folder: &Path, kind: ErrorKind) -> Outcome {
    assert!(MappedFile::available(folder).unwrap() <= ROOM);
    let mut workspace = Workspace::with_backing(MappedFile::temporary(folder)?, Config::new())?;
    for _ in 0..2 {
        workspace.scope(|scope| {
            let first = scope.filled_with(PIECE, |_| 1u8)?;
            let held = scope.counters().held_bytes;
            assert_no_space(scope.uninit::<u8>(4 * ROOM as usize), kind);
            assert_eq!(scope.counters().held_bytes, held);

            let pieces = std::iter::from_fn(|| scope.filled_with(PIECE, |_| 2u8).ok());
            let mut pieces: Vec<_> = pieces.collect();
            assert!((4..8).contains(&pieces.len()));
            assert_no_space(scope.uninit::<u8>(PIECE), kind);
            assert!(first.iter().all(|&byte| byte == 1));
            pieces.clear();
            Outcome::Ok(scope.zeroed::<u8>(PIECE / 2).map(drop)?)
        })?;
    }
    Ok(())
}

fn fill_a_file_of_tensors(path: &Path, kind: ErrorKind) -> Outcome {
    let mut writer = create(path)?;
    writer.insert::<u8>("kept", &[PIECE])?.fill(1);
    writer.commit()?;
    drop(writer);
    let before = fs::read(path)?;
    assert_no_space(open_writer(path)?.insert::<u8>("kept", &[ROOM as usize]), kind);
    assert!(fs::read(path)? == before);

    // Not even the directory finds room after this.
    let mut writer = open_writer(path)?;
    for (index, size) in (6..=23).rev().map(|power| 1 << power).enumerate() {
        let _ = writer.insert::<u8>(&format!("filler {index}"), &[size]).map(|room| room.fill(2));
    }
    while writer.insert::<u8>(&format!("crumb {}", writer.iter().len()), &[64]).is_ok() {}
    assert_no_space(writer.commit(), kind);
    assert_eq!(names(&open_reader(path)?), ["kept"]);

    let largest =
        writer.iter().max_by_key(|tensor| tensor.as_bytes().len()).unwrap().name().to_owned();
    writer.remove(&largest)?;
    writer.commit()?;
    let reader = open_reader(path)?;
    assert_eq!(names(&reader), names(&writer));
    reader.verify()
}

/// With no room to grow at all, a new writer can still use the gaps, and so make room.
fn change_a_file_that_cannot_grow(path: &Path) -> Outcome {
    let mut writer = create(path)?;
    for name in ["first", "second", "third"] {
        writer.insert::<u8>(name, &[600_000])?;
        writer.commit()?;
    }
    writer.remove("first")?;
    writer.commit()?;
    drop(writer);
    limit_file_size(fs::metadata(path)?.len());
    let mut writer = open_writer(path)?;
    writer.remove("second")?;
    writer.insert::<u8>("small", &[8])?;
    writer.commit()?;
    assert_no_space(writer.scope(|_, _| Outcome::Ok(())), ErrorKind::FileTooLarge);
    assert_eq!(names(&open_reader(path)?), ["small", "third"]);
    Ok(())
}

fn limit_file_size(bytes: u64) {
    let limit = Rlimit { current: Some(bytes), ..getrlimit(Resource::Fsize) };
    setrlimit(Resource::Fsize, limit).unwrap();
}

#[test]
fn a_limit_on_file_size_is_an_error_and_not_a_signal() -> Outcome {
    let Some(folder) = path_from_parent() else {
        if can_start_children() {
            assert_passes(child(&[], fresh_path().0.path()));
        }
        return Ok(());
    };
    let before = getrlimit(Resource::Fsize);
    limit_file_size(4096);
    assert_no_space(create(&folder.join("tensors")), ErrorKind::FileTooLarge);
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    limit_file_size(ROOM);
    fill_a_workspace(&folder, ErrorKind::FileTooLarge)?;
    fill_a_file_of_tensors(&folder.join("tensors"), ErrorKind::FileTooLarge)?;
    change_a_file_that_cannot_grow(&folder.join("stuck"))?;
    // A coverage run still has its figures to write.
    setrlimit(Resource::Fsize, before).unwrap();
    Ok(())
}

#[test]
fn a_full_disk_is_an_error_and_not_a_signal() -> Outcome {
    let Some(folder) = path_from_parent() else {
        // The mount is in a namespace of the child's own, and ends with it.
        let (folder, _) = fresh_path();
        let script = format!("mount -t tmpfs -o size={ROOM} tmpfs \"$0\" && exec \"$@\"");
        let wrapper = ["unshare", "-rm", "sh", "-c", &script, folder.path().to_str().unwrap()];
        let trial = Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").output();
        if !trial.is_ok_and(|output| output.status.success()) {
            tenure_test_support::skip("`unshare -rm` cannot mount a tmpfs here");
        } else if can_start_children() {
            assert_passes(child(&wrapper, folder.path()));
        }
        return Ok(());
    };
    fill_a_workspace(&folder, ErrorKind::StorageFull)?;

    // Space that was given out is ours, whoever fills the disk afterwards. So are a file's holes.
    File::create(folder.join("sparse"))?.set_len(4 * ROOM)?;
    let mut sparse = Workspace::with_backing(open_plain(&folder.join("sparse"))?, Config::new())?;
    let mut workspace = Workspace::with_backing(MappedFile::temporary(&folder)?, Config::new())?;
    workspace.scope(|scope| {
        let mut secured = scope.uninit::<u8>(2 * PIECE)?;
        assert!(File::create(folder.join("rival"))?.write_all(&vec![1; ROOM as usize]).is_err());
        secured.fill(std::mem::MaybeUninit::new(1));
        assert_no_space(sparse.allocate(MIB, 1), ErrorKind::StorageFull);
        assert_no_space(create(&folder.join("tensors")), ErrorKind::StorageFull);
        Outcome::Ok(fs::remove_file(folder.join("rival"))?)
    })?;
    assert_eq!(fs::metadata(folder.join("sparse"))?.len(), 4 * ROOM);

    workspace.set_limit(Some(0))?;
    assert_eq!(MappedFile::available(&folder), Some(ROOM), "idle space goes back to the disk");
    fill_a_file_of_tensors(&folder.join("tensors"), ErrorKind::StorageFull)
}
