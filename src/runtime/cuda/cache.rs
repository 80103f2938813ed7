//! Compiled kernels on disk, shared by every rank and run.
//!
//! An entry is named by the hash of its key, appears by rename, and ends with the hash of its
//! content, so a reader never takes a partial or damaged one. Ranks ask for an entry at the same
//! moment, so one makes it while the others wait.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::runtime::Result;

/// How long to wait for another process, which may be a suspended job's, to make an entry.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Cache {
    folder: PathBuf,
    warned: Once,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, warned: Once::new() }
    }

    /// `$LATQCD_CACHE`, or else `latqcd` in the user's cache folder.
    pub fn from_environment() -> Self {
        let variable =
            |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let home = || std::env::home_dir().unwrap_or_default().join(".cache");
        let default = || variable("XDG_CACHE_HOME").unwrap_or_else(home).join("latqcd");
        Self::new(variable("LATQCD_CACHE").unwrap_or_else(default))
    }

    pub fn get_or_make(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let path = self.folder.join(format!("{:x}", Sha256::digest(key)));
        if let Some(content) = read(&path) {
            return Ok(content);
        }
        let lock_path = path.with_extension("lock");
        let lock = fs::create_dir_all(&self.folder).and_then(|()| File::create(&lock_path));
        let is_taken = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let start = Instant::now();
        while lock.as_ref().is_ok_and(is_taken) && !path.exists() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        let content =
            read(&path).map_or_else(|| make().inspect(|made| self.store(&path, made)), Ok);
        let _ = fs::remove_file(lock_path);
        content
    }

    fn store(&self, path: &Path, content: &[u8]) {
        let store = || -> std::io::Result<()> {
            // Where the folder cannot be made, this gives the warning its cause.
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(content)?;
            file.write_all(&Sha256::digest(content))?;
            file.persist(path)?;
            Ok(())
        };
        if let Err(cause) = store() {
            self.warned.call_once(|| {
                tracing::warn!(
                    "kernels cannot be cached in {} ({cause}), so every run compiles them; set \
                     LATQCD_CACHE to a writable folder",
                    self.folder.display()
                );
            });
        }
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let stored = fs::read(path).ok()?;
    let (content, hash) = stored.split_last_chunk::<32>()?;
    (Sha256::digest(content)[..] == hash[..]).then(|| content.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_made_once_unless_it_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        let get = |key, made: u8| cache.get_or_make(key, || Ok(vec![made; 40])).unwrap()[0];
        assert_eq!([get("a", 1), get("a", 2)], [1, 1]);
        let entry = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        std::fs::write(&entry, &std::fs::read(&entry).unwrap()[..50]).unwrap();
        assert_eq!([get("a", 3), get("a", 4), get("b", 5)], [3, 3, 5]);
    }

    #[test]
    fn who_asks_while_an_entry_is_being_made_gets_that_one() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        let second = std::thread::scope(|scope| {
            let mut second = None;
            let first = cache.get_or_make("a", || {
                second = Some(scope.spawn(|| cache.get_or_make("a", || Ok(vec![2]))));
                std::thread::sleep(Duration::from_millis(50));
                Ok(vec![1])
            });
            assert_eq!(first.unwrap(), [1]);
            second.unwrap().join().unwrap()
        });
        assert_eq!(second.unwrap(), [1]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn an_unwritable_folder_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(file.path().join("folder"));
        assert_eq!(cache.get_or_make("a", || Ok(vec![7])).unwrap(), [7]);
    }
}
