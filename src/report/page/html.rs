//! The parts of a page. All text goes through [`element`], which escapes it.

use crate::report::plot::Plot;
use crate::report::series::Estimate;

/// An observable against the configuration, if it was measured.
pub fn history(
    caption: &str,
    axis: &'static str,
    values: &[Option<f64>],
    mean: Option<Estimate>,
) -> String {
    let plot = |mean| figure(caption, Plot::history(["configuration", axis], values, mean));
    mean.map(plot).unwrap_or_default()
}

/// A heading and a table, followed by the markup of its `figures`. Nothing if there are no rows.
pub fn section(
    title: &str,
    head: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    figures: &str,
) -> String {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return String::new();
    }
    element("h2", title) + &table(head, rows) + &around("section", figures)
}

/// A [`section`] with further figures [`folded`] below it, unless it is empty.
pub fn with_folded(section: String, title: &str, figures: impl Iterator<Item = String>) -> String {
    if section.is_empty() { section } else { section + &folded(title, figures) }
}

/// Figures that are shown on a click.
pub fn folded(title: &str, figures: impl Iterator<Item = String>) -> String {
    around(
        "details",
        &(element("summary", title) + &around("section", &figures.collect::<String>())),
    )
}

pub fn tau(estimate: Estimate) -> String {
    estimate.tau_int.map(|tau| format!("{tau:.1}")).unwrap_or_default()
}

pub fn figure(caption: &str, plot: Plot) -> String {
    let figure = |svg: String| around("figure", &(element("figcaption", caption) + &svg));
    plot.svg().map(figure).unwrap_or_default()
}

/// The last cell of a short row takes the remaining columns.
pub fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut html = around("tr", &head.iter().map(|name| element("th", name)).collect::<String>());
    for row in rows {
        let (last, others) = row.split_last().expect("a row has a cell");
        let cells: String = others.iter().map(|cell| element("td", cell)).collect();
        let tag = format!("td colspan=\"{}\"", head.len() - others.len());
        html += &around("tr", &(cells + &element(&tag, last)));
    }
    around("div", &around("table", &html))
}

/// An element that holds this text.
pub fn element(tag: &str, text: &str) -> String {
    around(tag, &html_escape::encode_text(text))
}

/// An element that holds this markup. The tag may have attributes.
pub fn around(tag: &str, html: &str) -> String {
    format!("<{tag}>{html}</{}>\n", tag.split(' ').next().unwrap_or(tag))
}
