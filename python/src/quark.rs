//! Quarks, their sources, and contractions.

use std::path::PathBuf;

use latqcd::{
    BaryonOptions, Complex64, Convention, Hadrons, Inverter, MesonOptions, PlacedSource,
    Propagator, Spinor,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::engine::{Result, call, serial};
use crate::field::{COLUMN, Field, Seed, Value};
use crate::keys::Keys;

#[pyclass(frozen, module = "latqcd._native")]
pub struct Quark {
    inverter: Inverter,
    serial: u64,
}

#[pyclass(frozen, module = "latqcd._native")]
pub struct Source {
    placed: PlacedSource,
    /// What all ranks call it.
    name: String,
}

#[derive(Deserialize)]
struct Loading {
    convention: Convention,
    verify: bool,
}

impl Quark {
    /// Runs collective work that needs room for this many `columns`.
    pub fn call<T: Send>(
        &self,
        py: Python,
        (name, columns): (&str, usize),
        work: impl FnOnce(&Inverter) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, &format!("{name} with the quark of call {}", self.serial), |machine| {
            machine.admit(self.inverter.links().lattice(), columns * COLUMN)?;
            work(&self.inverter)
        })
    }

    /// Makes new columns of those of a quark field or a propagator.
    fn map(
        &self,
        py: Python,
        (name, field): (&str, &Field),
        work: impl FnOnce(&Inverter, &[Spinor]) -> Result<Vec<Spinor>> + Send,
    ) -> PyResult<Field> {
        let (columns, position) = match &field.value {
            Value::Spinor(psi) => (std::slice::from_ref(psi), None),
            Value::Propagator(propagator) => (propagator.columns(), Some(propagator.position())),
            Value::Gauge(_) => return Err(PyTypeError::new_err("links are no quark field")),
        };
        self.call(py, (&format!("{name} of {field}"), columns.len()), |inverter| {
            let mut columns = work(inverter, columns)?;
            let Some(position) = position else {
                return Ok(Field::of(Value::Spinor(columns.remove(0))));
            };
            Propagator::from_columns(columns, position, inverter.quark().boundary[3])
                .map(Field::of_propagator)
        })
    }
}

#[pymethods]
impl Quark {
    #[new]
    fn new(py: Python, links: &Field, keys: Keys) -> PyResult<Self> {
        let (gauge, quark) = (links.links()?, keys.parse()?);
        call(py, &format!("Quark on {links} {keys}"), |_| {
            Ok(Self { inverter: Inverter::new(gauge, &quark)?, serial: serial() })
        })
    }

    /// As JSON, with the defaults.
    fn keys(&self) -> String {
        serde_json::json!(self.inverter.quark()).to_string()
    }

    fn block(&self, py: Python, block: &str) -> PyResult<Self> {
        self.call(py, (&format!("block {block:?}"), 0), |inverter| {
            Ok(Self { inverter: inverter.block(block)?, serial: serial() })
        })
    }

    /// As JSON.
    fn weight(&self, py: Python, keys: Keys, seed: Keys) -> PyResult<String> {
        let (options, Seed { seed }) = (keys.parse()?, seed.parse()?);
        self.call(py, (&format!("weight with seed {seed} {keys}"), 36), |inverter| {
            Ok(serde_json::json!(inverter.weight(&options, seed as u64)?).to_string())
        })
    }

    fn solve(&self, py: Python, b: &Field) -> PyResult<Field> {
        self.map(py, ("solve", b), Inverter::solve_each)
    }

    fn apply(&self, py: Python, x: &Field) -> PyResult<Field> {
        self.map(py, ("apply", x), |inverter, x| x.iter().map(|x| inverter.apply(x)).collect())
    }

    fn propagator(&self, py: Python, source: &Source) -> PyResult<Field> {
        self.call(py, (&format!("propagator from {}", source.name), 12), |inverter| {
            inverter.propagator_from(&source.placed).map(Field::of_propagator)
        })
    }

    fn propagators_of_masses(
        &self,
        py: Python,
        masses: Vec<f64>,
        source: &Source,
    ) -> PyResult<Vec<Field>> {
        let name = format!("propagators of the masses {masses:?} from {}", source.name);
        self.call(py, (&name, 2 * masses.len()), |inverter| {
            let propagators = inverter.propagators_of_masses(&masses, &source.placed)?;
            Ok(Field::of_each(propagators.into_iter().map(Value::Propagator)))
        })
    }

    fn load(&self, py: Python, path: PathBuf, source: &Source, keys: Keys) -> PyResult<Field> {
        let Loading { convention, verify } = keys.parse()?;
        self.call(py, (&format!("load of {path:?} from {} {keys}", source.name), 12), |inverter| {
            let loaded = inverter.load_propagator(&path, &source.placed, convention, verify);
            loaded.map(Field::of_propagator)
        })
    }
}

#[pymethods]
impl Source {
    /// The sources of a set.
    #[staticmethod]
    fn place(py: Python, links: &Field, keys: Keys, seed: Keys) -> PyResult<Vec<Self>> {
        let (set, Seed { seed }): (latqcd::Source, _) = (keys.parse()?, seed.parse()?);
        let gauge = links.links()?;
        call(py, &format!("sources on {links} with seed {seed} {keys}"), |_| {
            let source = |(index, placed)| Self {
                placed,
                name: format!("source {index} of call {}", serial()),
            };
            Ok(set.place(gauge, seed as u64)?.into_iter().enumerate().map(source).collect())
        })
    }

    fn columns(&self, py: Python, links: &Field) -> PyResult<Field> {
        let gauge = links.links()?;
        call(py, &format!("the columns of {} on {links}", self.name), |machine| {
            machine.admit(gauge.lattice(), 12 * COLUMN)?;
            self.placed.columns(gauge).map(Field::of_propagator)
        })
    }
}

/// The momenta, and each channel's name with its correlators as `[momentum][t][re, im]`, flattened.
pub type Contracted = (Vec<[i32; 3]>, Vec<(String, Vec<f64>)>);

pub fn contracted(Hadrons { momenta, channels }: Hadrons) -> Contracted {
    (momenta, channels.into_iter().map(|(name, rows)| (name, reals(rows.concat()))).collect())
}

/// Complex numbers as pairs.
pub fn reals(numbers: impl IntoIterator<Item = Complex64>) -> Vec<f64> {
    numbers.into_iter().flat_map(|z| [z.re, z.im]).collect()
}

#[pyfunction]
pub fn mesons(py: Python, a: &Field, b: &Field, keys: Keys) -> PyResult<Contracted> {
    let (options, quarks): (MesonOptions, _) = (keys.parse()?, [a.propagator()?, b.propagator()?]);
    call(py, &format!("mesons of {a} and {b} {keys}"), |_| options.contract(quarks).map(contracted))
}

#[pyfunction]
pub fn baryons(py: Python, a: &Field, b: &Field, c: &Field, keys: Keys) -> PyResult<Contracted> {
    let options: BaryonOptions = keys.parse()?;
    let quarks = [a.propagator()?, b.propagator()?, c.propagator()?];
    let name = format!("baryons of {a}, {b} and {c} {keys}");
    call(py, &name, |_| options.contract(quarks).map(contracted))
}
