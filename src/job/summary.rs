//! The few lines about a configuration that go to standard output.

use std::path::PathBuf;

use super::configuration::Configuration;
use super::measure::{Measurements, Meson, Solve};

/// The correlators shown, and the time slices of each.
const SHOWN: [usize; 2] = [4, 4];

/// Without `measured`, the result was finished already.
pub fn summary(
    links: &Configuration,
    measured: Option<&Measurements>,
    written: &[PathBuf],
) -> String {
    let mut lines = vec![format!("{}: plaquette {:.10}", links.name, links.plaquette)];
    match measured {
        None => {
            lines.push("skipped: its result is finished; run.overwrite = true repeats it".into())
        }
        Some(Measurements { solves, mesons }) => {
            lines.extend(solves.iter().map(solve_line));
            lines.extend(mesons.iter().take(SHOWN[0]).map(meson_line));
            if mesons.len() > SHOWN[0] {
                lines.push(format!("and {} more", mesons.len() - SHOWN[0]));
            }
        }
    }
    lines.extend(written.iter().map(|path| format!("wrote {}", path.display())));
    lines.join("\n  ") + "\n"
}

fn solve_line(solve: &Solve) -> String {
    let Solve { quark, source, method, iterations, residual, seconds, .. } = solve;
    format!(
        "{quark} from {source}: {method}, {iterations} iterations, residual {residual:.1e}, \
         {seconds:.2} s"
    )
}

fn meson_line(meson: &Meson) -> String {
    let Meson { quarks: [first, second], source, sink, channel, momentum, re, .. } = meson;
    let values: String = re.iter().take(SHOWN[1]).map(|value| format!(" {value:12.5e}")).collect();
    let more = if re.len() > SHOWN[1] { " ..." } else { "" };
    format!("{channel:6} {first}-{second} {source} to {sink} {momentum:?}:{values}{more}")
}
