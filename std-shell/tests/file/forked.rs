//! A child of `fork` that has copies of its parent's values.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tenure::file::{FileError, MappedFile};
use tenure::workspace::Workspace;
use tenure::{Config, MIB};

use crate::support::*;

/// Runs `work` in a child that ends if it hangs, and says whether it passed.
fn passes_in_a_child(work: impl FnOnce()) -> bool {
    let mut status = 0;
    // SAFETY: the child only runs `work` and exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[test]
fn a_child_leaves_its_parents_file_and_lock_alone() -> Outcome {
    let (_folder, path) = fresh_path();
    let mut writer = Some(create(&path)?);
    writer.as_mut().unwrap().insert::<f32>("weights", &[1 << 20])?.fill(1.0);
    let length = path.metadata()?.len();
    assert!(passes_in_a_child(|| {
        let mut copy = writer.take().unwrap();
        assert!(copy.values_mut::<f32>("weights").is_err() && copy.commit().is_err());
        let error = copy.insert::<f32>("other", &[1]).unwrap_err();
        assert!(error.to_string().contains("before a fork"));
    }));
    assert_eq!(path.metadata()?.len(), length);
    assert!(matches!(open_writer(&path), Err(FileError::SecondWriter)));
    writer.unwrap().commit()?;
    assert_eq!(open_reader(&path)?.get("weights")?.values::<f32>()?[1_000_000], 1.0);
    Ok(())
}

#[test]
fn a_child_frees_no_space_in_its_parents_temporary_file() -> Outcome {
    let mut workspace =
        Workspace::with_backing(MappedFile::temporary(std::env::temp_dir())?, Config::new())?;
    let block = workspace.allocate(8 * MIB, 64)?;
    workspace.free(block)?;
    assert!(passes_in_a_child(|| assert!(workspace.trim().is_err())));
    Ok(workspace.trim()?)
}

#[test]
fn a_child_can_reserve_addresses_whatever_other_threads_were_doing() {
    let is_done = AtomicBool::new(false);
    let reserve = || drop(MappedFile::temporary(std::env::temp_dir()).unwrap());
    let all_passed = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                reserve();
            }
        });
        let all_passed = (0..200).all(|_| passes_in_a_child(reserve));
        is_done.store(true, Relaxed);
        all_passed
    });
    assert!(all_passed);
}
