//! Makes a folder whose files no other user can replace, through it or through any folder above.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::process::geteuid;

/// Children that change their user need the library too.
pub const READ_BY_ALL: u32 = 0o755;
const WRITTEN_BY_OTHERS: u32 = 0o022;
/// As in the kernel.
const MOST_LINKS: usize = 40;

/// Returns its path without links.
pub fn make(folder: &Path) -> Result<PathBuf> {
    // In a user namespace the system's folders are not root's. Their owner can replace glibc too.
    let trusted = [0, geteuid().as_raw(), fs::metadata("/")?.uid()];
    let mut walk = Walk { place: PathBuf::new(), trusted, links: 0 };
    walk.follow(&std::path::absolute(folder)?)?;
    let about = fs::metadata(&walk.place)?;
    ensure!(
        about.uid() == geteuid().as_raw() && about.mode() & WRITTEN_BY_OTHERS == 0,
        "it is not a folder that only this user can write to"
    );
    // An earlier version may have made it under a umask. On a read-only disk it serves as it is.
    if about.mode() & READ_BY_ALL != READ_BY_ALL && !folder.is_symlink() {
        let _ = open_to_all(&walk.place);
    }
    Ok(walk.place)
}

/// Goes down from the root, so that what has been checked can no longer be changed from above.
struct Walk {
    place: PathBuf,
    trusted: [u32; 3],
    links: usize,
}

impl Walk {
    fn follow(&mut self, path: &Path) -> Result<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.place.pop()),
                _ => self.enter(self.place.join(part))?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, entry: PathBuf) -> Result<()> {
        let (about, name) = (find_or_make(&entry)?, entry.display());
        ensure!(self.trusted.contains(&about.uid()), "{name} belongs to another user");
        if about.is_symlink() {
            self.links += 1;
            ensure!(self.links <= MOST_LINKS, "{name} leads through too many links");
            return self.follow(&fs::read_link(&entry)?);
        }
        ensure!(about.is_dir(), "{name} is not a folder");
        // In a sticky folder, such as /tmp, others cannot move what is not theirs.
        let is_guarded = about.mode() & WRITTEN_BY_OTHERS == 0 || about.mode() & libc::S_ISVTX != 0;
        ensure!(is_guarded, "other users can write to {name}");
        self.place = entry;
        Ok(())
    }
}

fn find_or_make(entry: &Path) -> io::Result<Metadata> {
    if let Ok(about) = fs::symlink_metadata(entry) {
        return Ok(about);
    }
    match DirBuilder::new().mode(READ_BY_ALL).create(entry) {
        Ok(()) => open_to_all(entry)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    fs::symlink_metadata(entry)
}

/// Unlike the mode of a new folder, this is not cut down by the umask.
fn open_to_all(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(READ_BY_ALL))
}
