//! Propagator files, in the layouts of Chroma and of USQCD. Everything here is collective.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::propagator::{Origin, PACKING, Propagator};
use super::quark::Quark;
use crate::dirac::{SPINOR_REALS, Spinor};
use crate::error::{JobError, Result};
use crate::gauge::Gauge;
use crate::io::{Data, NewRecord, Precision, Volume, write_volume};
use crate::lattice::{Lattice, Packing};
use crate::measure::{self, COLUMNS};
use crate::params::{As, checked, keywords, number_rule};
use crate::params::{Checked, Fault};

/// How the description of our own files begins.
const SIGNATURE: &str = "written by latqcd";

keywords! {
    /// The layout of a propagator file.
    PropagatorFormat {
        /// One record with all twelve columns of each site, as Chroma writes it.
        Scidac,
        /// A record for each column, behind one for its source, as MILC writes them.
        Usqcd,
    }
}

keywords! {
    /// What the numbers of a propagator file are.
    Convention {
        /// The propagator S.
        Chroma,
        /// γ₅ S γ₅ / 2κ.
        Milc,
    }
}

number_rule! {
    Bits: integer usize = "32 or 64", |bits| bits == 32 || bits == 64, {"enum": [32, 64]}
}

/// How a propagator is written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PropagatorFile {
    /// The layout.
    pub format: PropagatorFormat,
    /// The bits of a real.
    #[serde(with = "As::<Bits>")]
    pub precision: usize,
    /// What the numbers are.
    pub convention: Convention,
}

impl Default for PropagatorFile {
    fn default() -> Self {
        Self { format: PropagatorFormat::Scidac, precision: 64, convention: Convention::Chroma }
    }
}

impl Convention {
    /// Refuses a `quark` that has no files in it.
    pub(crate) fn suits(self, quark: &Quark) -> Checked<()> {
        quark.require_spin("propagator files")?;
        if quark.is_domain_wall() && self != Self::Chroma {
            return Err(Fault::new(format!(
                "the convention {self} needs a kappa, which domain_wall quarks lack"
            ))
            .help("take convention = \"chroma\""));
        }
        Ok(())
    }

    /// The file's number over ours, by the spins of sink and source, for a quark of the bare mass `m0`.
    fn factors(self, m0: f64) -> [[f64; 4]; 4] {
        let sign = |sink: usize, source: usize| if sink / 2 == source / 2 { 1.0 } else { -1.0 };
        let factor = |sink, source| match self {
            Self::Chroma => 1.0,
            Self::Milc => sign(sink, source) * (m0 + 4.0),
        };
        std::array::from_fn(|sink| std::array::from_fn(|source| factor(sink, source)))
    }

    pub(super) fn other(self) -> Self {
        if self == Self::Chroma { Self::Milc } else { Self::Chroma }
    }
}

/// The factor of a real on a site of the layout `scidac`.
fn factor_of(factors: &[[f64; 4]; 4], real: usize) -> f64 {
    factors[real / 72][real / 18 % 4]
}

