//! Puts the library that the command carries in a file, where the loader can find it.
//!
//! The file outlives the command, since the program's children may. Its name has a hash of its
//! bytes, so several versions can be in use at once.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const STEM: &str = "libtenure_preload";

/// Whether an entry of `LD_PRELOAD` names some version of the library.
pub fn is_ours(entry: &[u8]) -> bool {
    let name = Path::new(OsStr::from_bytes(entry)).file_name();
    name.is_some_and(|name| name.as_bytes().starts_with(STEM.as_bytes()))
}

/// The path of the library, in the first folder that can hold it.
pub fn store() -> Result<PathBuf> {
    let cache = (std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
        .filter(|folder| folder.is_absolute())
        .or_else(usual_cache);
    let shared = [std::env::temp_dir(), "/dev/shm".into()];
    let folders = (cache.map(|cache| cache.join("tenure")).into_iter())
        .chain(shared.map(|folder| folder.join(format!("tenure-{}", geteuid().as_raw()))));
    let mut failures = Vec::new();
    for folder in folders {
        match store_in(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!("no folder can hold the library ({}). Set XDG_CACHE_HOME to one", failures.join("; "))
}

/// Root's children often become another user, who cannot read root's home.
fn usual_cache() -> Option<PathBuf> {
    if geteuid().is_root() {
        return Some("/var/cache".into());
    }
    Some(std::env::home_dir()?.join(".cache"))
}

fn store_in(folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let has_separator = folder.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte));
    ensure!(!has_separator, "LD_PRELOAD cannot name a path with a space, a colon or a dollar sign");
    DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
    // Whoever can write here decides what runs inside the program.
    let about = fs::symlink_metadata(&folder)?;
    ensure!(
        about.is_dir() && about.uid() == geteuid().as_raw() && about.mode() & 0o022 == 0,
        "it is not a folder that only this user can write to"
    );
    ensure!(!statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");

    let mut hasher = DefaultHasher::new();
    hasher.write(BYTES);
    let path = folder.join(format!("{STEM}-{:016x}.so", hasher.finish()));
    if !fs::read(&path).is_ok_and(|stored| stored == BYTES) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(BYTES)?;
        // Children that change their user need to read it too.
        draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
        draft.persist(&path)?;
    }
    Ok(path)
}
