//! Three-point functions, by a sequential solve through the sink. Everything here is collective.

use num_complex::Complex64;

use super::channel::Channel;
use super::inverter::Inverter;
use super::operators::Operator;
use super::propagator::Propagator;
use super::quark::Quark;
use super::smear::Smear;
use super::source::quark_slices;
use crate::dirac::Spinor;
use crate::error::{JobError, Poll, Result};
use crate::gauge::Gauge;
use crate::measure::{
    self, COLUMNS, Correlators, Diquark, Hadron, Insertion, Line, Projection, Wave,
};
use crate::params::{Checked, Fault, nearest, quote};
use crate::progress::timed;
use crate::runtime;

const NUCLEONS: [&str; 5] = ["nucleon", "nucleon_up", "nucleon_x", "nucleon_y", "nucleon_z"];

/// All that decides a sequential source, but for the quarks and the sink's smearing.
#[derive(Clone, Debug)]
pub struct Sequence {
    pub channel: String,
    /// `None` for a meson.
    pub diquark: Option<Diquark>,
    pub insertion: Insertion,
    pub separation: usize,
    pub momentum: [i32; 3],
}

/// The three-point functions of one sink.
#[derive(Clone, Debug)]
pub struct ThreePointFunctions {
    /// The two-point function at the separation.
    pub two_point: Complex64,
    /// For a polarised channel, whose own vanishes on average, that of the unpolarised nucleon.
    pub unpolarised: Option<Complex64>,
    /// In the order of each operator's values.
    pub transfers: Vec<[i32; 3]>,
    /// By their names, as `[transfer][τ]` from the source's slice on.
    pub operators: Vec<(String, Correlators)>,
}

/// What a sequential solve works with.
pub struct Ingredients<'a> {
    /// A quark's propagator to a point, for the lines, and to the sink, for their spectators.
    pub to_point: &'a dyn Fn(usize) -> &'a Propagator,
    pub to_sink: &'a dyn Fn(usize) -> &'a Propagator,
    /// For a line, the quark between the operator and the sink.
    pub inverter: &'a dyn Fn(usize) -> &'a Inverter,
    /// The sink's smearing, and its links.
    pub smear: Option<(Smear, &'a Gauge)>,
    /// Those of derivatives and Wilson lines.
    pub links: &'a Gauge,
}

impl Sequence {
    /// The diquark of a hadron of this many `quarks`, with its default.
    pub fn diquark(given: Option<Diquark>, quarks: usize) -> Checked<Option<Diquark>> {
        match (quarks, given) {
            (2, Some(_)) => Err(Fault::at("diquark", "a meson has no diquark")),
            (2, None) => Ok(None),
            _ => Ok(given.or(Some(Diquark::Full))),
        }
    }

