//! Storing a rank's pieces of a file, and making sure that they have arrived.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::atomic;
use super::pieces::Pieces;
use super::shared_file::{self, Uncached};
use crate::comm::{Communicator, Incoming, Outgoing, agree, on_rank_0};

/// Makes a file of `length` bytes under a temporary name, has all ranks `fill` it, and renames it to
/// `path`. Collective.
pub fn create(
    path: &Path,
    length: u64,
    comm: &dyn Communicator,
    fill: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<(), String> {
    // An NFS 4 client may keep for minutes the length that a file had when it wrote its piece.
    let create = || -> io::Result<_> {
        let temporary = atomic::temporary_for(path)?;
        temporary.as_file().set_len(length)?;
        Ok(temporary)
    };
    let temporary = on_rank_0(comm, || create().map_err(|error| error.to_string()))?;
    let name = temporary.as_ref().and_then(|file| file.path().file_name()).unwrap_or_default();
    let name = comm.broadcast(name.as_bytes().to_vec());
    let result = fill(&path.with_file_name(OsStr::from_bytes(&name))).and_then(|()| {
        let renamed = temporary.map_or(Ok(()), |temporary| atomic::commit(temporary, path));
        agree(comm, renamed.map_err(|error| error.to_string()))
    });
    // No rank may end the job before rank 0 has removed the temporary file.
    comm.barrier();
    result
}

/// One rank's way into a file that rank 0 has created.
pub struct Store<'a> {
    path: &'a Path,
    pieces: Pieces,
    comm: &'a dyn Communicator,
    /// Open from the first write on. A failure waits here until the ranks can agree on it, since
    /// the others still need this rank's links.
    file: Result<Option<File>, String>,
    /// The CRC-32 of each piece of this rank.
    crcs: Vec<u32>,
}

impl<'a> Store<'a> {
    pub fn new(path: &'a Path, pieces: Pieces, comm: &'a dyn Communicator) -> Self {
        let crcs = vec![0; pieces.written_by(comm.rank()).len()];
        Self { path, pieces, comm, file: Ok(None), crcs }
    }

    /// Writes one of this rank's pieces, whole.
    pub fn write(&mut self, piece: usize, bytes: &[u8]) {
        let place = self.pieces.bytes(piece);
        assert_eq!(self.pieces.writer(piece), self.comm.rank(), "a piece has one writer");
        assert_eq!(bytes.len() as u64, place.end - place.start, "a piece is written whole");
        self.crcs[piece - self.pieces.written_by(self.comm.rank()).start] = crc32fast::hash(bytes);
        if let Ok(None) = self.file {
            let file = shared_file::once_visible(self.path, || {
                File::options().write(true).open(self.path)
            });
            self.file = file.map(Some).map_err(|error| self.cannot_open(&error));
        }
        if let Ok(Some(file)) = &self.file
            && let Err(error) = file.write_all_at(bytes, place.start)
        {
            self.file = Err(error.to_string());
        }
    }

    /// Syncs the file, and reads all of it back. Collective.
    ///
    /// A rank checks the pieces of the rank that is farthest from it, and so most likely on another
    /// node. It opens the file after all writers have closed it, as NFS requires.
    pub fn verify(mut self) -> Result<(), String> {
        let closed = std::mem::replace(&mut self.file, Ok(None)).and_then(|file| {
            file.map_or(Ok(()), shared_file::sync_and_close).map_err(|error| error.to_string())
        });
        agree(self.comm, closed)?;

        let (rank, ranks) = (self.comm.rank(), self.comm.size());
        let reader = (rank + ranks / 2) % ranks;
        let writer = (rank + ranks - ranks / 2) % ranks;
        let mut crcs = vec![0; self.pieces.written_by(writer).len()];
        self.comm.exchange(
            &[Outgoing { to: reader, tag: 0, bytes: bytemuck::cast_slice(&self.crcs) }],
            &mut [Incoming { from: writer, tag: 0, bytes: bytemuck::cast_slice_mut(&mut crcs) }],
            &mut || {},
        );
        agree(self.comm, self.read_back(writer, &crcs))
    }

    /// Compares the pieces of `writer` with the CRCs that they were written with.
    fn read_back(&self, writer: usize, crcs: &[u32]) -> Result<(), String> {
        if crcs.is_empty() {
            return Ok(());
        }
        let mut file = Uncached::open(self.path, self.pieces.size as usize)
            .map_err(|error| self.cannot_open(&error))?;
        for (piece, &crc) in self.pieces.written_by(writer).zip(crcs) {
            let place = self.pieces.bytes(piece);
            let (first, last) = (place.start, place.end - 1);
            let bytes =
                file.read(place).map_err(|error| format!("reading it back failed: {error}"))?;
            if crc32fast::hash(bytes) != crc {
                return Err(format!(
                    "bytes {first} to {last} read back otherwise than rank {writer} wrote them; the \
                     file system loses data, so use a folder on another"
                ));
            }
        }
        Ok(())
    }

    fn cannot_open(&self, error: &io::Error) -> String {
        let rank = self.comm.rank();
        format!("rank {rank} cannot open it: {error}; use a folder that all ranks share")
    }
}
