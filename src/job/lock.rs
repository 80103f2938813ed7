//! One job at a time in an output folder.
//!
//! The lock is the operating system's, so it ends with its process however that ends. The file
//! stays, since removing it would let two jobs lock two files of one name.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{process, thread};

use tracing::warn;

/// The ranks of a launcher that was killed take a second or two to notice.
const PATIENCE: Duration = Duration::from_secs(3);

/// Locks `folder` for as long as the file is open, or else says who holds it.
pub fn acquire(folder: &Path) -> io::Result<Result<File, String>> {
    let (path, start) = (folder.join("lock"), Instant::now());
    let mut file = File::options().write(true).create(true).truncate(false).open(&path)?;
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(20));
            }
            Err(TryLockError::WouldBlock) => {
                return Ok(Err(fs::read_to_string(&path).unwrap_or_default().trim().into()));
            }
            // Lustre has no locks unless it is mounted with them.
            Err(TryLockError::Error(error)) => {
                warn!("cannot lock {} ({error}); start no second job there", path.display());
                break;
            }
        }
    }
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or("some node".into());
    file.set_len(0)?;
    file.write_all(format!("process {} on {}\n", process::id(), host.trim()).as_bytes())?;
    Ok(Ok(file))
}
