//! The static potential from Wilson loops, and the scale r₀ at which r² V′(r) = 1.65 (Sommer, 1994).

use std::collections::BTreeSet;
use std::f64::consts::PI;

use rayon::prelude::*;
use serde::Serialize;

use super::{Analysis, LARGEST_MISS};
use crate::report::chains::Table;
use crate::report::decay::Decay;
use crate::report::effective::Effective;
use crate::report::fit::Choice;
use crate::report::quantity::{Quantity, Regression};
use crate::report::series::{Curve, Estimate};
use crate::report::spectrum::Outcome;

/// r² V′(r) at r₀ and at r₁.
const FORCES: [f64; 2] = [1.65, 1.0];

/// Fewer loops in time than this give no effective potentials to fit.
const LEAST_TIMES: usize = 3;

#[derive(Serialize)]
pub struct Potential {
    pub points: Vec<Point>,
    #[serde(flatten)]
    pub cornell: Option<Cornell>,
    pub r0: Option<Estimate>,
    pub r1: Option<Estimate>,
    /// r₀.
    #[serde(skip)]
    pub scale: Option<Quantity>,
}

#[derive(Serialize)]
pub struct Point {
    pub r: usize,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// ln W(r, t)/W(r, t + 1).
    pub effective: Curve,
    /// On all configurations.
    #[serde(skip)]
    energy: Option<Quantity>,
}

/// V(r) = V₀ − e/r + σr.
#[derive(Serialize)]
pub struct Cornell {
    pub range: [usize; 2],
    /// Whether 1/r is the lattice's own Coulomb potential.
    pub tree_level: bool,
    pub offset: Estimate,
    pub coulomb: Estimate,
    pub string_tension: Estimate,
}

pub fn of(analysis: &Analysis, notes: &mut Vec<String>) -> Option<Potential> {
    let ensemble = analysis.ensemble;
    // A longer side is nearer to the other quark's image.
    let longest = ensemble.lattice[..3].iter().min()? / 2;
    let sides: BTreeSet<_> =
        ensemble.wilson_loops.keys().map(|&[r, _]| r).filter(|&r| r <= longest).collect();
    let points: Vec<_> = sides.into_par_iter().filter_map(|r| point(analysis, r)).collect();
    let mut potential = Potential { points, cornell: None, r0: None, r1: None, scale: None };
    if analysis.options.potential.window.is_some() {
        notes.extend(potential.points.iter().find_map(|Point { r, outcome, .. }| {
            Some(format!("potential.window gives no V({r}): {}", outcome.reason()?))
        }));
    }
    if potential.points.iter().any(|point| point.energy.is_some()) {
        notes.extend(potential.fit(analysis).err());
    }
    (!potential.points.is_empty()).then_some(potential)
}

fn point(analysis: &Analysis, r: usize) -> Option<Point> {
    let Analysis { ensemble, chains, options, .. } = analysis;
    let slices = ensemble.lattice[3];
    let loops: Vec<_> = (1..slices).map_while(|t| ensemble.wilson_loops.get(&[r, t])).collect();
    // The loops across an open boundary count as zero.
    let share = |t: usize| if ensemble.open { (slices - t) as f64 / slices as f64 } else { 1.0 };
    let row = |index: usize| {
        let values =
            (1..).zip(&loops).map_while(|(t, table)| Some(table.get(&index)?[0] / share(t)));
        (index, [1.0].into_iter().chain(values).collect::<Vec<_>>())
    };
    let table: Table =
        chains.members().map(row).filter(|(_, row)| row.len() > LEAST_TIMES).collect();
    let columns = Some(chains.columns(&table)).filter(|columns| !columns.is_empty())?;
    let choice = options.potential.window.map(|window| Choice { window, states: 1 });
    let effective = Effective::mass(&columns, Decay::Forward { mirror: f64::INFINITY }, choice);
    let fit = effective.fit().map_err(|failure| failure.to_string());
    let energy = fit.as_ref().ok().map(|fit| chains.spread(&table, fit.mass.clone()));
    Some(Point { r, outcome: fit.into(), effective: effective.curve(), energy })
}

impl Potential {
    /// The error is a note.
    fn fit(&mut self, analysis: &Analysis) -> Result<(), String> {
        let tree_level = analysis.ensemble.physics.has_plain_wilson_lines();
        let automatic = [if tree_level { 2 } else { 3 }, usize::MAX];
        let [first, last] = analysis.options.potential.range.unwrap_or(automatic);
        let inverse = |r: usize| if tree_level { lattice_coulomb(r) } else { 1.0 / r as f64 };
        let within = self.points.iter().filter(|point| (first..=last).contains(&point.r));
        let points: Vec<_> = within
            .filter_map(|p| Some(([1.0, -inverse(p.r), p.r as f64], p.energy.clone()?)))
            .collect();
        let Some(Regression { coefficients, largest_miss }) = Regression::of(&points) else {
            return Err(format!(
                "no r0: it takes the potential at three distances from r = {first} on; measure \
                 larger loops on smeared links"
            ));
        };
        let [offset, coulomb, tension] = coefficients;
        let range = [&points[0], &points[points.len() - 1]].map(|([_, _, r], _)| *r as usize);
        self.cornell = Some(Cornell {
            range,
            tree_level,
            offset: offset.estimate(),
            coulomb: coulomb.estimate(),
            string_tension: tension.estimate(),
        });
        // Nothing is extrapolated.
        let [r0, r1] = FORCES.map(|force| {
            let scale =
                Quantity::of([&coulomb, &tension], |[e, sigma]| ((force - e) / sigma).sqrt());
            scale.filter(|scale| (range[0] as f64..=range[1] as f64).contains(&scale.value()))
        });
        [self.r0, self.r1] = [&r0, &r1].map(|scale| scale.as_ref().map(Quantity::estimate));
        self.scale = r0;
        match largest_miss.filter(|&miss| miss > LARGEST_MISS) {
            _ if self.r0.is_none() => Err(format!(
                "no r0: r²V′ does not reach {} between r = {} and {}; measure larger loops, or widen \
                 potential.range",
                FORCES[0], range[0], range[1]
            )),
            Some(miss) => Err(format!(
                "the potential misses its fit by {miss:.0} errors, so r0 may be biased; narrow potential.range"
            )),
            None => Ok(()),
        }
    }
}

/// 4π times the Green function of the lattice's Laplacian at r sites along an axis, up to a constant.
/// The integral along that axis is done by residues, and the other two by the midpoint rule.
fn lattice_coulomb(r: usize) -> f64 {
    const POINTS: usize = 200;
    let squares: Vec<f64> =
        (0..POINTS).map(|n| 2.0 - 2.0 * (PI * (n as f64 + 0.5) / POINTS as f64).cos()).collect();
    let mode = |square: f64| {
        let energy = (1.0 + square / 2.0).acosh();
        (-(r as f64) * energy).exp() / (2.0 * energy.sinh())
    };
    let sum: f64 = squares.iter().flat_map(|x| squares.iter().map(move |y| mode(x + y))).sum();
    4.0 * PI * sum / (POINTS * POINTS) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lattice_coulomb_potential_steps_as_the_green_function_and_tends_to_one_over_r() {
        // The Laplacian of the Green function at the origin gives G(0) − G(1) = 1/6.
        assert!((lattice_coulomb(0) - lattice_coulomb(1) - 4.0 * PI / 6.0).abs() < 1e-5);
        let far = lattice_coulomb(15) - lattice_coulomb(16);
        assert!((far * 15.0 * 16.0 - 1.0).abs() < 5e-3, "{far}");
    }
}
