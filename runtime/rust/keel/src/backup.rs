//! Backups of a store, and restoring them.

use std::path::Path;

use keel_sys as sys;

use crate::callback::call;
use crate::error::c_path;
use crate::{Result, Runtime, sized};

/// What [`Runtime::backup`] or [`restore`] takes, and how.
#[derive(Clone, Debug, Default)]
pub struct BackupOptions {
    /// Only this kept publication. By default, all.
    pub publication: Option<u64>,
    /// Copies every file. Otherwise files are hard links where the file system allows, which cost
    /// nothing, and are no protection from damage to the file or the disk.
    pub always_copy: bool,
}

/// What the new store has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupInfo {
    /// Its last publication.
    pub publication: u64,
    /// Its batch files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Those of them that are not hard links.
    pub copied_files: u64,
    /// The size of those.
    pub copied_bytes: u64,
}

fn make_store(
    options: &BackupOptions,
    make: impl FnOnce(&mut sys::keel_backup_info, &sys::keel_backup_options) -> sys::keel_status,
) -> Result<BackupInfo> {
    let mut info = sized!(keel_backup_info);
    let options = sized!(
        keel_backup_options,
        publication: options.publication.unwrap_or(0),
        always_copy: options.always_copy,
    );
    call(|| make(&mut info, &options))?;
    let sys::keel_backup_info { publication, files, bytes, copied_files, copied_bytes, .. } = info;
    Ok(BackupInfo { publication, files, bytes, copied_files, copied_bytes })
}

impl Runtime {
    /// Makes `path`, which must be absent or an empty directory, a durable store with the
    /// publications that are kept now. With none it fails with
    /// [`NotFound`](crate::ErrorKind::NotFound). Publications go on meanwhile.
    pub fn backup(&self, path: impl AsRef<Path>, options: &BackupOptions) -> Result<BackupInfo> {
        let path = c_path(path.as_ref())?;
        // SAFETY: the arguments are live.
        make_store(options, |info, options| unsafe {
            sys::keel_runtime_backup(info, self.raw, path.as_ptr(), options)
        })
    }
}

/// Makes `path`, which must be absent or an empty directory, a store from the one at `backup`. That
/// stays as it is, and can be restored again.
pub fn restore(
    backup: impl AsRef<Path>,
    path: impl AsRef<Path>,
    options: &BackupOptions,
) -> Result<BackupInfo> {
    let (backup, path) = (c_path(backup.as_ref())?, c_path(path.as_ref())?);
    // SAFETY: the arguments are live.
    make_store(options, |info, options| unsafe {
        sys::keel_store_restore(info, backup.as_ptr(), path.as_ptr(), options)
    })
}