impl Propagator {
    /// Writes it and reads it back, and returns the checksum of each record. The file appears whole or
    /// not at all, and replaces any of its name. `links` are those of the configuration, which only the
    /// source records of `"usqcd"` need.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        file: PropagatorFile,
        links: Option<&Gauge>,
    ) -> Result<Vec<String>> {
        let file = checked(&file, |_| Ok(()))?;
        self.require_spin()?;
        if let Some(quark) = self.quark() {
            file.convention.suits(quark)?;
        }
        let is_plain =
            (file.format, file.convention) == (PropagatorFormat::Scidac, Convention::Chroma);
        if self.origin.is_none() && !is_plain {
            return Err(JobError::Input(
                "the quark and the source of this propagator are not known, so it can be saved only \
                 in the format \"scidac\" with the convention \"chroma\""
                    .into(),
            ));
        }
        let origin = self.origin.as_deref();
        let with_source = origin.filter(|_| file.format == PropagatorFormat::Usqcd);
        let source = with_source.map(|origin| {
            let links =
                links.ok_or_else(|| JobError::Input("the source needs its links".into()))?;
            self.require_lattice(links.lattice())?;
            origin.source.field(links)
        });
        let source = source.transpose()?;
        let factors = file.convention.factors(origin.map_or(0.0, |origin| origin.quark.m0()));
        let precision = Precision::from_bits(file.precision).expect("it has been checked");
        let about = self.about(file.convention);
        let (description, records) = match &source {
            None => (
                format!("<propagator><id>0</id><info>{about}</info></propagator>"),
                vec![self.whole_record(factors)?],
            ),
            Some(source) => (
                format!(
                    "<usqcdPropFile><version>1.0</version><type>USQCD_DiracFermion_Source_Sink_Pairs\
                     </type><info>{about}</info></usqcdPropFile>"
                ),
                self.pairs_of_records(source, factors, precision)?,
            ),
        };
        let checksums =
            write_volume(path.as_ref(), self.lattice(), &description, &records, precision)?;
        Ok(checksums.into_iter().map(checksum_text).collect())
    }

    /// What a reader of its file would want to know, without any text of the user's.
    fn about(&self, convention: Convention) -> String {
        let of_quark = self.origin.as_deref().map(|Origin { quark, source, .. }| {
            let smeared = if source.is_smeared() { "smeared " } else { "" };
            let (m0, kind) = (quark.m0(), source.kind());
            let twist = [
                ("mu", quark.mu),
                ("epsilon", quark.epsilon),
                ("m5", quark.m5),
                ("ls", quark.ls.map(|n| n as f64)),
            ];
            let twist = twist
                .map(|(key, x)| x.map(|x| format!("; {key} {x}")).unwrap_or_default())
                .concat();
            format!(
                "; m0 {m0}{twist}; csw {}; boundary {:?}; {smeared}{kind} source",
                quark.csw, quark.boundary
            )
        });
        format!(
            "{SIGNATURE}; convention {convention}{}{}; position {:?}; time boundary {};",
            of_quark.unwrap_or_default(),
            if self.is_sink_smeared { "; smeared sink" } else { "" },
            self.position,
            self.time_boundary,
        )
    }

    fn whole_record(&self, factors: [[f64; 4]; 4]) -> Result<NewRecord<'_>> {
        let sites = PACKING.on_host(&self.fields())?;
        Ok(NewRecord {
            datatype: "Lattice".into(),
            description: "<Propagator></Propagator>".into(),
            reals: COLUMNS * SPINOR_REALS,
            site: Box::new(move |site, reals| {
                sites.copy(site, reals);
                reals.iter_mut().enumerate().for_each(|(k, real)| *real *= factor_of(&factors, k));
            }),
        })
    }

    /// For each column, that of the source, and then the solution.
    fn pairs_of_records<'a>(
        &'a self,
        source: &'a measure::Source,
        factors: [[f64; 4]; 4],
        precision: Precision,
    ) -> Result<Vec<NewRecord<'a>>> {
        let record = |description, site| {
            let datatype = format!("USQCD_{}3_DiracFermion", precision.letter());
            NewRecord { datatype, description, reals: SPINOR_REALS, site }
        };
        let mut records = Vec::new();
        for (number, column) in self.columns.iter().enumerate() {
            let (spin, colour) = (number / 3, number % 3);
            let [sources, solutions] =
                [&source.0, column].map(|psi| Packing::SPINOR.on_host(&psi.0.each_ref()));
            let (sources, solutions) = (sources?, solutions?);
            let of_source = move |site, reals: &mut [f64]| {
                let mut matrix = [0.0; SPINOR_REALS];
                sources.copy(site, &mut matrix);
                reals.fill(0.0);
                reals[6 * spin..][..6].copy_from_slice(&matrix[6 * colour..][..6]);
            };
            let about = "<usqcdSourceInfo><version>1.0</version><info></info></usqcdSourceInfo>";
            records.push(record(about.into(), Box::new(of_source)));
            let of_solution = move |site, reals: &mut [f64]| {
                solutions.copy(site, reals);
                reals.iter_mut().enumerate().for_each(|(k, real)| *real *= factors[k / 6][spin]);
            };
            let about = format!(
                "<usqcdPropInfo><version>1.0</version><spin>{spin}</spin><color>{colour}</color>\
                 <info></info></usqcdPropInfo>"
            );
            records.push(record(about, Box::new(of_solution)));
        }
        Ok(records)
    }
}

fn checksum_text([a, b]: [u32; 2]) -> String {
    format!("{a:08x} {b:08x}")
}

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
    pub fn open(path: &'a Path, comm: &dyn crate::comm::Communicator) -> Result<Self> {
        Ok(Self { path, volume: Volume::open(path, comm).map_err(|cause| refusal(path, cause))? })
    }

    pub fn size(&self) -> [usize; 4] {
        self.volume.size
    }

    /// What [`Propagator::about`] has written, if the file is ours.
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
