//! The page's charges, and the ratios of its three-point functions.

use super::html::{figure, section, with_folded};
use super::masses::MOST_PLOTS;
use crate::report::derived::charges::Charge;
use crate::report::derived::ratios::{Extraction, Ratio};
use crate::report::figures::Figures;
use crate::report::plot::{Plot, span};
use crate::report::series::Curve;

/// The most ratios that the page lists. `report.json` has all.
const MOST_RATIOS: usize = 200;

impl Figures {
    pub(super) fn structure_sections(&self) -> String {
        [self.charge_section(), self.vector_section(), self.ratio_section()].concat()
    }

    fn charge_section(&self) -> String {
        let (quoted, others): (Vec<_>, Vec<_>) =
            self.derived.charges.iter().partition(|charge| charge.is_quoted());
        let row = |charge: &&Charge| {
            let Charge { hadron, charge, flavour, extraction, over_vector } = charge;
            let over_vector = over_vector.as_ref().map(listed).unwrap_or_default();
            [
                vec![hadron.to_string(), charge.to_string(), flavour.clone()],
                cells(extraction).into(),
                vec![over_vector],
            ]
            .concat()
        };
        let head = [
            "Hadron",
            "Charge",
            "Flavour",
            "Plateau at each T",
            "Summation",
            "Over the vector charge",
        ];
        let shown = quoted.iter().take(MOST_PLOTS);
        let shown: String =
            shown.map(|charge| plateau_plot(&charge.title(), &charge.extraction)).collect();
        let all = || quoted.iter().chain(&others);
        let html = section("Bare charges", &head, all().map(row), &shown);
        let details = all().flat_map(|charge| plots(charge.title(), &charge.extraction));
        with_folded(html, "Ratios and summed ratios", details.take(MOST_PLOTS))
    }

    fn vector_section(&self) -> String {
        let factors = self.derived.z_v.iter();
        let rows =
            factors.map(|z| vec![z.hadron.to_string(), z.flavour.clone(), listed(&z.values)]);
        section("The local vector current", &["From", "Flavour", "Z_V at each T"], rows, "")
    }

    fn ratio_section(&self) -> String {
        let ratios = || self.derived.ratios.iter().take(MOST_RATIOS).map(larger_part);
        let rows = ratios().map(|(title, part)| [vec![title], cells(part).into()].concat());
        let head = ["Ratio", "Plateau at each T", "Summation"];
        let details = ratios().flat_map(|(title, part)| plots(title, part)).take(MOST_PLOTS);
        with_folded(section("Three-point ratios", &head, rows, ""), "Plots", details)
    }
}

/// The part with the signal, and its title.
fn larger_part(Ratio { label, re, im }: &Ratio) -> (String, &Extraction) {
    let size = |part: &Extraction| {
        part.ratios.first().map_or(0.0, |curve| curve.value.iter().map(|y| y.abs()).sum())
    };
    if size(im) > size(re) { (format!("Im {label}"), im) } else { (format!("Re {label}"), re) }
}

fn listed(curve: &Curve) -> String {
    Vec::from_iter(curve.estimates().map(|(t, estimate)| format!("{t}: {estimate}"))).join(", ")
}

fn cells(extraction: &Extraction) -> [String; 2] {
    [
        listed(&extraction.plateaus),
        extraction.summation.map(|slope| slope.to_string()).unwrap_or_default(),
    ]
}

/// The plateaus, beside the band of the summation method.
fn plateau_plot(title: &str, extraction: &Extraction) -> String {
    let band = extraction.summation.map(|slope| (slope, None));
    let plot = Plot { band, ..Plot::of(["T", "plateau"], &extraction.plateaus) };
    let of_band = extraction.summation.map(|slope| [0.0, slope.value, slope.error.unwrap_or(0.0)]);
    let view =
        span(plot.points.iter().chain(&of_band).flat_map(|&[_, y, error]| [y - error, y + error]));
    let legend = if of_band.is_some() { "; the band is the summation" } else { "" };
    figure(&format!("{title}{legend}"), Plot { view, ..plot })
}

/// The ratio at each separation with its plateau, and the summed ratios with their line.
fn plots(title: String, extraction: &Extraction) -> impl Iterator<Item = String> {
    let Extraction { separations, ratios, plateaus, summed, summation, intercept } = extraction;
    let line = summation.zip(*intercept).map(|(slope, intercept)| {
        let curve = summed.t.iter().map(|&t| [t, intercept.value + slope.value * t]).collect();
        (
            format!("{title}: the slope is {slope}"),
            Plot { curve, ..Plot::of(["T", "summed ratio"], summed) },
        )
    });
    let ratios = separations.iter().zip(ratios).map(move |(&separation, ratio)| {
        let t = separation as f64;
        let plateau = plateaus.estimates().find(|&(own, _)| own == t);
        let band = plateau.map(|(_, plateau)| (plateau, Some(t / 3.0..2.0 * t / 3.0)));
        let mut plot = Plot { band, ..Plot::of(["τ", "ratio"], ratio) };
        // On the slices of the source and the sink, contact terms dwarf the rest.
        plot.points.retain(|&[tau, ..]| 0.0 < tau && tau < t);
        (format!("{title}, T = {separation}"), plot)
    });
    ratios.chain(line).map(|(title, plot)| figure(&title, plot))
}
