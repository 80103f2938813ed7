//! Reading a propagator file. Everything here is collective.

use std::path::Path;

use super::{Convention, SIGNATURE, checksum_text, factor_of};
use crate::comm::Communicator;
use crate::dirac::{SPINOR_REALS, Spinor};
use crate::error::{JobError, Result};
use crate::io::{Data, Volume};
use crate::lattice::{Lattice, Packing};
use crate::measure::COLUMNS;
use crate::quarks::propagator::PACKING;

/// What is needed to contract the numbers of a file.
#[derive(Clone, Copy)]
pub(crate) struct Stated {
    pub position: [usize; 4],
    pub time_boundary: i8,
    pub convention: Convention,
    /// It counts only in MILC's convention.
    pub m0: f64,
}

/// A propagator file whose framing is sound.
pub(crate) struct OpenFile<'a> {
    path: &'a Path,
    volume: Volume,
}

impl<'a> OpenFile<'a> {
    pub fn open(path: &'a Path, comm: &dyn Communicator) -> Result<Self> {
        Ok(Self { path, volume: Volume::open(path, comm).map_err(|cause| refusal(path, cause))? })
    }

    pub fn size(&self) -> [usize; 4] {
        self.volume.size
    }

    /// What its description says, if the file is ours.
    pub fn stated(&self) -> Option<Stated> {
        let about = self.volume.description.split_once(SIGNATURE)?.1;
        let value = |key: &str| about.split(';').find_map(|item| item.trim().strip_prefix(key));
        let is_milc = value("convention ")? == Convention::Milc.to_string();
        Some(Stated {
            position: serde_json::from_str(value("position ")?).ok()?,
            time_boundary: value("time boundary ")?.parse().ok()?,
            convention: if is_milc { Convention::Milc } else { Convention::Chroma },
            m0: value("m0 ").map_or(Some(0.0), |m0| m0.parse().ok())?,
        })
    }

    /// Those that it states, in the order of its records.
    pub fn checksums(&self) -> Vec<String> {
        self.volume.records.iter().filter_map(|data| data.checksum.map(checksum_text)).collect()
    }

    pub fn refuse(&self, cause: impl std::fmt::Display) -> JobError {
        refusal(self.path, cause)
    }

    /// The columns of S for a quark of the bare mass `m0`. Every record has met its checksum.
    pub fn columns(
        &self,
        lattice: &Lattice,
        convention: Convention,
        m0: f64,
    ) -> Result<Vec<Spinor>> {
        let (found, size) = (self.size(), lattice.geometry().size());
        if found != size {
            return Err(
                self.refuse(format!("its lattice is {found:?}, but that of the links is {size:?}"))
            );
        }
        let (wanted, factors) = (self.solutions()?, convention.factors(m0));
        let mut columns: Vec<_> = (0..COLUMNS).map(|_| Spinor::zero(lattice)).collect();
        for (n, data) in self.volume.records.iter().enumerate() {
            let Some(column) = wanted.iter().position(|&record| record == n) else {
                self.volume.verify(data, lattice.comm()).map_err(|cause| self.refuse(cause))?;
                continue;
            };
            if data.checksum.is_none() && lattice.comm().rank() == 0 {
                tracing::warn!("record {} of {} has no checksum", n + 1, self.path.display());
            }
            let numbers = self.volume.read(data, lattice).map_err(|cause| self.refuse(cause))?;
            if wanted.len() == 1 {
                let fields = columns.iter_mut().flat_map(|column| &mut column.0).collect();
                PACKING.unpack_on_host(fields, &|k| {
                    numbers.get(k) / factor_of(&factors, k % data.reals)
                })?;
            } else {
                let ours = |k: usize| numbers.get(k) / factors[k / 6 % 4][column / 3];
                Packing::SPINOR.unpack_on_host(columns[column].0.iter_mut().collect(), &ours)?;
            }
        }
        for column in &columns {
            if !column.norm2()?.is_finite() {
                return Err(self.refuse("it holds NaN or infinity"));
            }
        }
        Ok(columns)
    }

    /// The number of the record that has all columns, or else of that for each column.
    fn solutions(&self) -> Result<Vec<usize>> {
        let numbers = |is_wanted: &dyn Fn(&Data) -> bool| -> Vec<usize> {
            let records = self.volume.records.iter().enumerate();
            records.filter(|(_, data)| data.is_whole && is_wanted(data)).map(|(n, _)| n).collect()
        };
        let whole = numbers(&|data| data.reals == COLUMNS * SPINOR_REALS);
        let of_column = |c: usize| {
            numbers(&|data| data.reals == SPINOR_REALS && data.column == Some([c / 3, c % 3]))
        };
        let columns: Vec<_> = (0..COLUMNS).map(of_column).collect();
        match (whole.len(), columns.iter().position(|records| records.len() != 1)) {
            (1, _) => Ok(whole),
            (0, None) => Ok(columns.concat()),
            (0, Some(_)) if columns.iter().all(Vec::is_empty) => {
                let reals = self.volume.records.first().map_or(0, |data| data.reals);
                Err(self.refuse(format!(
                    "it holds no propagator of Wilson quarks, which is one record of 288 reals a site or \
                     twelve of 24 that state their spin and colour; its first has {reals}"
                )))
            }
            (0, Some(c)) => Err(self.refuse(format!(
                "it has {} records for the spin {} and the colour {} of the source, and needs one; it \
                 may be truncated",
                columns[c].len(),
                c / 3,
                c % 3
            ))),
            (count, _) => Err(self.refuse(format!("it holds {count} propagators; give each a file"))),
        }
    }
}

fn refusal(path: &Path, cause: impl std::fmt::Display) -> JobError {
    JobError::Input(format!("cannot read the propagator file {}: {cause}", path.display()))
}
