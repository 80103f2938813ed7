//! The page's summary, and its sections of derived numbers.

use super::html::{figure, folded, section, with_folded};
use super::masses::{MOST_PLOTS, effective_mass, effective_plot};
use crate::report::derived::gevp::{Gevp, Outcome};
use crate::report::derived::hadrons::Hadron;
use crate::report::derived::potential::Potential;
use crate::report::derived::units::Energy;
use crate::report::figures::Figures;
use crate::report::plot::Plot;
use crate::report::series::Curve;

/// The cells of a number in lattice units and, if there are any, in MeV.
fn cells(energy: &Energy) -> impl Iterator<Item = String> {
    [energy.estimate].into_iter().chain(energy.mev).map(|estimate| estimate.to_string())
}

impl Figures {
    /// These columns, and one for MeV if there are physical units.
    fn head<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        names.iter().copied().chain(self.derived.physical.as_ref().map(|_| "MeV")).collect()
    }

    /// Every hadron of every set of quarks, once.
    pub(super) fn summary_section(&self) -> String {
        let row = |Hadron { hadron, key, at_rest, mass, reason }: &Hadron| {
            let hadron =
                if *at_rest { hadron.clone() } else { format!("{hadron}, moving: its energy") };
            let from = format!("{}, {} to {}{}", key.channel, key.source, key.sink, key.remarks());
            let values = mass
                .iter()
                .flat_map(cells)
                .chain(reason.iter().map(|why| format!("no fit: {why}")));
            [key.quarks.join("-"), hadron, from].into_iter().chain(values).collect()
        };
        let head = self.head(&["Quarks", "Hadron", "Most precisely from", "Mass"]);
        let figures: String = self.summarised().map(effective_mass).collect();
        section("Hadrons", &head, self.derived.hadrons.iter().map(row), &figures)
    }

    pub(super) fn derived_sections(&self) -> String {
        let potential = self.derived.potential.as_ref().map(potential_section).unwrap_or_default();
        [
            self.constants_section(),
            self.critical_section(),
            self.splitting_section(),
            self.dispersion_section(),
            self.gevp_section(),
            potential,
        ]
        .concat()
    }

    fn constants_section(&self) -> String {
        let rows = self.derived.decay_constants.iter().map(|f| {
            let current = [
                if f.renormalised { "renormalised" } else { "bare" },
                if f.improved { ", improved" } else { "" },
            ];
            [f.key.to_string(), current.concat()].into_iter().chain(cells(&f.constant)).collect()
        });
        section("Decay constants", &self.head(&["Correlator", "Current", "f"]), rows, "")
    }

    fn critical_section(&self) -> String {
        let lines = &self.derived.critical_kappa;
        let rows = lines.iter().map(|line| {
            vec![
                line.from.into(),
                line.quarks.join(", "),
                line.kappa.to_string(),
                line.mass.to_string(),
            ]
        });
        let figures = lines.iter().map(|line| {
            let zero = line.mass.value;
            let last = line.points.t[line.points.t.len() - 1];
            let curve = vec![[zero, 0.0], [last, line.slope.value * (last - zero)]];
            figure(
                &format!("κ_c = {}", line.kappa),
                Plot { curve, ..Plot::of(["bare mass", line.from], &line.points) },
            )
        });
        let head = ["From", "Quarks", "κ_c", "Bare mass"];
        section("Critical hopping parameter", &head, rows, &figures.collect::<String>())
    }

    fn splitting_section(&self) -> String {
        let rows = self.derived.splittings.iter().map(|s| {
            let names = [0, 1].map(|n| format!("{} {}", s.hadrons[n], s.quarks[n].join("-")));
            names.into_iter().chain(cells(&s.difference)).collect()
        });
        section("Mass splittings", &self.head(&["Mass of", "Less that of", "Difference"]), rows, "")
    }

    fn dispersion_section(&self) -> String {
        let relations = &self.derived.dispersion;
        let rows = relations.iter().map(|d| {
            [d.key.to_string(), d.c_squared.to_string()]
                .into_iter()
                .chain(d.mass.iter().flat_map(cells))
                .collect()
        });
        let figures = relations.iter().take(MOST_PLOTS).map(|d| {
            let at =
                |mass: Energy, p2: f64| [p2, mass.estimate.value.powi(2) + d.c_squared.value * p2];
            let curve = d
                .mass
                .iter()
                .flat_map(|&mass| [0.0, d.points.t[d.points.t.len() - 1]].map(|p2| at(mass, p2)));
            figure(
                &d.key.to_string(),
                Plot { curve: curve.collect(), ..Plot::of(["p²", "E²"], &d.points) },
            )
        });
        let html = section("Dispersion relation", &self.head(&["From", "c²", "Mass"]), rows, "");
        with_folded(html, "Plots", figures)
    }

    fn gevp_section(&self) -> String {
        let problems = &self.derived.gevp;
        let head = self.head(&["Hadron", "Sources", "t₀", "Level", "Energy"]);
        let html = section("Excited states", &head, problems.iter().flat_map(gevp_rows), "");
        let figures = problems.iter().flat_map(Gevp::levels).take(MOST_PLOTS).map(effective_mass);
        with_folded(html, "Plots", figures)
    }
}

/// One for each level, or one with the reason why there are none.
fn gevp_rows(gevp: &Gevp) -> Vec<Vec<String>> {
    let Gevp { quarks, channel, momentum, sources, outcome, .. } = gevp;
    let labels = [format!("{channel} {} {momentum:?}", quarks.join("-")), sources.join(", ")];
    let (t0, levels) = match outcome {
        Outcome::Solved { t0, levels, .. } => (t0, levels),
        Outcome::Unsolved { reason } => {
            return vec![labels.into_iter().chain([reason.clone()]).collect()];
        }
    };
    let rows = levels.iter().enumerate().map(|(n, level)| {
        let mut cells = labels.to_vec();
        cells.extend([t0.to_string(), n.to_string(), level.outcome.to_string()]);
        cells.extend(level.mev.map(|mev| mev.to_string()));
        cells
    });
    rows.collect()
}

fn potential_section(potential: &Potential) -> String {
    let points = &potential.points;
    let rows = points.iter().map(|point| vec![point.r.to_string(), point.outcome.to_string()]);
    let fitted =
        points.iter().filter_map(|point| Some((point.r as f64, point.outcome.fit()?.estimate)));
    let curve = potential.cornell.iter().flat_map(|fit| {
        let distances = (10 * fit.range[0]..=10 * fit.range[1]).map(|tenths| tenths as f64 / 10.0);
        distances
            .map(|r| [r, fit.offset.value - fit.coulomb.value / r + fit.string_tension.value * r])
    });
    let caption = potential.r0.map_or("The potential".into(), |r0| format!("r0/a = {r0}"));
    let whole = figure(
        &caption,
        Plot { curve: curve.collect(), ..Plot::of(["r", "V"], &Curve::of_estimates(fitted)) },
    );
    let plots = points.iter().map(|p| {
        effective_plot(&format!("V({})", p.r), "effective potential", &p.effective, 1, &p.outcome)
    });
    section("Static potential", &["r", "V(r)"], rows, &whole)
        + &folded("Effective potentials", plots)
}
