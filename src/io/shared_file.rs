//! One file that ranks on several nodes open, each through its own cache. Nothing is collective.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use memmap2::MmapMut;

/// How long a file that rank 0 has seen may take to appear on another node.
const PATIENCE: Duration = Duration::from_secs(5);

/// Calls `open` until it finds `path`, which rank 0 has seen.
///
/// An NFS client remembers for up to a minute that a name was missing, unless it finds that the
/// folder has changed. Opening the folder makes it look.
pub fn once_visible<T>(path: &Path, open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    let mut pause = Duration::ZERO;
    loop {
        let result = open();
        let kind = result.as_ref().err().map(io::Error::kind);
        let is_hidden =
            matches!(kind, Some(ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle));
        if !is_hidden || start.elapsed() > PATIENCE {
            return result;
        }
        std::thread::sleep(pause);
        pause = (2 * pause).clamp(Duration::from_millis(10), Duration::from_millis(500));
        let absolute = std::path::absolute(path)?;
        let folders: Vec<_> = absolute.ancestors().skip(1).collect();
        folders.into_iter().rev().for_each(|folder| drop(folder.read_dir()));
    }
}

/// Sends what was written to the storage. A full disk or quota may show only here.
pub fn sync_and_close(file: File) -> io::Result<()> {
    file.sync_data()?;
    // SAFETY: the descriptor is open, and nothing else owns it.
    let status = unsafe { libc::close(file.into_raw_fd()) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Reads what the storage holds of a synced file, whatever this node has cached.
pub struct Uncached {
    file: File,
    /// The same file, unless its file system has no direct reads.
    direct: Option<File>,
    /// Aligned to a page, as direct reads require.
    buffer: MmapMut,
}

impl Uncached {
    /// For ranges of at most `most` bytes, a multiple of the page size, that start at a page.
    pub fn open(path: &Path, most: usize) -> io::Result<Self> {
        let file = once_visible(path, || File::open(path))?;
        let direct = File::options().read(true).custom_flags(libc::O_DIRECT).open(path).ok();
        Ok(Self { file, direct, buffer: MmapMut::map_anon(most)? })
    }

    /// The bytes of `range`, or those that are left before the file's end.
    pub fn read(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        let wanted = (range.end - range.start) as usize;
        let direct = self.direct.as_ref().map(|file| file.read_at(&mut self.buffer, range.start));
        if let Some(Ok(count)) = direct
            && count >= wanted
        {
            return Ok(&self.buffer[..count]);
        }
        // An error that is not about direct reading shows again here.
        let (start, length) = (range.start as libc::off_t, self.buffer.len() as libc::off_t);
        // SAFETY: the descriptor is open, and the call only drops clean pages from the cache.
        unsafe {
            libc::posix_fadvise(self.file.as_raw_fd(), start, length, libc::POSIX_FADV_DONTNEED)
        };
        let mut count = 0;
        while count < wanted {
            match self.file.read_at(&mut self.buffer[count..], range.start + count as u64) {
                Ok(0) => break,
                Ok(more) => count += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[..count])
    }
}
