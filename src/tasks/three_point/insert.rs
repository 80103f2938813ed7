//! The task of one sequential source, and its rows.

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::ThreePoint;
use crate::error::Result;
use crate::gauge::LinkSmearing;
use crate::measure::{Diquark, Insertion, Line};
use crate::quarks::{Ingredients, Sequence};
use crate::tasks::definitions::{Definitions, Member};
use crate::tasks::footprint::{Bytes, DENSITIES, Footprint, PROPAGATOR, SPINOR, Sizing};
use crate::tasks::links::SmearLinks;
use crate::tasks::operator::{BuildOperator, nearby_multigrid_bytes, solver_bytes};
use crate::tasks::rows::{RowId, Section};
use crate::tasks::solve::Solve;
use crate::tasks::store::Store;
use crate::tasks::task::{Product, Task, Tasks};

const THREE_POINT: Section = Section {
    name: "three_point",
    labels: &[
        "quarks",
        "to",
        "source",
        "source_index",
        "sink",
        "separation",
        "momentum",
        "channel",
        "diquark",
        "insertion",
        "operator",
        "links",
        "transfer",
    ],
};

/// A row of `three_point`.
#[derive(Serialize, Deserialize)]
pub struct ThreePointRow {
    pub quarks: Vec<String>,
    pub to: Option<String>,
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_index: Option<usize>,
    pub position: [usize; 4],
    pub sink: String,
    pub separation: usize,
    pub momentum: [i32; 3],
    pub channel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diquark: Option<Diquark>,
    pub insertion: Insertion,
    pub operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<LinkSmearing>,
    pub transfer: [i32; 3],
    pub re: Vec<f64>,
    pub im: Vec<f64>,
    pub two_point: [f64; 2],
    /// The two-point function of the unpolarised nucleon, if the channel's own vanishes on average.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpolarised: Option<[f64; 2]>,
}

#[derive(Debug)]
pub struct Insert {
    pub table: Rc<ThreePoint>,
    /// Of each quark, to the sink.
    pub propagators: Vec<Solve>,
    pub sequence: Sequence,
}

impl Insert {
    fn lines(&self) -> Vec<Line> {
        self.sequence.insertion.lines(&self.table.flavours())
    }

    /// The quark that goes on from a line's operator to the sink.
    fn solved_quark(&self, line: &Line) -> &String {
        self.table.to.as_ref().unwrap_or(&self.table.quarks[line.quark])
    }

    fn name(&self) -> String {
        let Sequence { channel, insertion, separation, .. } = &self.sequence;
        let Solve { source, .. } = &self.propagators[0];
        format!(
            "{channel} {} from {source} at {separation} for {insertion}",
            self.table.quarks.join("-")
        )
    }
}

impl Task for Insert {
    fn stage(&self) -> Option<String> {
        Some(format!("solving through the sink of {}", self.name()))
    }

    fn times_itself(&self) -> bool {
        true
    }

    fn source(&self) -> Option<&Member> {
        Some(&self.propagators[0].source)
    }

    fn quarks(&self, _: &Definitions) -> Vec<(String, usize)> {
        self.lines()
            .iter()
            .map(|line| (self.solved_quark(line).clone(), self.sequence.columns()))
            .collect()
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = Tasks::new();
        for line in self.lines() {
            inputs.push(Box::new(self.propagators[line.quark].unsmeared()));
            inputs.extend(
                line.spectators().map(|quark| Box::new(self.propagators[quark].clone()) as _),
            );
            inputs.extend(BuildOperator::inputs_for(self.solved_quark(&line), definitions));
        }
        let smear = definitions.sink(&self.propagators[0].sink).smear;
        inputs.extend(SmearLinks::inputs_for(smear.and_then(|smear| smear.links)));
        inputs.extend(SmearLinks::inputs_for(self.table.links));
        inputs
    }

    fn rows(&self) -> Vec<RowId> {
        let ThreePoint { quarks, to, operators, transfers, .. } = &*self.table;
        let Sequence { channel, diquark, insertion, separation, momentum } = &self.sequence;
        let Solve { source, sink, .. } = &self.propagators[0];
        let (name, index) = (&source.name, source.label());
        let mut rows = Vec::new();
        for operator in operators {
            let links = operator.smearing(self.table.links);
            rows.extend(transfers.iter().map(|q| {
                THREE_POINT.row((
                    quarks, to, name, index, sink, separation, momentum, channel, diquark,
                    insertion, operator, links, q,
                ))
            }));
        }
        rows
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let ThreePoint { quarks, to, operators, transfers, links, .. } = &*self.table;
        let Solve { source, sink, .. } = &self.propagators[0];
        let mut to_point = HashMap::new();
        let mut to_sink = HashMap::new();
        let mut operator = HashMap::new();
        for line in self.lines() {
            to_point.insert(line.quark, self.propagators[line.quark].unsmeared().get(store));
            to_sink
                .extend(line.spectators().map(|quark| (quark, self.propagators[quark].get(store))));
            operator.insert(line.quark, BuildOperator::inverter(self.solved_quark(&line), store));
        }
        let smear = store.definitions.sink(sink).smear;
        let smeared_links = SmearLinks::links(smear.and_then(|smear| smear.links), store);
        let with = Ingredients {
            to_point: &|quark| &*to_point[&quark],
            to_sink: &|quark| &*to_sink[&quark],
            inverter: &|quark| &operator[&quark],
            smear: smear.map(|smear| (smear, &*smeared_links)),
            links: &SmearLinks::links(*links, store),
        };
        let found = self.sequence.measure(
            &self.table.flavours(),
            &with,
            operators,
            transfers,
            &self.name(),
            store.context.poll,
        )?;

        let Sequence { ref channel, diquark, insertion, separation, momentum } = self.sequence;
        let position = store.position(source);
        for (operator, (_, values)) in operators.iter().zip(found.operators) {
            for (&transfer, values) in transfers.iter().zip(values) {
                store.summarise(THREE_POINT, || {
                    format!(
                        "{}, {}{} {transfer:?} at τ = {}: {:.5e}",
                        self.name(),
                        operator.name,
                        self.table.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default(),
                        separation / 2,
                        values[separation / 2]
                    )
                });
                let row = ThreePointRow {
                    quarks: quarks.clone(),
                    to: to.clone(),
                    source: source.name.clone(),
                    source_index: source.label(),
                    position,
                    sink: sink.clone(),
                    separation,
                    momentum,
                    channel: channel.clone(),
                    diquark,
                    insertion,
                    operator: operator.name.clone(),
                    links: operator.smearing(self.table.links),
                    transfer,
                    re: values.iter().map(|value| value.re).collect(),
                    im: values.iter().map(|value| value.im).collect(),
                    two_point: [found.two_point.re, found.two_point.im],
                    unpolarised: found.unpolarised.map(|z| [z.re, z.im]),
                };
                store.record(THREE_POINT, &row)?;
            }
        }
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let lines = self.lines();
        let solving = lines.iter().map(|line| self.solved_quark(line)).map(|name| {
            let is_twisted = definitions.quarks[name].is_twisted();
            solver_bytes(name, definitions, sizing)
                + if is_twisted { nearby_multigrid_bytes(name, sizing) } else { 0 }
        });
        let is_local = self.table.operators.iter().all(|operator| operator.bilinear.is_local());
        let inserting = PROPAGATOR + DENSITIES + if is_local { 0 } else { PROPAGATOR };
        Footprint {
            peak: Bytes::on_sites(solving.fold(inserting, usize::max) + SPINOR),
            operands: Bytes::on_sites(PROPAGATOR + DENSITIES),
            ..Footprint::default()
        }
    }
}
