//! What no single key can tell: whether the keys agree with one another and with the lattice.

use super::error::Checked;
use super::read::Table;
use super::{Action, Deck, Gauge, Links, Position, ResultFormat};
use crate::lattice::AXES;

impl Deck {
    /// The table of the first kind of measurement that the deck asks for.
    pub(super) fn first_measurement(&self) -> Option<&'static str> {
        let tables = [
            ("mesons", !self.mesons.is_empty()),
            ("baryons", !self.baryons.is_empty()),
            ("flow", self.flow.is_some()),
            ("wilson_loops", self.wilson_loops.is_some()),
        ];
        tables.into_iter().find(|&(_, asked)| asked).map(|(table, _)| table)
    }

    /// Makes sure that whatever needs links has them, on a lattice of known size.
    pub(super) fn resolve_links(&mut self, root: &Table) -> Checked<()> {
        let needs_size = |key: &str| {
            let help = "add [lattice] with a size such as [16, 16, 16, 32]";
            Err(root.problem(key, "without a gauge file, lattice.size is needed").help(help))
        };
        let user = self.generate.as_ref().map(|_| "generate").or(self.first_measurement());
        match (self.gauge.as_ref().map(|gauge| &gauge.links), self.lattice.size, user) {
            (Some(Links::Start(_)), None, _) => needs_size("gauge.start"),
            (Some(Links::Files(_)), ..) if self.generate.is_some() => Err(root
                .problem("gauge.files", "the chain of [generate] starts from one configuration")
                .help("name it with `file`, or remove [generate] to measure these files")),
            (Some(_), ..) => Ok(()),
            (None, _, Some(table)) => Err(root
                .problem(table, "there is no gauge field to work on")
                .help("add [gauge] with file = \"...\", or with start = \"cold\" or \"hot\"")),
            (None, ..) if self.dslash_tests.is_empty() => Ok(()),
            (None, None, _) => needs_size("dslash_test"),
            (None, Some(_), _) => {
                self.gauge = Some(Gauge::HOT);
                Ok(())
            }
        }
    }

    /// Refuses a key that would have no effect, or a wrong one, beside the others.
    pub(super) fn agrees_with_itself(&self, root: &Table) -> Checked<()> {
        let writes = |format| self.run.formats.contains(&format);
        let nothing_to_write = |format: &str, table: &str| {
            let message =
                format!("\"{format}\" files hold the results of {table}, but there are none");
            Err(root
                .problem("run.formats", message)
                .help(format!("add {table}, or remove the format")))
        };
        if writes(ResultFormat::Hdf5) && self.mesons.is_empty() {
            return nothing_to_write("hdf5", "[[mesons]]");
        }
        if writes(ResultFormat::Openqcd) {
            let Some(flow) = self.flow else { return nothing_to_write("openqcd", "[flow]") };
            let (steps, every) = (flow.steps(), flow.every);
            if !steps.is_multiple_of(every) {
                let message = format!(
                    "\"openqcd\" files need equally spaced measurements, but {steps} steps are no \
                     multiple of every = {every}"
                );
                return Err(root.problem("flow.time", message).help("change `time` or `every`"));
            }
        }
        if !self.lattice.is_open()
            && let Some((name, _)) = self.quarks.iter().find(|(_, quark)| quark.cf != 1.0)
        {
            return Err(root
                .problem_at(&["quark", name, "cf"], "this acts only at open boundaries")
                .help("set lattice.time_boundary = \"open\", or remove `cf`"));
        }
        Ok(())
    }

    /// Refuses what cannot be done on a lattice of this size.
    pub(super) fn fits(&self, size: [usize; 4]) -> Checked<()> {
        let root = &Table::open(&self.input.root)?;
        if let Some(stated) = self.lattice.size.filter(|&stated| stated != size) {
            let message = format!("the deck says {stated:?}, but the gauge file holds {size:?}");
            return Err(root
                .problem("lattice.size", message)
                .help("correct it, or remove it to take the size from the file"));
        }
        if self.lattice.is_open() && size[3] < 4 {
            let message = "open boundaries need 4 time slices or more, but the lattice has 2";
            return Err(root.problem("lattice.time_boundary", message));
        }
        if let Some(chain) = self.generate.as_ref().filter(|chain| chain.action != Action::Wilson)
            && let Some(mu) = size.iter().position(|&extent| extent == 2)
        {
            let (action, axis) = (chain.action, AXES[mu]);
            let message = format!(
                "the rectangles of the {action} action would wrap around the 2 sites along {axis}"
            );
            return Err(root
                .problem("generate.action", message)
                .help("take extents of 4 or more, or the wilson action"));
        }
        if let Some(loops) = self.wilson_loops
            && let Some(mu) = (0..4).find(|&mu| loops.max[mu / 3] > size[mu])
        {
            let (side, extent, axis) = (loops.max[mu / 3], size[mu], AXES[mu]);
            let message =
                format!("a side of {side} is longer than the {extent} sites along {axis}");
            return Err(root.problem_at(&["wilson_loops", "max", &(mu / 3).to_string()], message));
        }
        self.sources.iter().try_for_each(|(name, source)| match source.position {
            Position::Site(site) => self.source_fits(root, name, site, size),
            Position::Random => Ok(()),
        })
    }

    fn source_fits(
        &self,
        root: &Table,
        name: &str,
        site: [usize; 4],
        size: [usize; 4],
    ) -> Checked<()> {
        let at = |mu: usize, message: String| {
            root.problem_at(&["source", name, "position", &mu.to_string()], message)
        };
        if let Some(mu) = (0..4).find(|&mu| site[mu] >= size[mu]) {
            return Err(at(
                mu,
                format!("{} = {} lies outside the lattice {size:?}", AXES[mu], site[mu]),
            )
            .help("coordinates start at 0, in the order x, y, z, t"));
        }
        let (t, last) = (site[3], size[3] - 1);
        let mut used =
            self.mesons.iter().map(|m| &m.source).chain(self.baryons.iter().map(|b| &b.source));
        if self.lattice.is_open() && (t == 0 || t == last) && used.any(|source| source == name) {
            return Err(at(3, format!("quark fields vanish on the open boundary at t = {t}"))
                .help(format!("give a position with t from 1 to {}", last - 1)));
        }
        Ok(())
    }
}
