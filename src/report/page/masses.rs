//! The table of all correlators, and their plots.

use super::html::{element, figure, folded, history, table, tau};
use crate::report::figures::Figures;
use crate::report::plot::{Plot, span};
use crate::report::series::{Curve, Estimate};
use crate::report::spectrum::{Entry, Outcome, PARTNER};

/// Beyond the summary, further correlators and loops are in the tables only.
pub const MOST_PLOTS: usize = 48;

impl Figures {
    pub(super) fn mass_section(&self) -> String {
        if self.entries().next().is_none() {
            return String::new();
        }
        let head = [
            "Channel",
            "Quarks",
            "Source",
            "Sink",
            "Momentum",
            "Mean of",
            "Mass or energy",
            "Window",
            "Amplitude",
            "States",
            "χ²/dof",
            "τ_int",
        ];

        let shown: Vec<_> = self.summarised().collect();
        let others: Vec<_> = self
            .all_entries()
            .filter(|&entry| !shown.iter().any(|&other| std::ptr::eq(other, entry)))
            .collect();
        let plotted = || others.iter().take(MOST_PLOTS).copied();
        let rows = self.all_entries().flat_map(|entry| {
            let partner = entry.partner.iter().map(|partner| row(entry, &partner.outcome, PARTNER));
            [row(entry, &entry.outcome, "")].into_iter().chain(partner)
        });
        let mut html = element("h2", "Masses") + &table(&head, rows);
        html += &folded("Further effective masses", plotted().map(effective_mass));
        html += &folded(
            "Histories",
            shown.iter().copied().chain(plotted()).take(MOST_PLOTS).map(mass_history),
        );
        if others.len() > MOST_PLOTS {
            let text = format!(
                "The first {MOST_PLOTS} are plotted; --channels chooses others, and report.json holds them all."
            );
            html += &element("p", &text);
        }
        html
    }
}

/// The cells of an entry's own `outcome` or its partner's. The `remark` follows the channel.
fn row(Entry { key, members, .. }: &Entry, outcome: &Outcome, remark: &str) -> Vec<String> {
    let direction = if key.is_backward { " backward" } else { "" };
    let mut cells = vec![
        format!("{}{remark}", key.channel),
        key.quarks.join("-"),
        key.source.clone(),
        key.sink.clone(),
        format!("{:?}{direction}", key.momentum),
        members.len().max(1).to_string(),
    ];
    match outcome {
        Outcome::Fitted(fit) => cells.extend([
            fit.estimate.to_string(),
            format!("{} to {}", fit.window[0], fit.window[1]),
            fit.amplitude.as_ref().map(|a| a.estimate().to_string()).unwrap_or_default(),
            fit.states.to_string(),
            format!("{:.2}", fit.chi2_per_dof),
            tau(fit.estimate),
        ]),
        Outcome::Unfitted { .. } => cells.push(outcome.to_string()),
    }
    cells
}

/// What each configuration contributes to a mass or, without a fit, to a slice of the correlator.
fn mass_history(entry: &Entry) -> String {
    if let Some(fit) = entry.fit() {
        return history(&entry.key.to_string(), "mass", &entry.history, Some(fit.estimate));
    }
    let Some(slice) = entry.history_slice else { return String::new() };
    let values = entry.history.iter().map(|value| Some((*value)? / entry.correlator.value[slice]));
    let caption = format!("{}: the correlator at t = {slice}", entry.key);
    history(&caption, "over its mean", &values.collect::<Vec<_>>(), Some(Estimate::exact(1.0)))
}

pub fn effective_mass(entry: &Entry) -> String {
    let title = entry.title();
    let curve = &entry.effective;
    let axis = "effective mass";
    match &entry.partner {
        None if entry.is_quark_mass() => {
            effective_plot(&title, "quark mass", curve, 0, &entry.outcome)
        }
        None => effective_plot(&title, axis, curve, 1, &entry.outcome),
        Some(partner) if partner.is_stronger => {
            effective_plot(&(title + PARTNER), axis, curve, 2, &partner.outcome)
        }
        Some(_) => effective_plot(&title, axis, curve, 2, &entry.outcome),
    }
}

/// A point from the slices t and t + `step` lies between them.
pub fn effective_plot(
    title: &str,
    axis: &'static str,
    effective: &Curve,
    step: u8,
    outcome: &Outcome,
) -> String {
    let mut plot = Plot::of(["t", axis], effective);
    plot.points.iter_mut().for_each(|point| point[0] += f64::from(step) / 2.0);
    let Outcome::Fitted(fit) = outcome else {
        // Points of pure noise would leave no room for the others.
        let known = plot.points.iter().filter(|[_, y, error]| *error < 0.5 * y.abs());
        plot.view = span(known.flat_map(|&[_, y, error]| [y - error, y + error]));
        return figure(&format!("{title}: no fit"), plot);
    };
    let Estimate { value, error, .. } = fit.estimate;
    let [first, last] = fit.window;
    let reach = (0.15 * value.abs()).max(6.0 * error.unwrap_or(0.0));
    plot.view = Some(value - reach..value + 2.0 * reach);
    plot.band = Some((fit.estimate, Some(first as f64..last as f64)));
    figure(&format!("{title}: {}", fit.estimate), plot)
}
