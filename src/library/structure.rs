//! Three-point functions, loops, spectra and distillation, with the keys of their tables. Everything here is
//! collective.

use std::collections::HashMap;

use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use crate::dirac::{Modes, Spinor};
use crate::error::{JobError, Result, interruptible};
use crate::gauge::{Gauge, LinkSmearing};
use crate::lattice::MAX_EXTENT;
use crate::math::random::Key;
use crate::measure::{Diquark, Insertion};
use crate::params::{As, Checked, Count, Fault, Fraction, List, Plain, checked};
use crate::quarks::{
    Channel, Dilution, Distillation, Elementals, Estimator, Ingredients, Inverter, Loop, Operator,
    Operators, Perambulator, Propagator, Sequence, Sink, Smear, ThreePointFunctions,
    require_one_source, spectrum,
};
use crate::solver::QuarkField;
use crate::solver::eigen::{Eigenpairs, MAX_EIGENPAIRS};
use crate::tasks::{Component, Momenta, at_rest, default_tolerance, no_spacing};

/// The keys of `[[three_point]]` for one sequential solve: `separation` and `insertion`, and if you like
/// `channel`, `momentum`, `diquark`, `sink`, `operators`, `transfers` and `links`. It is made by
/// [`params::parse`](crate::params::parse).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThreePointOptions {
    #[serde(with = "As::<Count<0, MAX_EXTENT>>")]
    separation: usize,
    insertion: Insertion,
    channel: Option<String>,
    #[serde(default, with = "As::<[Component; 3]>")]
    momentum: [i32; 3],
    diquark: Option<Diquark>,
    #[serde(default)]
    sink: Sink,
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    links: Option<LinkSmearing>,
}

/// The keys of `[[loops]]` but `quark`, likewise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoopOptions {
    #[serde(with = "As::<Count<1>>")]
    noise: usize,
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    #[serde(default, with = "As::<List<Plain<Dilution>, 0>>")]
    dilution: Vec<Dilution>,
    #[serde(default = "no_spacing", with = "As::<[Count<1, MAX_EXTENT>; 4]>")]
    spacing: [usize; 4],
    links: Option<LinkSmearing>,
}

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

impl LoopOptions {
    /// In the order of each loop's values.
    pub fn transfers(&self) -> &[[i32; 3]] {
        &self.transfers
    }

    fn estimator(&self) -> Estimator {
        Estimator { noise: self.noise, dilution: self.dilution.clone(), spacing: self.spacing }
    }
}

impl ThreePointOptions {
    /// Checks it against the `quarks` of a hadron and the `inverter`'s, and completes it.
    fn settle(&mut self, quarks: &[&Propagator], inverter: &Inverter) -> Checked<()> {
        inverter.quark().require_spin("three-point functions")?;
        Operator::suit(&self.operators, inverter.quark()).map_err(|f| f.within("operators"))?;
        let (count, size) = (quarks.len(), inverter.links().lattice().geometry().size());
        self.diquark = Sequence::diquark(self.diquark, count)?;
        let channel = self.channel.get_or_insert_with(|| Sequence::default_channel(count).into());
        Sequence::check_channel(channel, count).map_err(|f| f.within("channel"))?;
        Sequence::check_insertion(self.insertion, count).map_err(|f| f.within("insertion"))?;
        Sequence::check_separation(
            self.separation,
            quarks[0].position()[3],
            size[3],
            inverter.links().is_open(),
            quarks
                .iter()
                .filter_map(|quark| quark.quark())
                .chain([inverter.quark()])
                .any(|quark| quark.boundary[3] == 0),
        )
        .map_err(|f| f.within("separation"))?;
        let [line] = &self.insertion.lines(&flavours(quarks))[..] else {
            return Err(Fault::at(
                "insertion",
                "the two u quarks of a nucleon must be one propagator",
            ));
        };
        let mut own = quarks[line.quark].quark().into_iter();
        own.try_for_each(|own| Sequence::check_change(own, inverter.quark(), &self.operators))
            .map_err(|f| f.within("insertion"))?;
        Smear::settle(&mut self.sink.smear).map_err(|f| f.within("sink"))?;
        LinkSmearing::settle(&mut self.links)?;
        Operator::fit(&self.operators, size)
    }
}