    pub fn default_channel(quarks: usize) -> &'static str {
        if quarks == 2 { "pion" } else { NUCLEONS[0] }
    }

    /// Refuses a channel that a hadron of this many `quarks` does not have.
    pub fn check_channel(channel: &str, quarks: usize) -> Checked<()> {
        if quarks == 2 {
            return match Channel::lookup(channel) {
                Ok(channel) => channel.require_spins(),
                Err(_) if channel == "all" => Err(Fault::new("each channel takes its own solves")
                    .help("list those that you need")),
                Err(why) => {
                    let (message, help) = why.split_once('\n').expect("it has advice");
                    Err(Fault::new(message).help(help))
                }
            };
        }
        if NUCLEONS.contains(&channel) {
            return Ok(());
        }
        let choices = || format!("the choices are {}", NUCLEONS.join(", "));
        let help = nearest(channel, &NUCLEONS)
            .map_or_else(choices, |near| format!("did you mean `{near}`?"));
        Err(Fault::new(format!("three quarks have no three-point channel {}", quote(channel)))
            .help(help))
    }

    /// The insertions of a hadron of this many quarks.
    pub fn insertions(quarks: usize) -> [Insertion; 2] {
        if quarks == 2 {
            [Insertion::Quark, Insertion::Antiquark]
        } else {
            [Insertion::U, Insertion::D]
        }
    }

    pub fn check_insertion(insertion: Insertion, quarks: usize) -> Checked<()> {
        let [one, other] = Self::insertions(quarks);
        let refusal = || {
            Fault::new(format!(
                "a hadron of {quarks} quarks takes \"{one}\" and \"{other}\", not \"{insertion}\""
            ))
        };
        [one, other].contains(&insertion).then_some(()).ok_or_else(refusal)
    }

    /// Refuses a separation that leaves the lattice, from a source on the slice `start` or an earlier one.
    pub fn check_separation(
        separation: usize,
        start: usize,
        slices: usize,
        is_open: bool,
        is_dirichlet: bool,
    ) -> Checked<()> {
        if separation >= slices {
            return Err(Fault::new(format!(
                "a separation of {separation} is past the lattice's {slices} time slices"
            ))
            .help(format!("the largest is {}", slices - 1)));
        }
        if (is_open || is_dirichlet)
            && !quark_slices(slices, is_open).contains(&(start + separation))
        {
            let place = if is_open {
                "on or past the open boundary at"
            } else {
                "past the quarks' Dirichlet boundary after"
            };
            let message = format!(
                "a sink {separation} slices after a source at t = {start} lies {place} t = {}",
                slices - 1
            );
            return Err(Fault::new(message)
                .help("take a smaller separation, or give the source an earlier slice"));
        }
        Ok(())
    }

    /// Refuses a quark `to` that cannot go on from the line of the quark `from`.
    pub fn check_change(from: &Quark, to: &Quark, operators: &[Operator]) -> Checked<()> {
        for quark in [from, to] {
            quark.require_spin("three-point functions")?;
            Operator::suit(operators, quark)?;
        }
        if from.boundary != to.boundary {
            return Err(Fault::new(
                "the quarks on the two sides of the operator have different boundaries",
            )
            .help("give them one boundary; they may differ in twist"));
        }
        let hops = |quark: &Quark| (quark.links, quark.anisotropy.nu / quark.anisotropy.xi0);
        let is_ambiguous = |operator: &&Operator| {
            !operator.bilinear.is_local()
                && (from.twist != to.twist || !operator.has_links() && hops(from) != hops(to))
        };
        let Some(Operator { name, .. }) = operators.iter().find(is_ambiguous) else {
            return Ok(());
        };
        Err(Fault::new(format!(
            "the quarks on the two sides of `{name}` would give it different links"
        ))
        .help("between quarks that differ in twist, links or anisotropy, take local operators"))
    }

    fn hadron(&self) -> Hadron {
        let meson = || {
            Channel::named(&self.channel).map(|c| Hadron::Meson { sink: c.sink, source: c.source })
        };
        let hadron =
            self.diquark.map_or_else(meson, |diquark| Hadron::nucleon(&self.channel, diquark));
        hadron.expect("the channel has been checked")
    }

    /// The columns that each line solves for.
    pub fn columns(&self) -> usize {
        self.hadron().columns()
    }

    /// Solves for each line of a hadron with these `flavours`, and inserts the operators. The log calls the
    /// hadron `name`.
    pub fn measure(
        &self,
        flavours: &[usize],
        with: &Ingredients,
        operators: &[Operator],
        transfers: &[[i32; 3]],
        name: &str,
        poll: Poll,
    ) -> Result<ThreePointFunctions> {
        let lines = self.insertion.lines(flavours);
        let first = (with.to_point)(lines[0].quark);
        let (lattice, position) = (first.lattice(), first.position());
        let sign = self.boundary_sign(&lines[0], with);
        let opposite = Vec::from_iter(transfers.iter().map(|q| q.map(|n| -n)));
        let bilinears = Vec::from_iter(operators.iter().map(|operator| operator.bilinear));
        let is_polarised = NUCLEONS[2..].contains(&self.channel.as_str());
        let unpolarised =
            is_polarised.then(|| Self { channel: NUCLEONS[0].into(), ..self.clone() });
        let two_point_of = |sequence: &Self| -> Result<Complex64> {
            let parts = lines.iter().map(|line| sequence.two_point(line, with));
            Ok(parts.sum::<Result<Complex64, _>>()? * sign / self.insertion.multiplicity())
        };
        let two_point = two_point_of(self)?;
        let unpolarised = unpolarised.as_ref().map(two_point_of).transpose()?;
        let mut sums = Vec::new();
        for line in &lines {
            let stage = format!("solving through the sink of {name}");
            let (solution, _) =
                timed(lattice.device(), &stage, || self.solve(line, with, &stage, poll))?;

            let mut sides = [&solution[..], (with.to_point)(line.quark).columns()];
            if self.insertion == Insertion::Antiquark {
                sides.reverse();
            }
            let links =
                (with.inverter)(line.quark).operator_links(with.links).expect("the quark has spin");
            timed(lattice.device(), &format!("inserting the operators into {name}"), || {
                let projection = &mut Projection::new(lattice, position, &opposite)?;
                sums.resize(operators.len(), projection.zeros());
                let found = measure::bilinears(sides, &bilinears, links, projection, poll)?;
                sums.iter_mut()
                    .zip(&found)
                    .for_each(|(sum, term)| measure::add_multiple(sum, sign, term));
                Ok(())
            })?;
        }
        if !sums.iter().flatten().flatten().all(|value| value.is_finite()) {
            let why = "a three-point function is not finite; if it is smeared, take more steps or a smaller width";
            return Err(JobError::Failed(why.into()));
        }
        let names = operators.iter().map(|operator| operator.name.clone());
        Ok(ThreePointFunctions {
            two_point,
            unpolarised,
            transfers: transfers.into(),
            operators: names.zip(sums).collect(),
        })
    }

    /// Past the last slice, all three quarks of a nucleon have crossed the boundary.
    fn boundary_sign(&self, line: &Line, with: &Ingredients) -> f64 {
        let own = (with.to_point)(line.quark);
        let slices = own.lattice().geometry().size()[3];
        if self.diquark.is_none() || own.position()[3] + self.separation < slices {
            return 1.0;
        }
        let others = line.spectators().take(2).map(|quark| (with.to_sink)(quark));
        others.chain([own]).map(|quark| f64::from(quark.time_boundary)).product()
    }

    /// One column of a line's sequential source.
    fn source(&self, line: &Line, with: &Ingredients, column: usize) -> runtime::Result<Spinor> {
        let own = (with.to_point)(line.quark);
        let slice = (own.position()[3] + self.separation) % own.lattice().geometry().size()[3];
        let sink = (slice, Wave::in_space(self.momentum, own.position()));
        let mut source =
            [line.source(self.hadron(), &|quark| (with.to_sink)(quark).columns(), sink, column)?];
        if let Some((smear, links)) = with.smear {
            let smearing = smear.reversed_if(self.insertion == Insertion::Antiquark).smearing();
            smearing.apply::<runtime::Error>(links, &mut source, Some(slice), &|| Ok(()))?;
        }
        let [source] = source;
        Ok(source)
    }

    /// A line's source times its own propagator, which is the two-point function for each of its places.
    fn two_point(&self, line: &Line, with: &Ingredients) -> runtime::Result<Complex64> {
        let own = (with.to_point)(line.quark).columns();
        let mut sum = Complex64::ZERO;
        for column in 0..self.columns() {
            let [even, odd] = self.source(line, with, column)?.times_gamma5()?.0;
            for psi in own[column..].iter().step_by(self.columns()) {
                sum += even.dot(&psi.0[0])? + odd.dot(&psi.0[1])?;
            }
        }
        Ok(if self.insertion == Insertion::Antiquark { sum.conj() } else { sum })
    }

    /// A line's sequential propagator.
    fn solve(
        &self,
        line: &Line,
        with: &Ingredients,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Spinor>> {
        // The contraction conjugates it, which flips a twisted mass.
        let inverter = (with.inverter)(line.quark).conjugate(poll)?;
        let source = |column| self.source(line, with, column);
        let mut solution = inverter.solve_every_slice(self.columns(), &source, stage, poll)?;
        for n in self.columns()..COLUMNS {
            solution.push(solution[n - self.columns()].duplicate()?);
        }
        Ok(solution)
    }
}
