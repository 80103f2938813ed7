//! `latqcd._native`: the public Rust library, as the Python package in `../latqcd` calls it.
//!
//! That package has the names, the documents and the conversions of arrays. This half runs each call
//! through the [`engine`], reads [`keys`] as the deck's tables, and passes arrays by [`dlpack`].

mod campaign;
mod chain;
mod dlpack;
mod engine;
mod field;
mod keys;
mod lattice;
mod quark;
mod structure;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::campaign::{command, listing, report, run};
    #[pymodule_export]
    use crate::chain::Chain;
    #[pymodule_export]
    use crate::engine::{abort, finish, init, is_launched, ranks};
    #[pymodule_export]
    use crate::field::{Field, gamma};
    #[pymodule_export]
    use crate::lattice::{Lattice, lattices};
    #[pymodule_export]
    use crate::quark::{Quark, Source, baryons, mesons};
    #[pymodule_export]
    use crate::structure::{
        Distillation, Elementals, Perambulator, determinant_sign, eigenpairs, fix_gauge, loops,
        momentum_space, three_point, vertices,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
