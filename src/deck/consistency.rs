//! What no single key can tell: whether the keys agree with one another and with the lattice.

use std::collections::{BTreeSet, HashMap};

use super::links::{Gauge, Links};
use super::run::ResultFormat;
use super::whole::Deck;
use crate::gauge::GaugeCondition;
use crate::lattice::AXES;
use crate::params::{Checked, DeckError, Fault};
use crate::tasks::{AnyMeasurement, Baryons, FlowTable, Mesons, Propagators, Vertices};

/// The most numbers that are measured on one configuration. As JSON they take 2 GB.
const MAX_RESULT_NUMBERS: usize = 100_000_000;

/// The action grows with the volume, and its error must stay far below 1.
const LOOSEST_ACCEPT_STEP: f64 = 1e-8;

/// The error of a rational function adds up over the eigenvalues, as their root.
const LOOSEST_UNWEIGHTED: f64 = 1e-6;

impl Deck {
    /// Makes sure that whatever needs links has them, on a lattice of known size.
    pub(super) fn resolve_links(&mut self) -> Checked<()> {
        let needs_size = |key: &str| {
            let help = "add [lattice] with a size such as [16, 16, 16, 32]";
            Err(Fault::at(key, "without a gauge file, lattice.size is needed").help(help))
        };
        let measurement = self.asked_kinds().next().map(|kind| kind.table);
        let user = self.generate.as_ref().map(|_| "generate").or(measurement);
        match (self.links(), self.lattice.size, user) {
            (Some(Links::Start(_)), None, _) => needs_size("gauge.start"),
            (Some(Links::Files(_)), ..) if self.generate.is_some() => Err(Fault::at(
                "gauge.files",
                "the chain of [generate] starts from one configuration",
            )
            .help("name it with `file`, or remove [generate] to measure these files")),
            (Some(_), ..) => Ok(()),
            (None, _, Some(table)) => Err(Fault::at(table, "there is no gauge field to work on")
                .help("add [gauge] with file = \"...\", or with start = \"cold\" or \"hot\"")),
            (None, ..) if self.dslash_tests.is_empty() => Ok(()),
            (None, None, _) => needs_size("dslash_test"),
            (None, Some(_), _) => {
                self.gauge = Some(Gauge::hot());
                Ok(())
            }
        }
    }

