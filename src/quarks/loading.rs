//! Taking a quark's propagator from a file, in place of a solve. Everything here is collective.
//!
//! A file does not say reliably what made it. The Dirac equation does: it holds only for the right
//! links, quark, source and convention.

use std::path::Path;
use std::time::Instant;

use tracing::warn;

use super::file::{Convention, OpenFile};
use super::inverter::Inverter;
use super::placed::PlacedSource;
use super::propagator::{Propagator, SolveStatistics};
use crate::dirac::Spinor;
use crate::error::Result;
use crate::lattice::Parity;
use crate::measure::{self, COLUMNS};

/// The residual that a file may have whatever the quark's tolerance, since other programs solve to
/// 10⁻⁶ or store 32 bits. A κ that is wrong in its fifth digit gives more.
const LARGEST_RESIDUAL: f64 = 1e-5;

impl Inverter {
    /// The propagator from `source` that a file of either layout holds.
    ///
    /// If `verify` is set, a file is refused unless it solves this quark's Dirac equation. Unit links
    /// only lend their lattice to the file of another program.
    pub fn load_propagator(
        &self,
        path: &Path,
        source: &PlacedSource,
        convention: Convention,
        verify: bool,
    ) -> Result<Propagator> {
        let (start, lattice) = (Instant::now(), self.links().lattice());
        let file = OpenFile::open(path, lattice.comm())?;
        let field = source.field(self.links())?;
        let read = |convention| -> Result<_> {
            let columns = file.columns(lattice, convention, self.quark().m0())?;
            Ok((self.residual(&columns, &field)?, columns))
        };
        let (residual, columns) = read(convention)?;
        let limit = LARGEST_RESIDUAL.max(10.0 * self.quark().solver.tolerance);
        if residual > limit {
            let misses = format!("misses the Dirac equation by {residual:.1e}");
            if verify && (file.is_ours() || self.links().link_trace()? != 1.0) {
                drop(columns);
                let other = convention.other();
                let advice = match read(other)?.0 <= limit {
                    true => format!("it fits with convention = \"{other}\""),
                    false => "it belongs to other links, another quark or another source, or is \
                              smeared at its sink; correct those, or take it as it is with verify = false"
                        .into(),
                };
                return Err(
                    file.refuse(format!("it {misses}, where {limit:.0e} is the limit; {advice}"))
                );
            }
            warn!("{} {misses} on these links, and is taken as it is", path.display());
        }
        let statistics = SolveStatistics {
            method: "file".into(),
            columns: COLUMNS,
            residual,
            seconds: start.elapsed().as_secs_f64(),
            ..SolveStatistics::default()
        };
        Ok(self.propagator_of(columns, source, statistics).with_checksums(file.checksums()))
    }

    /// |η − D S| / |η| of the worst column.
    fn residual(&self, columns: &[Spinor], source: &measure::Source) -> Result<f64> {
        let mut worst = 0.0f64;
        for (number, column) in columns.iter().enumerate() {
            let (mut excess, eta) = (self.apply(column)?, source.column(number)?);
            for parity in Parity::BOTH {
                excess.on_mut(parity).add_multiple(-1.0, eta.on(parity))?;
            }
            worst = worst.max((excess.norm2()? / eta.norm2()?).sqrt().min(f64::MAX));
        }
        Ok(worst)
    }
}
