//! Reading a SciDAC volume whose records hold any numbers, as those of propagators do.
//!
//! Rank 0 makes sense of the framing, and every rank reads its own sites. All errors are causes, and
//! are the same on all ranks.

use std::array::from_fn;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::checksum::{Kind, Words, of_scidac_sites};
use super::error::Cause;
use super::lime::{self, Record, Xml};
use super::payload::volume;
use super::read::{found_by_rank_0, open_regular};
use super::window::Window;
use super::{Precision, scidac, shared_file};
use crate::comm::{Communicator, agree};
use crate::lattice::{Lattice, coordinates, natural};

/// The bytes that a rank reads at a time for a checksum alone.
const CHECKED_BYTES: usize = 1 << 20;

/// A file whose framing is sound.
#[derive(Serialize, Deserialize)]
pub struct Volume {
    #[serde(skip)]
    path: PathBuf,
    pub size: [usize; 4],
    /// What its writer says of it.
    pub description: String,
    pub records: Vec<Data>,
}

/// A record of numbers.
#[derive(Serialize, Deserialize)]
pub struct Data {
    offset: u64,
    sites: usize,
    precision: Precision,
    /// Of a site.
    pub reals: usize,
    /// Whether it has every site of the lattice.
    pub is_whole: bool,
    /// If not, the first and the last site of its box, if it states them.
    corners: Option<[[usize; 4]; 2]>,
    /// The spin and the colour that its description states.
    pub column: Option<[usize; 2]>,
    pub checksum: Option<Words>,
}

/// This rank's sites of a record, in natural order.
pub struct Numbers {
    bytes: Vec<u8>,
    precision: Precision,
}

impl Numbers {
    pub fn get(&self, index: usize) -> f64 {
        match self.precision {
            Precision::Double => f64::from_be_bytes(self.bytes.as_chunks().0[index]),
            Precision::Single => f32::from_be_bytes(self.bytes.as_chunks().0[index]).into(),
        }
    }
}

impl Volume {
    /// Collective.
    pub fn open(path: &Path, comm: &dyn Communicator) -> Result<Self, Cause> {
        let volume = found_by_rank_0(comm, || Self::describe(path))?;
        Ok(Self { path: path.into(), ..volume })
    }

    /// This rank's part of a record that is whole, on a lattice of the file's size. Collective.
    pub fn read(&self, data: &Data, lattice: &Lattice) -> Result<Numbers, Cause> {
        let geometry = lattice.geometry();
        let site_bytes = data.site_bytes();
        let window = Window::new(self.size, geometry.origin(), geometry.local());
        let mut bytes = vec![0; window.items() * site_bytes];
        let read = |file: File| {
            let chunks = bytes.par_chunks_mut(window.chunk(0).len() * site_bytes).enumerate();
            let parts = chunks.map(|(chunk, bytes)| {
                window.runs(chunk).try_fold([0; 2], |words, run| {
                    let bytes =
                        &mut bytes[run.items.start * site_bytes..run.items.end * site_bytes];
                    Ok(Kind::Scidac.combine(words, data.read(&file, run.first as usize, bytes)?))
                })
            });
            let combine = |a, b| Ok(Kind::Scidac.combine(a, b));
            lattice.device().install(|| parts.try_reduce(Words::default, combine))
        };
        data.compare(self.reopen().and_then(read), lattice.comm())?;
        Ok(Numbers { bytes, precision: data.precision })
    }

    /// Compares any record with its checksum. QIO numbers the sites of a box as on the whole lattice;
    /// a count within the box is taken too. Collective.
    pub fn verify(&self, data: &Data, comm: &dyn Communicator) -> Result<(), Cause> {
        let Some([lower, upper]) = data.corners else {
            return self.verify_numbered(data, &|site| site, comm);
        };
        let extents = from_fn(|mu| upper[mu] + 1 - lower[mu]);
        let on_lattice = |site: usize| {
            let within = coordinates(site, extents);
            natural(from_fn(|mu| lower[mu] + within[mu]), self.size)
        };
        self.verify_numbered(data, &|site| site, comm)
            .or_else(|_| self.verify_numbered(data, &on_lattice, comm))
    }

    fn verify_numbered(
        &self,
        data: &Data,
        number: &dyn Fn(usize) -> usize,
        comm: &dyn Communicator,
    ) -> Result<(), Cause> {
        let [first, end] = [0, 1].map(|next| data.sites * (comm.rank() + next) / comm.size());
        let each = data.site_bytes();
        let step = CHECKED_BYTES.div_ceil(each);
        let check = |file: File| {
            (first..end).step_by(step).try_fold([0; 2], |words, start| {
                let mut bytes = vec![0; step.min(end - start) * each];
                file.read_exact_at(&mut bytes, data.offset + (start * each) as u64)?;
                let sites = (start..).zip(bytes.chunks(each));
                let parts =
                    sites.map(|(site, bytes)| of_scidac_sites(number(site) as u64, bytes, each));
                Ok(parts.fold(words, |a, b| Kind::Scidac.combine(a, b)))
            })
        };
        data.compare(self.reopen().and_then(check), comm)
    }

