//! Plots as SVG. They hold no text of the user's: names go in the captions.

use std::error::Error;
use std::ops::Range;

use plotters::prelude::*;

use super::series::{Curve, Estimate};

/// Twice the size on the page, since plotters rounds to whole units.
const SIZE: (u32, u32) = (880, 520);
/// A longer history is thinned.
const MOST_POINTS: usize = 2000;

const INK: RGBColor = RGBColor(31, 95, 160);
const BAND: RGBColor = RGBColor(214, 96, 30);

#[derive(Default)]
pub struct Plot {
    /// The names of the axes.
    pub axes: [&'static str; 2],
    /// x, y and the error of y.
    pub points: Vec<[f64; 3]>,
    /// Whether the points are joined by a line, instead of being marked.
    pub joined: bool,
    /// A value with its error, over a range of x or over all.
    pub band: Option<(Estimate, Option<Range<f64>>)>,
    /// A fitted line, as x and y.
    pub curve: Vec<[f64; 2]>,
    /// The values of y to show, if not all.
    pub view: Option<Range<f64>>,
}

impl Plot {
    pub fn of(axes: [&'static str; 2], curve: &Curve) -> Self {
        let point = |i: usize| [curve.t[i], curve.value[i], curve.error[i].unwrap_or(0.0)];
        Self { axes, points: (0..curve.t.len()).map(point).collect(), ..Self::default() }
    }

    /// Values against their place, counted from 1.
    pub fn history(axes: [&'static str; 2], values: &[Option<f64>], mean: Estimate) -> Self {
        let kept = values.iter().enumerate().step_by(values.len().div_ceil(MOST_POINTS).max(1));
        let points = kept.filter_map(|(i, &y)| Some([i as f64 + 1.0, y?, 0.0])).collect();
        Self { axes, points, joined: true, band: Some((mean, None)), ..Self::default() }
    }

    /// None if there is nothing to show.
    pub fn svg(mut self) -> Option<String> {
        // Within this size, ranges and their ticks cannot overflow.
        self.points.retain(|point| point.iter().all(|number| number.abs() < 1e100));
        self.curve.retain(|point| point.iter().all(|number| number.abs() < 1e100));
        let x = padded(span(
            self.points.iter().map(|point| point[0]).chain(self.curve.iter().map(|point| point[0])),
        )?);
        let ends = self.points.iter().flat_map(|&[_, y, error]| [y - error, y + error]);
        let ends = ends.chain(self.curve.iter().map(|point| point[1]));
        let y = padded(self.view.clone().or(span(ends))?);
        let mut svg = String::new();
        self.draw(&mut svg, x, y).expect("drawing into text cannot fail");
        Some(svg)
    }

    fn draw(&self, svg: &mut String, x: Range<f64>, y: Range<f64>) -> Result<(), Box<dyn Error>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = (ChartBuilder::on(&area).margin(18).margin_right(36))
            .x_label_area_size(74)
            .y_label_area_size(136)
            .build_cartesian_2d(x.clone(), y.clone())?;
        let is_whole =
            self.points.len() > 1 && self.points.iter().all(|point| point[0].fract() == 0.0);
        let x_tick = |x: &f64| {
            Some(tick(x)).filter(|text| !(is_whole && text.contains('.'))).unwrap_or_default()
        };
        (chart.configure_mesh().x_desc(self.axes[0]).y_desc(self.axes[1]))
            .x_labels(9)
            .y_labels(7)
            .x_label_formatter(&x_tick)
            .y_label_formatter(&tick)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 28))
            .draw()?;

        let inside = |value: f64| value.max(y.start).min(y.end);
        if let Some((Estimate { value, error, .. }, over)) = self.band.clone() {
            let Range { start, end } = over.unwrap_or(x);
            let error = error.unwrap_or(0.0);
            let corners = [(start, inside(value - error)), (end, inside(value + error))];
            chart.draw_series([Rectangle::new(corners, BAND.mix(0.25).filled())])?;
            let line = vec![(start, inside(value)), (end, inside(value))];
            chart.draw_series([PathElement::new(line, BAND.stroke_width(2))])?;
        }
        if !self.curve.is_empty() {
            let line: Vec<_> = self.curve.iter().map(|&[x, y]| (x, inside(y))).collect();
            chart.draw_series([PathElement::new(line, BAND.stroke_width(2))])?;
        }
        let pen = INK.stroke_width(2);
        let points = self.points.iter();
        if self.joined && self.points.len() > 1 {
            let line: Vec<_> = points.clone().map(|&[x, y, _]| (x, inside(y))).collect();
            chart.draw_series([PathElement::new(line, pen)])?;
        } else {
            let shown = points.clone().filter(|point| y.contains(&point[1]));
            chart.draw_series(shown.map(|&[x, y, _]| Circle::new((x, y), 5, INK.filled())))?;
        }
        let bars = points.map(|&[x, y, error]| [(x, inside(y - error)), (x, inside(y + error))]);
        chart.draw_series(bars.filter(|[a, b]| a != b).map(|bar| PathElement::new(bar, pen)))?;
        Ok(area.present()?)
    }
}

/// From the least value to the greatest.
pub fn span(values: impl IntoIterator<Item = f64>) -> Option<Range<f64>> {
    let ranges = values.into_iter().filter(|value| value.is_finite()).map(|value| value..value);
    ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}

fn padded(Range { start, end }: Range<f64>) -> Range<f64> {
    let margin = (0.05 * (end - start)).max(1e-6 * end.abs()).max(1e-6);
    start - margin..end + margin
}

/// Without the digits that rounding left.
fn tick(value: &f64) -> String {
    ((value * 1e9).round() / 1e9 + 0.0).to_string()
}
