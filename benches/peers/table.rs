//! The Markdown table, printed row by row, and the filter that picks its rows.

use std::time::Duration;

use crate::Result;

/// The cells of a row that has passed its check.
#[derive(Default)]
pub struct Figures {
    pub ours: String,
    pub peer: Option<String>,
    /// Our speed over the peer's.
    pub ratio: Option<f64>,
    /// Empty for a row that has none.
    pub target: String,
    pub met: bool,
    /// The floor's time over ours.
    pub of_floor: Option<f64>,
}

#[derive(Default)]
pub struct Table {
    filters: Vec<String>,
    skipped: Vec<String>,
    rows: usize,
    targets: usize,
    met: usize,
    failures: usize,
}

impl Table {
    pub fn new(filter: &str) -> Self {
        let parts = filter.split(',').map(str::trim).filter(|part| !part.is_empty());
        Self { filters: parts.map(String::from).collect(), ..Self::default() }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    pub fn skip(&mut self, what: &str, why: &str) {
        self.skipped.push(format!("Skipped {what}: {why}."));
    }

    /// Prints a row, if the filter picks it.
    pub fn row(&mut self, name: &str, figures: Figures) {
        if !self.wants(name) {
            return;
        }
        let Figures { ours, peer, ratio, target, met, of_floor } = figures;
        let ratio = ratio.map(|ratio| format!("{ratio:.2}"));
        let of_floor = of_floor.map(|share| format!("{:.0}%", 100.0 * share));
        let [peer, ratio, of_floor] = [peer, ratio, of_floor].map(|x| x.unwrap_or("–".into()));
        let verdict = if met { "yes" } else { "NO" };
        let has_target = !target.is_empty();
        let [target, verdict] = if has_target { [&target, verdict] } else { ["–"; 2] };
        self.print([name, &ours, &peer, &ratio, target, verdict, &of_floor]);
        self.targets += usize::from(has_target);
        self.met += usize::from(has_target && met);
    }

    /// Runs `work`, which adds rows. Its failure is shown and counted, and the other rows go on.
    pub fn attempt(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = work(self) {
            self.print([name, "FAILED", "–", "–", "–", "NO", "–"]);
            eprintln!("error: {name}: {error}");
            self.failures += 1;
        }
    }

    fn print(&mut self, cells: [&str; 7]) {
        if self.rows == 0 {
            println!("| Row | latqcd | Peer | Ratio | Target | Met | Of floor |");
            println!("|---|---|---|---|---|---|---|");
        }
        println!("| {} |", cells.join(" | "));
        self.rows += 1;
    }

    pub fn finish(self, elapsed: Duration) -> Result<()> {
        println!(
            "\n{} of {} targets met, in {elapsed:.0?}.",
            self.met,
            self.targets + self.failures
        );
        println!("{}", self.skipped.join("\n"));
        match (self.rows, self.failures) {
            (0, _) => Err(format!(
                "no row that this machine can run matches {:?}; try `cpu`, `gpu`, `32^4` or `job`",
                self.filters
            )
            .into()),
            (_, 0) => Ok(()),
            (_, failures) => Err(format!("{failures} of the runs failed").into()),
        }
    }
}
