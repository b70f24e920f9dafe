//! A workspace over a temporary or a named file.

use std::fs;

use tenure::backing::Backing;
use tenure::file::{FileError, MappedFile};
use tenure::policy::{BumpConfig, Strategy};
use tenure::workspace::Workspace;
use tenure::{Config, Error, KIB, MIB, Shortage};

use crate::support::{Outcome, fresh_path, open_plain};

#[test]
fn growth_does_not_move_live_data() -> Outcome {
    let (folder, _) = fresh_path();
    let mut workspace = Workspace::with_backing(MappedFile::temporary(&folder)?, Config::new())?;
    workspace.scope(|scope| {
        let buffers = (0..12).map(|power| scope.filled_with(1000 << power, |_| power as u8));
        for (power, buffer) in buffers.collect::<Result<Vec<_>, _>>()?.iter().enumerate() {
            assert!(buffer.iter().all(|&byte| byte == power as u8));
        }
        assert!(scope.counters().held_bytes >= 4 * MIB);
        Ok::<(), Error>(())
    })?;
    assert_eq!(fs::read_dir(&folder)?.count(), 0, "a temporary file has no name");
    Ok(())
}

#[test]
fn settled_cycles_make_no_call_and_zeros_are_zeros() -> Outcome {
    let (folder, _) = fresh_path();
    let mut workspace = Workspace::with_backing(MappedFile::temporary(&folder)?, Config::new())?;
    let mut calls = Vec::new();
    for _ in 0..4 {
        workspace.scope(|scope| {
            let mut values = scope.zeroed::<u32>(500_000)?;
            assert!(values.iter().all(|&value| value == 0));
            values.fill(7);
            Ok::<(), Error>(())
        })?;
        calls.push(workspace.counters().backing_calls);
    }
    assert_eq!(calls[0], calls[3]);
    Ok(())
}

#[test]
fn a_small_limit_holds_exactly() -> Outcome {
    let (folder, _) = fresh_path();
    let config = Config::new().limit(256 * KIB);
    let mut workspace = Workspace::with_backing(MappedFile::temporary(&folder)?, config)?;
    let all = workspace.allocate(256 * KIB, 1)?;
    let Err(Error::OutOfMemory(shortage)) = workspace.allocate(1, 1) else { panic!("no refusal") };
    assert_eq!(shortage.cause, Shortage::Limit(256 * KIB));
    workspace.free(all)?;
    workspace.trim()?;
    assert_eq!(workspace.counters().held_bytes, 0);
    Ok(())
}

#[test]
fn a_named_file_is_lengthened_and_never_erased() -> Outcome {
    let (_folder, path) = fresh_path();
    fs::write(&path, b"old contents")?;
    let file = open_plain(&path)?;
    assert_eq!((file.size()?, fs::read(&path)?), (12, b"old contents".to_vec()));

    let mut workspace = Workspace::with_backing(file, Config::new())?;
    workspace.scope(|scope| {
        let mut bytes = scope.uninit::<u8>(3 * MIB as usize)?;
        // SAFETY: these are the file's bytes, which nothing has left unfilled.
        assert_eq!(unsafe { bytes[..13].assume_init_ref() }, b"old contents\0");
        bytes[..3].write_copy_of_slice(b"new");
        Ok::<(), Error>(())
    })?;
    workspace.trim()?;
    drop(workspace);
    let bytes = fs::read(&path)?;
    assert!(bytes.starts_with(b"new contents\0") && bytes.len() as u64 >= 3 * MIB);
    Ok(())
}

#[test]
fn a_named_file_has_one_writer_at_a_time() -> Outcome {
    let (_folder, path) = fresh_path();
    let first = open_plain(&path)?;
    assert!(matches!(open_plain(&path), Err(FileError::SecondWriter)));
    drop(first);
    open_plain(&path).map(drop)
}

#[test]
fn pages_from_elsewhere_are_refused() -> Outcome {
    let (folder, _) = fresh_path();
    let mut file = MappedFile::temporary(&folder)?;
    let geometry = file.reserve(None).unwrap();
    let (start, end, page) = (geometry.addresses.start, geometry.addresses.end, geometry.page_size);
    for pages in [0..page, start + 1..start + page, end..end + page, start + page..start] {
        assert!(file.commit(pages.clone()).is_err() && file.release(pages).is_err());
    }
    assert_eq!(file.size()?, 0);
    Ok(())
}

#[test]
#[ignore = "takes more disk space than the machine has RAM"]
fn a_workspace_can_be_larger_than_ram() -> Outcome {
    let len = usize::try_from(tenure::Ram::available().unwrap() + 1024 * MIB).unwrap();
    let (folder, _) = fresh_path();
    let config = Config::new().strategy(Strategy::Bump(BumpConfig::new().headroom(0.0)));
    let mut workspace = Workspace::with_backing(MappedFile::temporary(&folder)?, config)?;
    workspace.scope(|scope| {
        let mut bytes = scope.uninit::<u8>(len)?;
        let samples = || (0..len).rev().step_by(256 * MIB as usize).zip((1..=u8::MAX).cycle());
        samples().for_each(|(index, stamp)| _ = bytes[index].write(stamp));
        // SAFETY: each of these was just written.
        assert!(samples().all(|(index, stamp)| unsafe { bytes[index].assume_init() } == stamp));
        assert!(scope.counters().held_bytes > len as u64 - 1024 * MIB);
        Ok(())
    })
}
