//! Links, quark fields and propagators. None ever changes, so nothing that is built on one goes stale.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use latqcd::params::{As, Count};
use latqcd::{Format, Gauge, Key, Machine, Propagator, Sitewise, Smear, Spinor};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use serde::Deserialize;

use crate::dlpack::{Lent, give};
use crate::engine::{Result, alone, call, exception, serial};
use crate::keys::Keys;
use crate::lattice::Lattice;

/// The bytes of a site of a quark field.
pub const COLUMN: usize = 24 * 8;
const LINKS: usize = 3 * COLUMN;

pub enum Value {
    Gauge(Arc<Gauge>),
    Spinor(Spinor),
    Propagator(Propagator),
}

#[pyclass(frozen, module = "latqcd._native")]
pub struct Field {
    pub value: Value,
    serial: u64,
    /// Its place among those that one call has made.
    place: usize,
}

/// `run.seed`.
#[derive(Deserialize)]
pub struct Seed {
    #[serde(with = "As::<Count<0, { i64::MAX as usize }>>")]
    pub seed: usize,
}

/// What a propagator knows beside its numbers.
#[derive(Deserialize)]
struct Anchor {
    #[serde(default, with = "As::<Option<[Count<0>; 4]>>")]
    position: Option<[usize; 4]>,
    time_boundary: Option<i8>,
}

#[derive(Deserialize)]
struct Written {
    format: Format,
}

impl Field {
    /// Within the call that has made the value.
    pub fn of(value: Value) -> Self {
        Self { value, serial: serial(), place: 0 }
    }

    pub fn of_links(links: Gauge) -> Self {
        Self::of(Value::Gauge(Arc::new(links)))
    }

    pub fn of_propagator(propagator: Propagator) -> Self {
        Self::of(Value::Propagator(propagator))
    }

    /// The values that one call has made.
    pub fn of_each(values: impl IntoIterator<Item = Value>) -> Vec<Self> {
        let field = |(place, value)| Self { place, ..Self::of(value) };
        values.into_iter().enumerate().map(field).collect()
    }

    pub fn links(&self) -> PyResult<&Arc<Gauge>> {
        match &self.value {
            Value::Gauge(links) => Ok(links),
            _ => Err(PyTypeError::new_err("this field is no Gauge")),
        }
    }

    pub fn propagator(&self) -> PyResult<&Propagator> {
        match &self.value {
            Value::Propagator(propagator) => Ok(propagator),
            _ => Err(PyTypeError::new_err("this field is no Propagator")),
        }
    }

    fn sitewise(&self) -> Sitewise<'_> {
        match &self.value {
            Value::Gauge(links) => Sitewise::Gauge(links),
            Value::Spinor(psi) => Sitewise::Spinor(psi),
            Value::Propagator(propagator) => Sitewise::Propagator(propagator),
        }
    }

    /// Runs collective work on links. It needs room for this many `copies` of them.
    pub fn with_links<T: Send>(
        &self,
        py: Python,
        (name, copies): (&str, usize),
        work: impl FnOnce(&Gauge) -> Result<T> + Send,
    ) -> PyResult<T> {
        let links = self.links()?;
        call(py, &format!("{name} on {self}"), |machine| {
            if copies > 0 {
                machine.admit(links.lattice(), copies * LINKS)?;
            }
            work(links)
        })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            0 => write!(f, "the field of call {}", self.serial),
            place => write!(f, "field {place} of call {}", self.serial),
        }
    }
}

#[pymethods]
impl Field {
    /// Unit links, or with a seed random ones.
    #[staticmethod]
    fn start(py: Python, lattice: &Lattice, seed: Option<Keys>, open: bool) -> PyResult<Self> {
        let seed = seed.map(|keys| keys.parse::<Seed>()).transpose()?.map(|keys| keys.seed as u64);
        call(py, &format!("a start on {lattice} with seed {seed:?}, open {open}"), |machine| {
            machine.admit(&lattice.0, LINKS)?;
            let links = match seed {
                None => Gauge::cold(&lattice.0)?,
                Some(seed) => Gauge::hot(&lattice.0, Key::new(seed, "hot start", "hot"))?,
            };
            Ok(Self::of_links(if open { links.opened()? } else { links }))
        })
    }

    #[staticmethod]
    fn read_gauge(py: Python, path: PathBuf, keys: Keys) -> PyResult<Self> {
        let options = keys.parse()?;
        let read = |machine: &Machine| machine.read_gauge(&path, &options).map(Self::of_links);
        call(py, &format!("Gauge.read of {path:?} {keys}"), read)
    }

    #[staticmethod]
    fn read_propagator(py: Python, path: PathBuf, keys: Keys) -> PyResult<Self> {
        let Anchor { position, time_boundary } = keys.parse()?;
        call(py, &format!("Propagator.read of {path:?} {keys}"), |machine| {
            machine.read_propagator(&path, position, time_boundary).map(Self::of_propagator)
        })
    }