    /// Refuses tables that would fill one row with different things, or take one file for several.
    pub(super) fn refuse_two_definitions(&self) -> Checked<()> {
        let has_several = matches!(self.links(), Some(Links::Files(_)))
            || self.generate.as_ref().is_some_and(|chain| chain.configurations > 1);
        let mut tables = self.all::<Propagators>();
        if let Some(number) = tables.position(|table| has_several && table.ignores_the_links()) {
            let fault = Fault::at("load", "several configurations would load one file");
            return Err(fault
                .help("put {name} into the path")
                .within(number)
                .within("propagators"));
        }
        let mut known = HashMap::new();
        for (kind, asked) in &self.measurements {
            for (number, table) in asked.iter().enumerate() {
                for (key, value) in table.defining_keys(false) {
                    if *known.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                        let fault =
                            Fault::new(format!("an earlier table gives {key} another value"));
                        return kind.locate(
                            number,
                            Err(fault.help("remove one of the two, or give it another name")),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// What the deck defines or asks for to no effect, or to a doubtful one.
    pub fn warnings(&self) -> Vec<String> {
        let of_measurements = self.asked().flat_map(|table| table.warnings(&self.definitions()));
        let of_measurements = BTreeSet::from_iter(of_measurements).into_iter().collect();
        let of_gauge = Vec::from_iter(self.gauge_warning());
        [self.chain_warnings(), self.unused(), of_measurements, of_gauge, self.export_warnings()]
            .concat()
    }

    fn gauge_warning(&self) -> Option<String> {
        let warning = "[[vertices]] are noise unless the links are in Landau gauge; add [gauge_fixing] with \
                       gauge = \"landau\", which leaves links that are in it as they are";
        (self.all::<Vertices>().next().is_some() && self.gauge() != Some(GaugeCondition::Landau))
            .then(|| warning.into())
    }

    fn chain_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.generate.as_ref().is_some_and(|chain| chain.hmc.is_none())
            && self.document().has(&["generate", "hmc"])
        {
            warnings.push("[generate.hmc] does nothing unless generate.algorithm = \"hmc\"".into());
        }
        for entry in self.hmc().iter().flat_map(|hmc| &hmc.sea) {
            if let Some(accuracy) = entry.accuracy.filter(|&accuracy| accuracy > LOOSEST_UNWEIGHTED)
            {
                warnings.push(format!(
                    "no weight corrects the rational function of {} for its accuracy = {accuracy:e}, which may bias a \
                     large lattice; give `poles` and `range` in its place",
                    entry.quark
                ));
            }
        }
        for name in self.sea().into_keys() {
            let tolerance = self.quarks[name].solver.tolerance;
            if tolerance > LOOSEST_ACCEPT_STEP {
                warnings.push(format!(
                    "the accept step solves to quark.{name}.solver.tolerance = {tolerance:e}, and \
                     above {LOOSEST_ACCEPT_STEP:e} that may bias the ensemble; to save time, loosen \
                     generate.hmc.force_tolerance instead"
                ));
            }
        }
        warnings
    }

    fn unused(&self) -> Vec<String> {
        let mut quarks = self.quarks.names();
        quarks.retain(|name| !self.sea().contains_key(name));
        let tables = [
            ("quark", quarks, &self.usage.quarks),
            ("source", self.sources.names(), &self.usage.sources),
            ("sink", self.sinks.names(), &self.usage.sinks),
        ];
        let warning = |(table, mut names, used): (_, Vec<&str>, &indexmap::IndexSet<String>)| {
            names.retain(|&name| !used.contains(name));
            let listed = names.join(", ");
            (!names.is_empty()).then(|| format!("no measurement uses the {table}(s) {listed}"))
        };
        tables.into_iter().filter_map(warning).collect()
    }

    fn export_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let flow = self.all::<FlowTable>().next();
        let has_no_hadrons = self.all::<Mesons>().count() + self.all::<Baryons>().count() == 0;
        for (format, table, is_absent) in [
            (ResultFormat::Hdf5, "[[mesons]] or [[baryons]]", has_no_hadrons),
            (ResultFormat::Openqcd, "[flow]", flow.is_none() && self.factors().is_empty()),
        ] {
            if is_absent && self.run.formats.contains(&format) {
                warnings.push(format!("without {table}, the format \"{format}\" writes nothing"));
            }
        }
        if let Some(flow) = flow.filter(|flow| !flow.steps().is_multiple_of(flow.every))
            && self.run.formats.contains(&ResultFormat::Openqcd)
        {
            warnings.push(format!(
                "the format \"openqcd\" leaves out the flow's last measurement, since {} steps are \
                 no multiple of every = {}",
                flow.steps(),
                flow.every
            ));
        }
        warnings
    }

    /// The reals that are measured on one configuration with this many time slices.
    pub fn result_numbers(&self, slices: usize) -> usize {
        self.asked().map(|table| table.numbers(&self.definitions(), slices)).sum()
    }

    /// Refuses a deck whose measurements have more than `limit` of `what` together.
    pub(super) fn limit(
        &self,
        limit: usize,
        what: &str,
        count: impl Fn(&dyn AnyMeasurement) -> usize,
    ) -> Checked<()> {
        let by_kind = self.measurements.iter().map(|(kind, asked)| {
            (asked.iter().map(|table| count(&**table)).fold(0, usize::saturating_add), kind.table)
        });
        let total = by_kind.clone().map(|(count, _)| count).fold(0, usize::saturating_add);
        let Some((_, largest)) = by_kind.max().filter(|_| total > limit) else { return Ok(()) };
        let message =
            format!("one configuration would give {total} {what}, past the limit of {limit}");
        Err(Fault::at(largest, message)
            .help("ask for less, or share the measurements between several decks"))
    }

    /// Checks what depends on the lattice, whose size may come from a gauge file.
    pub fn check_against(&self, size: [usize; 4]) -> Result<(), DeckError> {
        let outcome = self.links_fit(size).and_then(|()| self.measurements_fit(size));
        outcome.map_err(|fault| self.document().underline(fault))
    }

    fn links_fit(&self, size: [usize; 4]) -> Checked<()> {
        if let Some(stated) = self.lattice.size.filter(|&stated| stated != size) {
            let message = format!("the deck says {stated:?}, but the gauge file holds {size:?}");
            return Err(Fault::at("lattice.size", message)
                .help("correct it, or remove it to take the size from the file"));
        }
        if self.lattice.is_open() && size[3] < 4 {
            let message = "open boundaries need 4 time slices or more, but the lattice has 2";
            return Err(Fault::at("lattice.time_boundary", message));
        }
        if let Some(chain) = &self.generate
            && let Some(mu) =
                size.iter().position(|&extent| extent < chain.coefficients().smallest_extent())
        {
            let (axis, action) = (AXES[mu], chain.action_name());
            let message = format!(
                "the rectangles of the {action} action would wrap around the 2 sites along {axis}"
            );
            return Err(Fault::at(
                if chain.c1.is_some() { "generate.c1" } else { "generate.action" },
                message,
            )
            .help("take extents of 4 or more, or the wilson action"));
        }
        Ok(())
    }

    fn measurements_fit(&self, size: [usize; 4]) -> Checked<()> {
        for (kind, asked) in &self.measurements {
            let mut tables = asked.iter().enumerate();
            tables.try_for_each(|(number, table)| {
                kind.locate(number, table.fits(&self.definitions(), size))
            })?;
        }
        let is_open = self.lattice.is_open();
        for (name, quark) in self.quarks.iter() {
            quark.fits(Some(size), is_open).map_err(|fault| fault.within(name).within("quark"))?;
        }
        for (name, source) in self.sources.iter() {
            let definitions = self.definitions();
            let (_, lender) = definitions.placer(name);
            let count = definitions.count(name);
            let outcome = source.fits(size, is_open, self.usage.sources.contains(name));
            let outcome = outcome.and_then(|()| source.can_borrow(lender, count, size, is_open));
            outcome.map_err(|fault| fault.within(name).within("source"))?;
        }
        self.limit(MAX_RESULT_NUMBERS, "numbers", |table| {
            table.numbers(&self.definitions(), size[3])
        })
    }
}