    fn reopen(&self) -> Result<File, Cause> {
        Ok(shared_file::once_visible(&self.path, || File::open(&self.path))?)
    }

    fn describe(path: &Path) -> Result<Self, Cause> {
        let (file, metadata) = open_regular(path)?;
        if metadata.len() == 0 {
            return Err(Cause::Empty);
        }
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != lime::MAGIC {
            let cause = "no SciDAC file, since it does not start with a LIME record";
            return Err(Cause::Unsupported(cause.into()));
        }
        let records = lime::records(&file, metadata.len())?;
        scidac::require_whole(&file, &records)?;
        let text = |kind: &str| {
            let record = records.iter().find(|record| record.kind == kind);
            record.map(|record| Xml::read(&file, record)).transpose()
        };
        let no_size =
            || Cause::Unsupported(format!("a LIME file without a {} record", scidac::FILE));
        let size = scidac::size(&text(scidac::FILE)?.ok_or_else(no_size)?)?;
        let description = text(scidac::FILE_INFO)?.map(|xml| xml.text).unwrap_or_default();
        let messages = records.chunk_by(|_, next| next.kind != scidac::RECORD);
        let messages = messages.filter(|message| message[0].kind == scidac::RECORD);
        let records = messages.map(|message| Data::of(&file, message, size));
        Ok(Self {
            path: path.into(),
            size,
            description,
            records: records.collect::<Result<_, _>>()?,
        })
    }
}

impl Data {
    /// From the records that follow the private description of one.
    fn of(file: &File, message: &[Record], size: [usize; 4]) -> Result<Self, Cause> {
        let find = |ending: &str| message.iter().find(|record| record.kind.ends_with(ending));
        let text = |kind| find(kind).map(|record| Xml::read(file, record)).transpose();
        let private = Xml::read(file, &message[0])?;
        let lost = || {
            Cause::Damaged("it is truncated before the numbers of a record; copy it again".into())
        };
        let Record { offset, length, .. } = *find("-binary-data").ok_or_else(lost)?;
        let precision = private.value("precision", "F or D", Precision::from_letter)?;
        let [each, count] = ["typesize", "datacount"].map(|name| private.number::<u32>(name));
        let site_bytes = u64::from(each?) * u64::from(count?);
        let real_bytes = precision.bytes();
        let is_whole = scidac::covers_the_lattice(&private);
        let sites = length.checked_div(site_bytes).unwrap_or(0);
        let fits = sites > 0 && sites * site_bytes == length && site_bytes % real_bytes as u64 == 0;
        if !fits || (is_whole && u128::from(sites) != volume(size)) {
            return Err(Cause::Damaged(format!(
                "a record of {length} bytes does not hold {site_bytes} for each site of {size:?}"
            )));
        }
        let corner = |name| scidac::four_numbers(private.tag(name)?);
        let corners = corner("hyperlower").zip(corner("hyperupper")).map(<[_; 2]>::from);
        let is_box = |[lower, upper]: &[[usize; 4]; 2]| {
            !is_whole && (0..4).all(|mu| lower[mu] <= upper[mu] && upper[mu] < size[mu])
        };
        let column = text(scidac::RECORD_INFO)?
            .and_then(|info| Some([info.number("spin").ok()?, info.number("color").ok()?]));
        let checksum = text(scidac::CHECKSUM)?.map(|xml| scidac::checksum(&xml)).transpose()?;
        Ok(Self {
            offset,
            sites: sites as usize,
            precision,
            reals: site_bytes as usize / real_bytes,
            is_whole,
            corners: corners.filter(is_box),
            column,
            // Early QDP++ computes none, and writes zero.
            checksum: checksum.map(|stated| stated.words).filter(|&words| words != [0; 2]),
        })
    }

    fn site_bytes(&self) -> usize {
        self.reals * self.precision.bytes()
    }

    /// Reads sites from the `first` on, and returns their part of the checksum.
    fn read(&self, file: &File, first: usize, bytes: &mut [u8]) -> Result<Words, Cause> {
        file.read_exact_at(bytes, self.offset + (first * self.site_bytes()) as u64)?;
        Ok(of_scidac_sites(first as u64, bytes, self.site_bytes()))
    }

    /// Fails on all ranks unless their parts make the stated checksum.
    fn compare(&self, part: Result<Words, Cause>, comm: &dyn Communicator) -> Result<(), Cause> {
        let [a, b] = Kind::Scidac.over_ranks(agree(comm, part)?, comm);
        match self.checksum {
            Some([x, y]) if [x, y] != [a, b] => Err(Cause::Damaged(format!(
                "its record at byte {} states the checksum {x:08x} {y:08x}, but its numbers give \
                 {a:08x} {b:08x}; copy the file again",
                self.offset
            ))),
            _ => Ok(()),
        }
    }
}