    /// The `form` is "Gauge", "Spinor" or "Propagator", and the shape of a site. Only a propagator has `keys`.
    #[staticmethod]
    fn from_array(
        py: Python,
        form: (String, Vec<usize>),
        lattice: &Lattice,
        array: &Bound<PyCapsule>,
        keys: Keys,
    ) -> PyResult<Self> {
        let (kind, site) = form;
        let anchor: Option<Anchor> = (kind == "Propagator").then(|| keys.parse()).transpose()?;
        let name = format!("{kind}.from_numpy with {site:?} on {lattice} {keys}");
        let lattice = &lattice.0;
        let reals = Lent::of(array)?.reals(lattice.device())?;
        call(py, &name, |machine| match anchor {
            Some(Anchor { position, time_boundary }) => {
                machine.admit(lattice, 12 * COLUMN)?;
                Propagator::from_array(
                    lattice,
                    reals,
                    position.unwrap_or_default(),
                    time_boundary.unwrap_or(-1),
                )
                .map(Self::of_propagator)
            }
            None if kind == "Gauge" => Gauge::from_array(lattice, reals).map(Self::of_links),
            None => Ok(Self::of(Value::Spinor(Spinor::from_array(lattice, reals)?))),
        })
    }

    fn lattice(&self) -> Lattice {
        Lattice(self.sitewise().lattice().clone())
    }

    fn site_shape(&self) -> Vec<usize> {
        self.sitewise().site_shape().into()
    }

    /// Fills a new array on the host.
    fn copy_to(&self, py: Python, array: &Bound<PyCapsule>) -> PyResult<()> {
        let (field, array) = (self.sitewise(), Lent::of(array)?.into_blank()?);
        alone(py, None, |_| field.lattice().device().install(|| field.to_host(array)))
    }

    /// A copy on its GPU.
    fn to_device<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let field = self.sitewise();
        let card = field.lattice().device().cuda_ordinal();
        let card = card.ok_or_else(|| PyBufferError::new_err("the field is not on a GPU"))?;
        let array = alone(py, None, |_| field.to_device())?;
        let [x, y, z, t] = field.lattice().geometry().local();
        give(py, array, card, &[&[t, z, y, x], field.site_shape()].concat())
    }

    fn write_gauge(&self, py: Python, path: PathBuf, keys: Keys) -> PyResult<()> {
        let Written { format } = keys.parse()?;
        self.with_links(py, (&format!("write to {path:?} {keys}"), 0), |u| u.save(&path, format))
    }

    fn is_open(&self) -> PyResult<bool> {
        Ok(self.links()?.is_open())
    }

    /// The mean over all planes, over the spatial and over the temporal ones.
    fn plaquette(&self, py: Python) -> PyResult<[f64; 3]> {
        let mean = self.with_links(py, ("plaquette", 0), |links| Ok(links.plaquette()?))?;
        Ok([mean.total, mean.spatial, mean.temporal])
    }

    fn fingerprint(&self, py: Python) -> PyResult<String> {
        self.with_links(py, ("fingerprint", 0), Gauge::fingerprint)
    }

    fn smear_links(&self, py: Python, keys: Keys) -> PyResult<Self> {
        let smearing = keys.parse()?;
        self.with_links(py, (&format!("smear {keys}"), 2), |u| {
            u.smear(smearing).map(Self::of_links)
        })
    }

    /// The history as JSON, and the links at its end.
    fn flow(&self, py: Python, keys: Keys) -> PyResult<(String, Self)> {
        let table = keys.parse()?;
        self.with_links(py, (&format!("flow {keys}"), 2), |links| {
            let (history, links) = links.flow_through(&table)?;
            Ok((serde_json::json!(history).to_string(), Self::of_links(links)))
        })
    }

    fn wilson_loops(&self, py: Python, keys: Keys) -> PyResult<Vec<Vec<f64>>> {
        let table = keys.parse()?;
        self.with_links(py, (&format!("wilson_loops {keys}"), 1), |links| links.loops(&table))
    }

    /// A quark field or a propagator, smeared on these links.
    fn smear(&self, py: Python, links: &Self, keys: Keys) -> PyResult<Self> {
        let (smear, gauge): (Smear, _) = (keys.parse()?, links.links()?);
        let name = format!("smear of {self} on {links} {keys}");
        if let Value::Spinor(psi) = &self.value {
            return call(py, &name, |_| {
                let mut columns = [psi.duplicate()?];
                smear.columns(gauge, &mut columns)?;
                let [psi] = columns;
                Ok(Self::of(Value::Spinor(psi)))
            });
        }
        let propagator = self.propagator()?;
        call(py, &name, |machine| {
            machine.admit(propagator.lattice(), 12 * COLUMN)?;
            propagator.duplicate()?.smeared(gauge, smear).map(Self::of_propagator)
        })
    }

    /// A propagator's position, its solve as JSON, and its file's checksums.
    fn about(&self) -> PyResult<([usize; 4], String, Vec<String>)> {
        let quark = self.propagator()?;
        let solve = serde_json::json!(quark.statistics()).to_string();
        Ok((quark.position(), solve, quark.checksums().to_vec()))
    }

    fn write_propagator(
        &self,
        py: Python,
        path: PathBuf,
        links: Option<&Self>,
        keys: Keys,
    ) -> PyResult<Vec<String>> {
        let (file, propagator) = (keys.parse()?, self.propagator()?);
        let links = links.map(Self::links).transpose()?.map(|links| &**links);
        let name = format!("write of {self} to {path:?} {keys}");
        call(py, &name, |_| propagator.save(&path, file, links))
    }
}

/// The rows of a matrix in spin, as pairs of reals.
#[pyfunction]
pub fn gamma(name: &str) -> PyResult<[[[f64; 2]; 4]; 4]> {
    Ok(latqcd::gamma(name).map_err(exception)?.map(|row| row.map(|z| [z.re, z.im])))
}
