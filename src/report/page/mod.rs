//! The report as one page that needs no other file and no script.

mod derived;
mod html;
mod masses;
mod structure;

use self::html::{around, element, figure, folded, history, table, tau};
use self::masses::MOST_PLOTS;
use super::figures::Figures;
use super::plot::{Plot, span};
use super::scale::REFERENCE;
use super::series::Estimate;
use super::trajectories::{Observable, Trajectories};
use super::{ChainReport, Report};

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<style>\n",
    include_str!("page.css"),
    "</style>\n",
);

impl Report {
    /// The text of `report.html`.
    pub fn page(&self, title: &str) -> String {
        let about = format!(
            "{}. Numbers without a unit are in lattice units, and errors allow for autocorrelation. latqcd {}.",
            self.ensemble(),
            self.version
        );
        let notes: String = self.notes.iter().map(|note| element("li", note)).collect();
        let deck = element("summary", "The deck as run") + &element("pre", &self.deck);
        [
            HEAD.into(),
            element("title", &format!("latqcd report: {title}")),
            element("h1", title),
            element("p", &about),
            around("ul", &notes),
            self.weight_section(),
            self.chain_section(),
            self.sections().map(|(chain, figures)| sections(chain, figures)).collect(),
            around("details", &deck),
        ]
        .concat()
    }

    fn weight_section(&self) -> String {
        let Some(weights) = &self.weights else { return String::new() };
        let each = Vec::from_iter(weights.history.iter().copied().map(Some));
        let about = format!("All means but those of the trajectories are {}.", weights.sentence());
        let mean = Some(Estimate::exact(1.0));
        let plot = history("Weight of each configuration", "weight over the mean", &each, mean);
        element("h2", "Weights") + &element("p", &about) + &around("section", &plot)
    }

    fn chain_section(&self) -> String {
        if self.chains == 1 {
            return String::new();
        }
        let row = |chain: &ChainReport| {
            let plaquette = chain.plaquette();
            let count = chain.configurations.to_string();
            vec![chain.name.clone(), count, plaquette.to_string(), tau(plaquette)]
        };
        let head = ["Chain", "Configurations", "Plaquette", "τ_int"];
        element("h2", "Chains") + &table(&head, self.per_chain.iter().map(row))
    }
}

/// The figures of all chains together, or of this one.
fn sections(chain: Option<&ChainReport>, figures: &Figures) -> String {
    [
        chain.map(|chain| element("h1", &chain.title())).unwrap_or_default(),
        figures.summary_section(),
        figures.structure_sections(),
        figures.gauge_section(),
        figures.derived_sections(),
        figures.hmc.as_ref().map(hmc_section).unwrap_or_default(),
        figures.mass_section(),
        figures.loop_section(),
    ]
    .concat()
}

impl Figures {
    fn gauge_section(&self) -> String {
        let rows =
            self.averages().map(|(name, mean)| vec![name.into(), mean.to_string(), tau(mean)]);
        let histories = &self.histories;
        let mut figures = history("Plaquette", "plaquette", &histories.plaquette, self.plaquette);
        if let Some(mean) = self.plaquette {
            let updates = settling(["update", "plaquette"], &histories.updates, mean);
            figures += &figure("Plaquette after every update", updates);
        }
        let polyakov = &histories.polyakov_modulus;
        figures += &history("Polyakov loop", "modulus", polyakov, self.polyakov_modulus);
        if let Some(end) = self.flow.t.last() {
            let caption = format!("Topological charge at flow time {end:.2}");
            figures += &history(&caption, "Q", &histories.charge, self.charge);
        }
        figures += &history("t0 on each configuration", "t0/a²", &histories.t0, self.t0);
        figures += &history("w0 on each configuration", "w0/a", &histories.w0, self.w0);
        let band = self.t0.map(|_| (Estimate::exact(REFERENCE), None));
        figures += &figure(
            "Wilson flow",
            Plot { band, joined: true, ..Plot::of(["flow time t", "t² E"], &self.flow) },
        );
        element("h2", "Gauge field")
            + &table(&["", "Mean", "τ_int"], rows)
            + &around("section", &figures)
    }

    fn loop_section(&self) -> String {
        if self.wilson_loops.is_empty() {
            return String::new();
        }
        let rows = (self.wilson_loops.iter()).map(|w| {
            vec![w.r.to_string(), w.t.to_string(), w.estimate.to_string(), tau(w.estimate)]
        });
        let histories = self.wilson_loops.iter().take(MOST_PLOTS).map(|w| {
            history(&format!("r = {}, t = {}", w.r, w.t), "loop", &w.history, Some(w.estimate))
        });
        element("h2", "Wilson loops")
            + &table(&["r", "t", "Mean", "τ_int"], rows)
            + &folded("Histories", histories)
    }
}

fn hmc_section(hmc: &Trajectories) -> String {
    let history = |caption: &str, axis, of: &Observable| {
        figure(caption, settling(["trajectory", axis], &of.history, of.mean))
    };
    let width = (hmc.accepted.len() / 20).max(1);
    let share = |end: usize| {
        let last = &hmc.accepted[end.saturating_sub(width)..end];
        Some(last.iter().filter(|&&accepted| accepted).count() as f64 / last.len() as f64)
    };
    let shares: Vec<_> = (1..=hmc.accepted.len()).map(share).collect();
    let acceptance = Plot::history(["trajectory", "acceptance"], &shares, hmc.acceptance);
    let mut figures = history("Energy violation", "ΔH", &hmc.delta_h)
        + &figure(&format!("Acceptance of the last {width} trajectories"), acceptance);
    let mut rows = Vec::from(hmc.averages().map(|(name, mean)| (name.to_string(), mean)));
    let terms = hmc.terms.iter().flat_map(|term| {
        [
            ("force", &term.force),
            ("largest force", &term.max_force),
            ("iterations", &term.iterations),
        ]
        .map(|(axis, of)| (&term.name, axis, of))
    });
    let spectra = hmc.spectra.iter().flat_map(|s| {
        [("smallest singular value", &s.smallest), ("largest singular value", &s.largest)]
            .map(|(axis, of)| (&s.quark, axis, of))
    });
    for (name, axis, of) in terms.chain(spectra).filter(|(.., of)| of.mean.value != 0.0) {
        let caption = format!("{name}: {axis}");
        figures += &history(&caption, axis, of);
        rows.push((caption, of.mean));
    }
    let rows = rows.into_iter().map(|(name, mean)| vec![name, mean.to_string(), tau(mean)]);
    let about =
        format!("Means over {} trajectories, with τ_int in trajectories.", hmc.trajectories);
    element("h2", "Trajectories")
        + &element("p", &about)
        + &table(&["", "Mean", "τ_int"], rows)
        + &around("section", &figures)
}

/// A history on the scale of its later values, which its start may leave.
fn settling(axes: [&'static str; 2], values: &[f64], mean: Estimate) -> Plot {
    let settled = span(values.iter().skip(values.len() / 4).copied());
    let view = settled.map(|r| 2.0 * r.start - r.end..2.0 * r.end - r.start);
    Plot { view, ..Plot::history(axes, &Vec::from_iter(values.iter().copied().map(Some)), mean) }
}
