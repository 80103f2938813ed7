//! Three-point functions, gauge fixing, spectra, loops and distillation.

use latqcd::{
    Complex64, DistillationOptions, EigenOptions, Eigenpairs, Hadrons, JobError, LoopOptions,
    ThreePointFunctions,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use serde::Deserialize;

use crate::dlpack::Lent;
use crate::engine::{Result, alone, call, serial};
use crate::field::{COLUMN, Field, Seed, Value};
use crate::keys::Keys;
use crate::quark::{Contracted, Quark, contracted, reals};

/// The fixed links, and the row of `gauge_fixing` as JSON.
#[pyfunction]
pub fn fix_gauge(py: Python, links: &Field, keys: Keys) -> PyResult<(Field, String)> {
    let table = keys.parse()?;
    links.with_links(py, (&format!("fix_gauge {keys}"), 2), |links| {
        let (fixed, fixing) = links.fix_gauge(&table)?;
        Ok((Field::of_links(fixed), serde_json::json!(fixing).to_string()))
    })
}

/// The operators' functions, and the two-point function followed by any unpolarised one.
#[pyfunction]
pub fn three_point(
    py: Python,
    quark: &Quark,
    hadron: Vec<PyRef<Field>>,
    keys: Keys,
) -> PyResult<(Contracted, Vec<f64>)> {
    let options = keys.parse()?;
    let quarks = hadron.iter().map(|field| field.propagator()).collect::<PyResult<Vec<_>>>()?;
    let names = Vec::from_iter(hadron.iter().map(|field| field.to_string())).join(", ");
    quark.call(py, (&format!("three_point of {names} {keys}"), 36), |inverter| {
        let ThreePointFunctions { two_point, unpolarised, transfers, operators } =
            inverter.three_point(&quarks, &options)?;
        Ok((
            contracted(Hadrons { momenta: transfers, channels: operators }),
            reals([two_point].into_iter().chain(unpolarised)),
        ))
    })
}

/// The loops, and their errors if they are known.
#[pyfunction]
pub fn loops(
    py: Python,
    quark: &Quark,
    keys: Keys,
    seed: Keys,
) -> PyResult<(Contracted, Option<Contracted>)> {
    let (options, Seed { seed }): (LoopOptions, _) = (keys.parse()?, seed.parse()?);
    quark.call(py, (&format!("loops with seed {seed} {keys}"), 24), |inverter| {
        let found = inverter.loops(&options, seed as u64)?;
        let named =
            |channels| contracted(Hadrons { momenta: options.transfers().into(), channels });
        let errors: Option<_> =
            found.iter().map(|one| Some((one.operator.clone(), one.errors.clone()?))).collect();
        Ok((
            named(found.into_iter().map(|one| (one.operator, one.values)).collect()),
            errors.map(named),
        ))
    })
}

/// The values, the residuals and the vectors.
#[pyfunction]
pub fn eigenpairs(
    py: Python,
    quark: &Quark,
    keys: Keys,
) -> PyResult<(Vec<f64>, Vec<f64>, Vec<Field>)> {
    let options: EigenOptions = keys.parse()?;
    quark.call(py, (&format!("eigenpairs {keys}"), 3 * options.count + 36), |inverter| {
        let Eigenpairs { values, residuals, vectors } = inverter.eigenpairs(&options)?;
        Ok((values, residuals, Field::of_each(vectors.into_iter().map(Value::Spinor))))
    })
}

#[pyfunction]
pub fn determinant_sign(py: Python, quark: &Quark) -> PyResult<i8> {
    quark.call(py, ("determinant_sign", 68), |inverter| inverter.determinant_sign())
}

#[pyfunction]
pub fn momentum_space(py: Python, field: &Field) -> PyResult<Vec<f64>> {
    let propagator = field.propagator()?;
    call(py, &format!("momentum_space of {field}"), |_| {
        Ok(reals(propagator.in_momentum_space()?.concat()))
    })
}

#[pyfunction]
pub fn vertices(
    py: Python,
    outgoing: &Field,
    incoming: &Field,
) -> PyResult<Vec<(&'static str, Vec<f64>)>> {
    let legs = [outgoing.propagator()?, incoming.propagator()?];
    call(py, &format!("vertices of {outgoing} and {incoming}"), |machine| {
        machine.admit(legs[0].lattice(), 18 * COLUMN)?;
        Ok(latqcd::vertices(legs[0], legs[1])?
            .into_iter()
            .map(|(name, matrix)| (name, reals(matrix.concat())))
            .collect())
    })
}

/// Copies the numbers into an array on the host.
fn fill(array: &mut [f64], numbers: impl IntoIterator<Item = Complex64>) -> Result<()> {
    let mut reals = numbers.into_iter().flat_map(|z| [z.re, z.im]);
    let filled = array.iter_mut().zip(&mut reals).map(|(place, real)| *place = real).count();
    let refusal = || JobError::Input("the array has another size".into());
    (filled == array.len() && reals.next().is_none()).then_some(()).ok_or_else(refusal)
}

#[pyclass(frozen, module = "latqcd._native")]
pub struct Distillation(latqcd::Distillation, u64);

#[pyclass(frozen, module = "latqcd._native")]
pub struct Perambulator(latqcd::Perambulator, u64);

#[pyclass(frozen, module = "latqcd._native")]
pub struct Elementals(latqcd::Elementals, u64);

#[derive(Deserialize)]
struct Slice {
    time: usize,
}

#[derive(Deserialize)]
struct Moving {
    momentum: [i16; 3],
}

#[pymethods]
impl Distillation {
    #[new]
    fn new(py: Python, links: &Field, keys: Keys) -> PyResult<Self> {
        let options: DistillationOptions = keys.parse()?;
        // The search holds three times the vectors, of which twelve are as large as the links.
        links.with_links(py, (&format!("Distillation {keys}"), options.vectors / 4 + 4), |links| {
            Ok(Self(latqcd::Distillation::new(links, &options)?, serial()))
        })
    }

    fn spectrum(&self) -> [Vec<Vec<f64>>; 2] {
        [self.0.eigenvalues().into(), self.0.residuals().into()]
    }

    fn copy_vectors_to(&self, py: Python, keys: Keys, array: &Bound<PyCapsule>) -> PyResult<()> {
        let Slice { time } = keys.parse()?;
        let array = Lent::of(array)?.into_blank()?;
        call(py, &format!("the vectors of call {} {keys}", self.1), |_| {
            fill(array, self.0.vectors_on(time)?)
        })
    }

    fn elementals(&self, py: Python, keys: Keys) -> PyResult<Elementals> {
        let Moving { momentum } = keys.parse()?;
        let name = format!("elementals of call {} {keys}", self.1);
        call(py, &name, |_| Ok(Elementals(self.0.elementals(momentum.map(i32::from))?, serial())))
    }

    fn perambulator(&self, py: Python, quark: &Quark, keys: Keys) -> PyResult<Perambulator> {
        let Slice { time } = keys.parse()?;
        quark.call(py, (&format!("perambulator of call {} {keys}", self.1), 24), |inverter| {
            Ok(Perambulator(self.0.perambulator(inverter, time)?, serial()))
        })
    }

    /// Each channel's `[t][re, im]`, flattened.
    fn mesons(
        &self,
        py: Python,
        a: &Perambulator,
        b: &Perambulator,
        elementals: &Elementals,
        channels: Vec<String>,
    ) -> PyResult<Vec<Vec<f64>>> {
        call(
            py,
            &format!("distilled {channels:?} of the calls {:?}", [a.1, b.1, elementals.1]),
            |_| {
                let channels = Vec::from_iter(channels.iter().map(String::as_str));
                Ok(self
                    .0
                    .mesons([&a.0, &b.0], &elementals.0, &channels)?
                    .into_iter()
                    .map(reals)
                    .collect())
            },
        )
    }
}

#[pymethods]
impl Perambulator {
    fn copy_to(&self, py: Python, array: &Bound<PyCapsule>) -> PyResult<()> {
        let array = Lent::of(array)?.into_blank()?;
        alone(py, None, |_| fill(array, self.0.numbers()))
    }
}

#[pymethods]
impl Elementals {
    fn copy_to(&self, py: Python, array: &Bound<PyCapsule>) -> PyResult<()> {
        let array = Lent::of(array)?.into_blank()?;
        alone(py, None, |_| fill(array, self.0.numbers()))
    }
}
