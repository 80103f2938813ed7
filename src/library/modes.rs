//! Low modes: of a quark's operator, and of the Laplacian for distillation. Everything here is collective.

use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use crate::dirac::{Modes, Spinor};
use crate::error::{JobError, Result, interruptible};
use crate::gauge::{Gauge, LinkSmearing};
use crate::params::{As, Count, Fraction, checked};
use crate::quarks::{Channel, Distillation, Elementals, Inverter, Perambulator, spectrum};
use crate::solver::QuarkField;
use crate::solver::eigen::{Eigenpairs, MAX_EIGENPAIRS};
use crate::tasks::default_tolerance;

/// The keys of `[[eigenvalues]]` that say which modes are wanted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EigenOptions {
    /// How many.
    #[serde(with = "As::<Count<1, MAX_EIGENPAIRS>>")]
    pub count: usize,
    /// On the residual of each normalised eigenvector.
    #[serde(default = "default_tolerance", with = "As::<Fraction>")]
    pub tolerance: f64,
}

/// The keys of `[distillation]` that define its vectors.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DistillationOptions {
    /// The modes of each slice.
    #[serde(with = "As::<Count<1, MAX_EIGENPAIRS>>")]
    pub vectors: usize,
    /// Smears the links of the Laplacian.
    pub links: Option<LinkSmearing>,
}

impl Inverter {
    /// The eigenpairs of γ₅D that lie nearest to zero, by rising modulus. A twisted mass adds iμ to each value,
    /// which is left out. A doublet has those of γ₅τ₁D, whose vectors hold both flavours. For staggered quarks γ₅ is
    /// the sign of the site.
    pub fn eigenpairs(&self, options: &EigenOptions) -> Result<Eigenpairs<Spinor>> {
        let (lattice, is_open) = (self.links().lattice(), self.links().is_open());
        let EigenOptions { count, tolerance } = checked(options, |options| {
            spectrum::check_quark(self.quark())?;
            spectrum::check_count(options.count, self.quark(), lattice.geometry().size(), is_open)
        })?;
        let Modes { values, residuals, vectors } =
            spectrum::lowest_modes(self.operator(), count, tolerance, &interruptible(lattice))?;
        Ok(Eigenpairs {
            values,
            residuals,
            vectors: vectors.into_columns().into_iter().map(QuarkField).collect(),
        })
    }

    /// The sign of det D.
    pub fn determinant_sign(&self) -> Result<i8> {
        spectrum::determinant_sign(
            self.operator(),
            self.quark(),
            &interruptible(self.links().lattice()),
        )
    }
}

impl Distillation {
    /// The vectors of the configuration's `links`. Collective.
    pub fn new(links: &Gauge, options: &DistillationOptions) -> Result<Self> {
        let options = checked(options, |options| {
            LinkSmearing::settle(&mut options.links)?;
            Self::check_vectors(options.vectors, links.lattice().geometry().size())
        })?;
        let poll = &interruptible(links.lattice());
        let fat = options.links.map(|smearing| links.smeared(&smearing, poll)).transpose()?;
        let mut found = Self::find(fat.as_ref().unwrap_or(links), options.vectors, poll)?;
        found.link_trace = Some(links.link_trace()?);
        Ok(found)
    }

    /// That of the inverter's quark from the slice `time`. Collective.
    pub fn perambulator(&self, inverter: &Inverter, time: usize) -> Result<Perambulator> {
        #[derive(Serialize, Deserialize)]
        struct Start {
            time: usize,
        }
        let links = inverter.links();
        if !links.lattice().is(self.lattice()) {
            return Err(JobError::Input("the vectors and the quark are on two lattices".into()));
        }
        inverter.require_links_of("the vectors", self.link_trace)?;
        let slices = links.lattice().geometry().size()[3];
        checked(&Start { time }, |_| {
            inverter.quark().require_spin("perambulators")?;
            Self::check_time(time, slices, links.is_open()).map_err(|f| f.within("time"))
        })?;
        self.solve(inverter, time, "solving the perambulator", &interruptible(self.lattice()))
    }

    /// For each of these `channels`, the meson from the perambulators' slice on, at the momentum of the
    /// `elementals`. The second quark is conjugated. Collective.
    pub fn mesons(
        &self,
        quarks: [&Perambulator; 2],
        elementals: &Elementals,
        channels: &[&str],
    ) -> Result<Vec<Vec<Complex64>>> {
        let mut named = Vec::new();
        for name in channels {
            let channel = Channel::of_argument(name)?;
            channel.require_spins()?;
            named.push(channel.clone());
        }
        self.contract(quarks, elementals, &named)
    }
}
