//! A lattice's split over the ranks, and sums of arrays on it.

use latqcd::Machine;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule};

use crate::dlpack::Lent;
use crate::engine::{alone, call};
use crate::keys::Keys;

#[pyclass(frozen, module = "latqcd._native")]
pub struct Lattice(pub latqcd::Lattice);

#[pymethods]
impl Lattice {
    #[new]
    fn new(py: Python, keys: Keys) -> PyResult<Self> {
        let size = keys.parse::<latqcd::ReadOptions>()?.size.unwrap_or_default();
        call(py, &format!("Lattice {keys}"), |machine| machine.lattice(size).map(Self))
    }

    /// Its size, its grid of ranks, and the extents and the origin of this rank's box.
    fn geometry(&self) -> [[usize; 4]; 4] {
        let geometry = self.0.geometry();
        [geometry.size(), geometry.grid(), geometry.local(), geometry.origin()]
    }

    /// The number of its card and its stream there, if it lies on a GPU.
    fn cuda(&self) -> Option<(usize, usize)> {
        self.0.device().cuda_ordinal().zip(self.0.device().cuda_stream())
    }

    fn slice_sums(&self, py: Python, array: &Bound<PyCapsule>) -> PyResult<Vec<f64>> {
        let array = Lent::of(array)?.on_host()?;
        call(py, &format!("slice_sums on {self}"), |_| self.0.slice_sums(array))
    }

    /// The origin of each rank's box, and its bytes. `kind` says what they are.
    fn gather<'py>(
        &self,
        py: Python<'py>,
        bytes: &[u8],
        kind: &str,
    ) -> PyResult<Vec<([usize; 4], Bound<'py, PyBytes>)>> {
        let origin = self.0.geometry().origin().map(usize::to_le_bytes);
        let (origins, parts) =
            crate::engine::together(py, &format!("gather of {kind} on {self}"), None, |engine| {
                Ok((engine.ranks.all_gather(origin.as_flattened()), engine.ranks.all_gather(bytes)))
            })?;
        let decode = |origin: &[u8]| {
            std::array::from_fn(|mu| usize::from_le_bytes(origin.as_chunks().0[mu]))
        };
        Ok(origins
            .iter()
            .zip(parts)
            .map(|(origin, part)| (decode(origin), PyBytes::new(py, &part)))
            .collect())
    }
}

impl std::fmt::Display for Lattice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the lattice {:?}", self.0.geometry().size())
    }
}

/// Those that the machine has made.
#[pyfunction]
pub fn lattices(py: Python) -> PyResult<Vec<Lattice>> {
    let known = alone(py, None, |engine| Ok(engine.opened().map(Machine::lattices)))?;
    Ok(known.into_iter().flatten().map(Lattice).collect())
}
