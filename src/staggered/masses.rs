//! Solving for several masses at once.
//!
//! With K = m² − H², the even part of D⁻¹ b is m K⁻¹ b_e − K⁻¹ H b_o. Neither b_e nor H b_o knows the mass, so one
//! multi-shift solve serves all. Those of all columns are the layers of its one field, and so share the links.

use super::Staggered;
use crate::lattice::Field;
use crate::runtime::Result;
use crate::sea::SeaOperator;
use crate::solver::{Progress, QuarkField, Report, Settings, SolveError};

/// Iterations beyond this tolerance gain nothing.
const FINEST: f64 = 1e-15;

/// For each of the rising `masses`, the even parts of the solutions for these `sources`. Collective.
pub fn even_parts(
    operator: &Staggered,
    masses: &[f64],
    sources: &[QuarkField],
    settings: Settings,
    progress: Progress,
) -> Result<(Vec<Vec<Field>>, Report), SolveError> {
    let lightest = operator.with_mass(masses[0]);
    // Each layer has its column, and whether it comes from the even sites. Its residual is then m times D's.
    let mut layers = Vec::new();
    let mut origins = Vec::new();
    let mut least = f64::INFINITY;
    for (column, QuarkField([even, odd])) in sources.iter().enumerate() {
        let squares = [even.norm2()?, odd.norm2()?];
        least = least.min((squares[0] + squares[1]).sqrt());
        let mut scaled = even.zeros_like();
        scaled.add_multiple(masses[0], even)?;
        for (layer, is_even) in [(scaled, true), (lightest.hopped(-1.0, odd)?, false)] {
            if squares[usize::from(!is_even)] > 0.0 {
                layers.push(layer);
                origins.push((column, is_even));
            }
        }
    }
    let b = Field::stacked(&std::mem::take(&mut layers))?;
    // The two layers of a column may add their residuals.
    let tolerance = 0.7 * settings.tolerance * masses[0] * least / b.norm2()?.sqrt();
    let settings = Settings { tolerance: tolerance.max(FINEST), ..settings };
    let solver =
        (&lightest as &dyn SeaOperator).multi_shift(settings, b.lattice().device().is_gpu())?;
    let shifts = Vec::from_iter(masses.iter().map(|m| (m - masses[0]) * (m + masses[0])));
    let (solutions, report) = solver.approach(&shifts, &b, progress)?;

    let parts = |(solution, mass): (Field, &f64)| -> Result<Vec<Field>> {
        let mut parts = Vec::from_iter(sources.iter().map(|source| source.0[0].zeros_like()));
        for (layer, &(column, is_even)) in origins.iter().enumerate() {
            let factor = if is_even { mass / masses[0] } else { 1.0 };
            parts[column].add_multiple(factor, &solution.layer(layer)?)?;
        }
        Ok(parts)
    };
    Ok((solutions.into_iter().zip(masses).map(parts).collect::<Result<_>>()?, report))
}
