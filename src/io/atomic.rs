//! Files that appear whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::WriteError;

/// Writes `bytes` to `path` in an existing folder, replacing any file there. Not collective.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), WriteError> {
    let write = || {
        let mut temporary = temporary_for(path)?;
        temporary.as_file_mut().write_all(bytes)?;
        commit(temporary, path)
    };
    write().map_err(|error| WriteError::new(path, error))
}

/// An empty hidden file beside `path`, which is removed when dropped.
pub fn temporary_for(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".latqcd-")
        .suffix(".tmp")
        // The umask narrows this, as for any new file.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder(path))
}

/// Syncs `temporary` and renames it to `path`.
pub fn commit(temporary: NamedTempFile, path: &Path) -> io::Result<()> {
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    // The file is in place now, and some file systems cannot sync a folder.
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
