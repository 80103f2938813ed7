//! Taking a quark's propagator from a file, in place of a solve. Everything here is collective.
//!
//! A file does not say reliably what made it. The Dirac equation does: it holds only for the right
//! links, quark, source and convention.

use std::path::Path;
use std::time::Instant;

use num_complex::Complex64;
use tracing::warn;

use super::file::{Convention, OpenFile};
use super::inverter::Inverter;
use super::placed::PlacedSource;
use super::propagator::{Propagator, SolveStatistics};
use super::source::quark_slices;
use crate::dirac::Spinor;
use crate::error::{Result, interruptible};
use crate::lattice::Parity;
use crate::measure::{self, COLUMNS};

/// The residual that a file may have whatever the quark's tolerance, since other programs solve to
/// 10⁻⁶ or store 32 bits. A κ that is wrong in its fifth digit gives more.
const LARGEST_RESIDUAL: f64 = 1e-5;

/// A time slice whose residual is a larger part of it counts as unresolved.
const LARGEST_ON_A_SLICE: f64 = 1e-3;

/// The method in the statistics of a loaded propagator.
const METHOD: &str = "file";

/// How columns miss the Dirac equation.
struct Miss {
    /// |η − D S| / |η| of the worst column.
    residual: f64,
    /// On each time slice, |η − D S| and |S| of all columns together.
    slices: Vec<[f64; 2]>,
}

impl SolveStatistics {
    /// Whether they are of a file that was taken although it solves another equation.
    pub(crate) fn is_unverified(&self) -> bool {
        self.method == METHOD && self.residual > LARGEST_RESIDUAL
    }
}

impl Inverter {
    /// The propagator from `source` that a file of either layout holds.
    ///
    /// If `verify` is set, a file is refused unless it solves this quark's Dirac equation. Unit links
    /// may only lend their lattice to the file of another program, which then needs no verifying.
    pub fn load_propagator(
        &self,
        path: &Path,
        source: &PlacedSource,
        convention: Convention,
        verify: bool,
    ) -> Result<Propagator> {
        convention.suits(self.quark())?;
        let (start, lattice) = (Instant::now(), self.links().lattice());
        let file = OpenFile::open(path, lattice.comm())?;
        let field = source.field(self.links())?;
        let read = |convention| -> Result<_> {
            let columns = file.columns(lattice, convention, self.quark().m0())?;
            Ok((self.miss(&columns, &field)?, columns))
        };
        let (miss, mut columns) = read(convention)?;
        let residual = miss.residual;
        let limit = LARGEST_RESIDUAL.max(10.0 * self.quark().solver.tolerance);
        let misses = format!("misses the Dirac equation by {residual:.1e}");
        if residual > limit && verify {
            drop(columns);
            let other = convention.other();
            let refuse = |advice: &str| {
                file.refuse(format!("it {misses}, where {limit:.0e} is the limit; {advice}"))
            };
            if other.suits(self.quark()).is_ok() && read(other)?.0.residual <= limit {
                return Err(refuse(&format!("it fits with convention = \"{other}\"")));
            }
            if file.stated().is_some() || self.links().link_trace()? != 1.0 {
                return Err(refuse(
                    "it belongs to other links, another quark or another source, or is smeared at its \
                     sink; correct those, or take it as it is with verify = false",
                ));
            }
            columns = read(convention)?.1;
        }
        let mut unresolved_slices = Vec::new();
        if residual > limit {
            warn!(
                "{} {misses} on these links, and is taken as it is, in the convention {convention}",
                path.display()
            );
        } else {
            unresolved_slices = self.unresolved(&miss, source.position()[3]);
        }
        if let Some(t) = unresolved_slices.first() {
            let count = unresolved_slices.len();
            warn!(
                "{} is not accurate at t = {t}; correlators are wrong on {count} slice(s) or more",
                path.display()
            );
        }
        let statistics = SolveStatistics {
            method: METHOD.into(),
            columns: COLUMNS,
            residual,
            seconds: start.elapsed().as_secs_f64(),
            unresolved_slices,
            ..SolveStatistics::default()
        };
        Ok(self.propagator_of(columns, source, statistics).with_checksums(file.checksums()))
    }

    /// A domain-wall propagator lacks the fifth dimension that its equation needs. So one combination of its
    /// columns is solved for, and the error of that stands for the residual.
    fn miss_of_a_solve(&self, columns: &[Spinor], source: &measure::Source) -> Result<Miss> {
        let [mut eta, mut given] = [(); 2].map(|()| Spinor::zero(self.links().lattice()));
        for (number, column) in columns.iter().enumerate() {
            let phase = Complex64::cis((number * number) as f64);
            let own = source.column(number)?;
            for parity in Parity::BOTH {
                eta.on_mut(parity).add_multiple(phase, own.on(parity))?;
                given.on_mut(parity).add_multiple(phase, column.on(parity))?;
            }
        }
        let poll = &interruptible(eta.lattice());
        let mut error =
            self.solve_every_slice(1, &|_| eta.duplicate(), "verifying a file", poll)?.remove(0);
        let (square, norms) = (error.norm2()?, error.slice_norms()?);
        Parity::BOTH
            .into_iter()
            .try_for_each(|p| error.on_mut(p).add_multiple(-1.0, given.on(p)))?;
        let slices =
            error.slice_norms()?.into_iter().zip(norms).map(|(r, x)| [self.diagonal() * r, x]);
        Ok(Miss {
            residual: (error.norm2()? / square).sqrt().min(f64::MAX),
            slices: slices.collect(),
        })
    }

    /// About the size of D.
    fn diagonal(&self) -> f64 {
        (self.quark().m0() + 4.0).abs()
    }

    fn miss(&self, columns: &[Spinor], source: &measure::Source) -> Result<Miss> {
        if self.quark().is_domain_wall() {
            return self.miss_of_a_solve(columns, source);
        }
        let extent = self.links().lattice().geometry().size()[3];
        let mut miss = Miss { residual: 0.0, slices: vec![[0.0; 2]; extent] };
        for (number, column) in columns.iter().enumerate() {
            let (mut excess, eta) = (self.apply(column)?, source.column(number)?);
            for parity in Parity::BOTH {
                excess.on_mut(parity).add_multiple(-1.0, eta.on(parity))?;
            }
            miss.residual =
                miss.residual.max((excess.norm2()? / eta.norm2()?).sqrt().min(f64::MAX));
            let norms = excess.slice_norms()?.into_iter().zip(column.slice_norms()?);
            for (slice, (r, x)) in miss.slices.iter_mut().zip(norms) {
                *slice = [slice[0].hypot(r), slice[1].hypot(x)];
            }
        }
        Ok(miss)
    }

    /// The slices, counted from the source's at `start`, that the file's solver has left wrong, as most
    /// do far from the source of a heavy quark.
    fn unresolved(&self, miss: &Miss, start: usize) -> Vec<usize> {
        let (extent, diagonal) = (miss.slices.len(), self.diagonal());
        let is_wrong = |t: &usize| {
            let slice = (start + t) % extent;
            let [r, x] = miss.slices[slice];
            quark_slices(extent, self.links().is_open()).contains(&slice)
                && r >= LARGEST_ON_A_SLICE * diagonal * x
        };
        (0..extent).filter(is_wrong).collect()
    }
}
