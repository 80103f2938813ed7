//! From an open gauge file to verified links.

use super::checksum::{Checksum, Kind, Words};
use super::error::Cause;
use super::fingerprint::fingerprint_in;
use super::payload::Payload;
use super::share::Share;
use super::{Encoding, Failure, Format, GaugeFile, fingerprint, functional};
use crate::comm::{Communicator, agree};
use crate::gauge::{Gauge, Plaquette};
use crate::lattice::{Lattice, coordinates, natural};
use crate::runtime;

/// Links this far from SU(3) are something else: 32-bit files miss it by about 10⁻⁶ at worst.
pub const NOT_SU3: f64 = 1e-4;

/// The links of a file as they are stored, and what was learnt while they were verified.
pub struct Loaded {
    /// Open in time if all time links of the last slice are zero.
    pub gauge: Gauge,
    pub format: Format,
    pub encoding: Encoding,
    /// Empty if the file has none.
    pub checksums: Vec<Checksum>,
    /// The plaquette that the header states, if it does and if the links give it.
    pub stated_plaquette: Option<f64>,
    pub summary: Summary,
}

/// The values by which links are checked and recognised.
pub struct Summary {
    pub plaquette: Plaquette,
    pub link_trace: f64,
    pub unitarity_error: f64,
    pub fingerprint: String,
}

impl Summary {
    /// Collective.
    pub fn of(gauge: &Gauge) -> runtime::Result<Self> {
        Self::with(gauge, fingerprint(gauge)?)
    }

    fn with(gauge: &Gauge, fingerprint: String) -> runtime::Result<Self> {
        let (plaquette, link_trace, unitarity_error) = gauge.survey()?;
        Ok(Self { plaquette, link_trace, unitarity_error, fingerprint })
    }
}

impl GaugeFile {
    /// Reads this rank's links, and verifies those of all ranks. Collective.
    pub fn load(&self, lattice: &Lattice) -> Result<Loaded, Failure> {
        let readings = self.readings();
        let loaded = match (self.load_as(&readings.first, lattice), &readings.second) {
            (Err(Failure::Read(first)), Some(second)) => match self.load_as(second, lattice) {
                Err(Failure::Read(_)) => return Err(first.into()),
                other => other?,
            },
            // Unit links are the same in any order.
            (Ok(first), Some(second)) if readings.tied && first.summary.link_trace != 1.0 => {
                match self.load_as(second, lattice) {
                    Ok(_) => return Err(Cause::Ambiguous.in_file(self.path()).into()),
                    Err(Failure::Read(_)) => first,
                    Err(other) => return Err(other),
                }
            }
            (first, _) => first?,
        };
        let could_have_one = Kind::of(loaded.format).is_some();
        if loaded.checksums.is_empty() && could_have_one && lattice.comm().rank() == 0 {
            tracing::warn!("{} has no checksum, so damage may go unnoticed", self.path().display());
        }
        Ok(loaded)
    }

    /// Whether the file holds these links, as far as its encoding keeps them. Collective.
    pub fn holds(&self, gauge: &Gauge) -> Result<bool, Failure> {
        let Loaded { encoding, summary, .. } = self.load(gauge.lattice())?;
        Ok(summary.fingerprint == fingerprint_in(gauge, Some(encoding))?)
    }

    fn load_as(&self, payload: &Payload, lattice: &Lattice) -> Result<Loaded, Failure> {
        let geometry = lattice.geometry();
        let comm = lattice.comm();
        let refusal = |cause: Cause| Failure::Read(cause.in_file(self.path()));
        let file = agree(comm, self.reopen(geometry)).map_err(refusal)?;
        let share = Share::new(&file, payload, geometry.origin(), geometry.local());
        let (gauge, parts) =
            Gauge::from_host(lattice, |links| share.load(links, lattice.device().level()))?;
        let (words, part) = agree(comm, parts.map_err(Cause::from)).map_err(refusal)?;
        // Damage can make NaNs too, so the checksum speaks first.
        let checksums = verify_checksum(payload, words, comm).map_err(refusal)?;

        let summary = Summary::with(&gauge, part.finish(comm))?;
        if summary.unitarity_error.is_nan() || summary.unitarity_error > NOT_SU3 {
            return Err(refusal(match first_not_finite(&gauge)? {
                Some(site) => Cause::NotFinite { site },
                None => Cause::NotSu3 {
                    miss: format!("{:.1e}, and {NOT_SU3:e} is the limit", summary.unitarity_error),
                    intact: !checksums.is_empty(),
                },
            }));
        }

        let Payload { format, encoding, .. } = *payload;
        let stated_plaquette = payload.plaquette.map(|claim| claim.value);
        let mut loaded = Loaded { gauge, format, encoding, checksums, stated_plaquette, summary };
        self.compare_claims(payload, &mut loaded)?;
        Ok(loaded)
    }

