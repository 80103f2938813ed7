//! The vectors, elementals and perambulators, as inputs of other tasks.

use crate::error::Result;
use crate::gauge::LinkSmearing;
use crate::lattice::Domain;
use crate::measure::COLUMNS;
use crate::quarks::distillation::COPIED;
use crate::quarks::{Distillation, Elementals, Perambulator};
use crate::solver::eigen::Sizes;
use crate::tasks::definitions::Definitions;
use crate::tasks::footprint::{Bytes, COLOUR_VECTOR, Footprint, LINKS, PROPAGATOR, SPINOR, Sizing};
use crate::tasks::links::SmearLinks;
use crate::tasks::operator::{BuildOperator, solver_bytes};
use crate::tasks::store::Store;
use crate::tasks::task::{Product, Task, Tasks};

/// The bytes of a square matrix of this `size` for each time slice.
pub fn matrix_bytes(size: usize, sizing: &Sizing) -> usize {
    16 * size * size * sizing.size[3]
}

#[derive(Clone, Copy, Debug)]
pub struct FindVectors {
    pub count: usize,
    pub links: Option<LinkSmearing>,
}

impl Task for FindVectors {
    fn stage(&self) -> Option<String> {
        Some(format!("finding {} eigenvector(s) of the Laplacian", self.count))
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        SmearLinks::inputs_for(self.links)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let basis = Distillation::find(
            &SmearLinks::links(self.links, store),
            self.count,
            store.context.poll,
        )?;
        self.put(store, basis);
        Ok(())
    }

    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let vectors = Sizes::of(self.count, 3 * sizing.volume() / sizing.size[3]).vectors();
        let [_, operands] = sizing.of_colour_vectors(vectors / 2, Domain::Slice);
        // A rotation of the whole basis finds the operator's blocks of columns gone.
        let [scratch, _] = sizing.of_colour_vectors(COLUMNS, Domain::Slice);
        Footprint {
            peak: Bytes::with_halo(vectors * COLOUR_VECTOR) + scratch,
            kept: Bytes::with_halo(self.count * COLOUR_VECTOR),
            operands: operands + Bytes::with_halo(LINKS),
            heap: sizing.in_all(matrix_bytes(vectors, sizing)),
            ..Footprint::default()
        }
    }
}

impl Product for FindVectors {
    type Output = Distillation;
}

#[derive(Clone, Copy, Debug)]
pub struct MakeElementals {
    pub basis: FindVectors,
    pub momentum: [i32; 3],
}

impl Task for MakeElementals {
    fn stage(&self) -> Option<String> {
        Some(format!("making the elementals of {:?}", self.momentum))
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.basis)]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        self.put(store, self.basis.get(store).elementals(self.momentum)?);
        Ok(())
    }

    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let copied = COPIED.min(self.basis.count);
        let [scratch, operands] = sizing.of_colour_vectors(copied, Domain::Slice);
        Footprint {
            peak: Bytes::on_sites(copied * COLOUR_VECTOR) + scratch,
            operands,
            ..Footprint::default()
        }
    }
}

impl Product for MakeElementals {
    type Output = Elementals;
}

#[derive(Clone, Debug)]
pub struct MakePerambulator {
    pub basis: FindVectors,
    pub quark: String,
    pub time: usize,
}

impl Task for MakePerambulator {
    fn stage(&self) -> Option<String> {
        Some(format!("solving the perambulator of {} from t = {}", self.quark, self.time))
    }

    fn quarks(&self, _: &Definitions) -> Vec<(String, usize)> {
        vec![(self.quark.clone(), 4 * self.basis.count)]
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = BuildOperator::inputs_for(&self.quark, definitions);
        inputs.push(Box::new(self.basis));
        inputs
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let operator = BuildOperator::inverter(&self.quark, store);
        let stage = self.stage().unwrap_or_default();
        let perambulator =
            self.basis.get(store).solve(&operator, self.time, &stage, store.context.poll)?;
        self.put(store, perambulator);
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let peak = Bytes::on_sites(
            solver_bytes(&self.quark, definitions, sizing).max(PROPAGATOR + SPINOR),
        );
        let [_, operands] = sizing.of_colour_vectors(COPIED, Domain::Slice);
        Footprint { peak, operands, ..Footprint::default() }
    }
}

impl Product for MakePerambulator {
    type Output = Perambulator;
}
