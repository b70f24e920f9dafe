//! Puts the library that the command carries in a file, where the loader can find it.
//!
//! The file outlives the command, since the program's children may. Its name has a hash of its
//! bytes, so several versions can be in use at once.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

use super::safe_folder::{self, READ_BY_ALL};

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
    let folder = safe_folder::make(folder)?;
    let has_separator = folder.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte));
    ensure!(!has_separator, "LD_PRELOAD cannot name a path with a space, a colon or a dollar sign");
    ensure!(!statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");

    let mut hasher = DefaultHasher::new();
    hasher.write(BYTES);
    let path = folder.join(format!("{STEM}-{:016x}.so", hasher.finish()));
    if !is_intact(&path) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(BYTES)?;
        draft.as_file().set_permissions(Permissions::from_mode(READ_BY_ALL))?;
        draft.persist(&path)?;
    }
    Ok(path)
}

/// The right bytes are not enough in a link, or in a file that another user can change later.
fn is_intact(path: &Path) -> bool {
    let is_ours = |file: fs::Metadata| {
        file.is_file() && file.uid() == geteuid().as_raw() && file.mode() & 0o777 == READ_BY_ALL
    };
    fs::symlink_metadata(path).is_ok_and(is_ours) && fs::read(path).is_ok_and(|it| it == BYTES)
}