/// For each quark, the number of the first that is the same propagator.
fn flavours(quarks: &[&Propagator]) -> Vec<usize> {
    quarks
        .iter()
        .filter_map(|&quark| quarks.iter().position(|&other| std::ptr::eq(quark, other)))
        .collect()
}

impl Inverter {
    /// The three-point functions of a meson or a nucleon, given the propagators of its two or three `quarks`
    /// to a point. This inverter's quark runs from the operator to the sink.
    pub fn three_point(
        &self,
        quarks: &[&Propagator],
        options: &ThreePointOptions,
    ) -> Result<ThreePointFunctions> {
        let (links, poll) = (self.links(), &interruptible(self.links().lattice()));
        if !(2..=3).contains(&quarks.len()) || quarks.iter().any(|quark| quark.is_sink_smeared()) {
            let why = "a three-point function needs two or three propagators whose sinks are not smeared; its `sink` does that";
            return Err(JobError::Input(why.into()));
        }
        quarks[0].require_lattice(links.lattice()).and_then(|()| require_one_source(quarks))?;
        quarks
            .iter()
            .try_for_each(|quark| self.require_links_of("a propagator", quark.link_trace()))?;
        let options = checked(options, |options| options.settle(quarks, self))?;
        let ThreePointOptions {
            separation,
            insertion,
            momentum,
            diquark,
            sink: Sink { smear },
            ..
        } = options;
        let sequence = Sequence {
            channel: options.channel.unwrap_or_default(),
            diquark,
            insertion,
            separation,
            momentum,
        };

        let smeared = |smearing: Option<LinkSmearing>| {
            smearing.map(|smearing| links.smeared(&smearing, poll)).transpose()
        };
        let (of_sink, of_operators) =
            (smeared(smear.and_then(|smear| smear.links))?, smeared(options.links)?);
        let (of_sink, flavours, mut at_sink) =
            (of_sink.as_ref().unwrap_or(links), flavours(quarks), HashMap::new());
        for quark in insertion.lines(&flavours)[0].spectators() {
            if let Some(smear) = smear.filter(|_| !at_sink.contains_key(&quark)) {
                let smear = smear.reversed_if(insertion == Insertion::Quark);
                at_sink.insert(quark, quarks[quark].duplicate()?.smeared_on(of_sink, smear, poll)?);
            }
        }
        let with = Ingredients {
            to_point: &|quark| quarks[quark],
            to_sink: &|quark| at_sink.get(&quark).unwrap_or(quarks[quark]),
            inverter: &|_| self,
            smear: smear.map(|smear| (smear, of_sink)),
            links: of_operators.as_ref().unwrap_or(links),
        };
        sequence.measure(
            &flavours,
            &with,
            (&options.operators, &options.transfers),
            "the hadron",
            poll,
        )
    }

    /// The quark's loops. The noise follows from the `seed` and the links.
    pub fn loops(&self, options: &LoopOptions, seed: u64) -> Result<Vec<Loop>> {
        let (links, poll) = (self.links(), &interruptible(self.links().lattice()));
        let size = links.lattice().geometry().size();
        let options = checked(options, |options| {
            LinkSmearing::settle(&mut options.links)?;
            options.estimator().suits(&options.operators, self.quark())?;
            Operator::fit(&options.operators, size).and_then(|()| options.estimator().fits(size))
        })?;
        let fat = options.links.map(|smearing| links.smeared(&smearing, poll)).transpose()?;
        let key = Key::new(seed, "loop noise", &links.fingerprint()?);
        options.estimator().measure(
            self,
            (&options.operators, &options.transfers),
            fat.as_ref().unwrap_or(links),
            key,
            poll,
        )
    }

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
