//! Compiled kernels on disk, shared by every rank and run.
//!
//! An entry is named by the hash of its key, appears by rename, and ends with the hash of its
//! content, so a reader never takes a partial or damaged one.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Once;

use sha2::{Digest, Sha256};

use crate::runtime::Result;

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
        let stored = std::fs::read(&path).unwrap_or_default();
        if let Some((content, hash)) = stored.split_last_chunk::<32>()
            && Sha256::digest(content)[..] == hash[..]
        {
            return Ok(content.to_vec());
        }
        let content = make()?;
        let store = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&content)?;
            file.write_all(&Sha256::digest(&content))?;
            file.persist(&path)?;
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
        Ok(content)
    }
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
    fn an_unwritable_folder_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = Cache::new(file.path().join("folder"));
        assert_eq!(cache.get_or_make("a", || Ok(vec![7])).unwrap(), [7]);
    }
}