    /// Compares the plaquette and the link trace with those that the header states. Collective.
    fn compare_claims(&self, payload: &Payload, loaded: &mut Loaded) -> Result<(), Failure> {
        let Loaded { ref gauge, format, ref checksums, ref summary, .. } = *loaded;
        for (what, claim, computed) in [
            ("plaquette", payload.plaquette, summary.plaquette.total),
            ("link trace", payload.link_trace, summary.link_trace),
        ] {
            let Some(claim) = claim.filter(|claim| !claim.is_met_by(computed)) else { continue };
            let stated = claim.value;
            let excuse = match format {
                // Here the plaquette is a remark, which tools copy when they change the links.
                Format::Ildg | Format::Scidac if !checksums.is_empty() => "they match its checksum",
                Format::Hirep if gauge.is_open() => {
                    "HiRep weights open boundaries in a way that the file does not record, so they \
                     cannot be verified"
                }
                Format::Openqcd
                    if !gauge.is_open() && functional::explains(gauge, stated - computed)? =>
                {
                    return Err(Cause::SchroedingerFunctional.in_file(self.path()).into());
                }
                _ => {
                    let cause = Cause::Claim { what: what.into(), format, stated, computed };
                    return Err(cause.in_file(self.path()).into());
                }
            };
            loaded.stated_plaquette = None;
            if gauge.lattice().comm().rank() == 0 {
                let path = self.path().display();
                tracing::warn!(
                    "{path} states the {what} {stated}, but its links give {computed}; {excuse}, \
                     and are used"
                );
            }
        }
        Ok(())
    }
}

fn verify_checksum(
    payload: &Payload,
    part: Words,
    comm: &dyn Communicator,
) -> Result<Vec<Checksum>, Cause> {
    let Some(stated) = payload.checksum else { return Ok(Vec::new()) };
    let computed = stated.kind.over_ranks(part, comm);
    if computed == stated.words {
        return Ok(stated.kind.named(computed));
    } else if stated.words == [0; 2] {
        // Early QDP++ and Chroma's MILC writer compute none, and write zero.
        return Ok(Vec::new());
    }
    let [stated, computed] = [stated.words, computed].map(|words| {
        stated.kind.named(words).iter().map(Checksum::to_string).collect::<Vec<_>>().join(", ")
    });
    Err(Cause::Checksum { stated, computed })
}

/// The first site with a link that holds NaN or infinity. Collective.
fn first_not_finite(gauge: &Gauge) -> runtime::Result<Option<[usize; 4]>> {
    let geometry = gauge.lattice().geometry();
    let links = gauge.on_host()?;
    let (local, origin) = (geometry.local(), geometry.origin());
    let global = |x: [usize; 4]| std::array::from_fn(|mu| origin[mu] + x[mu]);
    let mut sites = (0..geometry.local_volume()).map(|site| global(coordinates(site, local)));
    let first = sites.find(|x: &[usize; 4]| {
        !(0..4).flat_map(|mu| links.at(x.map(|x| x as isize), mu)).all(f64::is_finite)
    });
    Ok(first_over_ranks(first, geometry.size(), gauge.lattice().comm()))
}

/// The first of the ranks' sites in natural order. Collective.
pub(super) fn first_over_ranks(
    site: Option<[usize; 4]>,
    size: [usize; 4],
    comm: &dyn Communicator,
) -> Option<[usize; 4]> {
    let mut negated = [site.map_or(i64::MIN, |x| -(natural(x, size) as i64))];
    comm.max(&mut negated);
    negated[0].checked_neg().map(|first| coordinates(first as usize, size))
}
