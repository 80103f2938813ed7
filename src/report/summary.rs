//! The report in a few lines, for standard output.

use super::Report;
use super::figures::Figures;
use super::series::Curve;
use super::spectrum::PARTNER;
use super::weights::Weights;

/// The most correlators that are listed, unless there are more hadrons.
const SHOWN: usize = 24;

impl Report {
    /// A few lines for a terminal.
    pub fn summary(&self) -> String {
        let mut lines = vec![self.ensemble()];
        lines.extend(self.weights.as_ref().map(Weights::sentence));
        let is_weighted =
            self.weights.as_ref().is_some_and(|all| all.history.iter().any(|&w| w != 1.0));
        for (chain, figures) in self.sections() {
            lines.extend(chain.map(|chain| format!("{}:", chain.title())));
            let indent = if chain.is_some() { "  " } else { "" };
            lines.extend(figures.lines(is_weighted).iter().map(|line| format!("{indent}{line}")));
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        // A file's name must not steer the terminal.
        let lines: Vec<_> = lines.iter().map(|line| line.replace(char::is_control, "?")).collect();
        lines.join("\n  ") + "\n"
    }
}

impl Figures {
    fn lines(&self, is_weighted: bool) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(self.averages().map(|(name, estimate)| format!("{name:15} {estimate}")));
        if let Some(hmc) = &self.hmc {
            let plain = if is_weighted { ", without weights" } else { "" };
            lines.push(format!("over {} trajectories{plain}:", hmc.trajectories));
            lines.extend(hmc.averages().map(|(name, mean)| {
                let tau = mean.tau_int.map(|tau| format!(", τ_int {tau:.1}")).unwrap_or_default();
                format!("  {name:13} {mean}{tau}")
            }));
        }
        lines.extend(self.mass_lines());
        for line in &self.derived.critical_kappa {
            let quarks = line.quarks.join(", ");
            lines.push(format!("critical kappa from {} of {quarks}: {}", line.from, line.kappa));
        }
        for charge in self.derived.charges.iter().filter(|charge| charge.is_quoted()).take(SHOWN) {
            let plateaus = by_separation(&charge.extraction.plateaus);
            lines.push(format!("{}: {plateaus}", charge.title()));
            if let Some(curve) = &charge.over_vector {
                lines.push(format!("  over the vector charge: {}", by_separation(curve)));
            }
        }
        for z in self.derived.z_v.iter().take(SHOWN) {
            let values = by_separation(&z.values);
            lines.push(format!("Z_V from {} of {}: {values}", z.flavour, z.hadron));
        }
        lines
    }

    /// Every hadron, however many they are, and other correlators while there is room.
    fn mass_lines(&self) -> Vec<String> {
        let mut entries: Vec<_> = self
            .summarised()
            .filter(|entry| entry.fit().is_some() || !entry.key.is_backward)
            .collect();
        let mut others: Vec<_> = self
            .entries()
            .filter(|&entry| !entries.iter().any(|&shown| std::ptr::eq(shown, entry)))
            .collect();
        others.sort_by_key(|entry| entry.key.momentum != [0; 3]);
        let room = SHOWN.saturating_sub(entries.len()).min(others.len());
        entries.extend(others.drain(..room));
        let names: Vec<_> = entries.iter().map(|entry| entry.title()).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for (entry, name) in entries.iter().zip(names) {
            let mev = entry.mev.map(|mev| format!(", {mev} MeV")).unwrap_or_default();
            let partner = entry.partner.as_ref().and_then(|partner| partner.outcome.fit());
            let partner =
                partner.map(|fit| format!("{PARTNER} {}", fit.estimate)).unwrap_or_default();
            lines.push(format!("{name:width$}  {}{mev}{partner}", entry.outcome));
        }
        if !others.is_empty() {
            lines.push(format!("and {} more", others.len()));
        }
        lines
    }
}

fn by_separation(curve: &Curve) -> String {
    Vec::from_iter(curve.estimates().map(|(t, estimate)| format!("{estimate} at T = {t}")))
        .join(", ")
}
