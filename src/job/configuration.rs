//! A set of links with its name and its description, from a file, a start or a chain.

use std::path::Path;

use serde::Serialize;
use tracing::info;

use super::error::{JobError, Result};
use crate::gauge::Gauge;
use crate::io::{self, Format, GaugeFile};
use crate::lattice::Lattice;

/// Links this far from SU(3) are something else: 32-bit files miss it by about 10⁻⁶ at worst.
const NOT_SU3: f64 = 1e-4;

/// Projected links miss SU(3) by about 10⁻¹⁵. Up to this, the operator can still compress them.
const ROUNDING: f64 = 1e-14;

/// The `configuration` object of result files and of `inspect`.
#[derive(Serialize)]
pub struct Configuration {
    pub name: String,
    number: Option<u64>,
    /// This and the next two are those of the file that was read, if one was.
    pub format: Option<Format>,
    pub precision: Option<usize>,
    pub checksums: Vec<String>,
    pub lattice: [usize; 4],
    pub plaquette: f64,
    pub plaquette_spatial: f64,
    pub plaquette_temporal: f64,
    pub link_trace: f64,
    pub polyakov: [f64; 2],
    pub unitarity_error: f64,
    pub fingerprint: String,
}

impl Configuration {
    /// Describes links, of which `numbers` are this rank's. Collective.
    pub fn of(name: &str, gauge: &Gauge, numbers: &[f64]) -> Result<Self> {
        let (lattice, plaquette) = (gauge.lattice(), gauge.plaquette()?);
        Ok(Self {
            name: name.into(),
            number: trailing_number(name),
            format: None,
            precision: None,
            checksums: Vec::new(),
            lattice: lattice.geometry().size(),
            plaquette: plaquette.total,
            plaquette_spatial: plaquette.spatial,
            plaquette_temporal: plaquette.temporal,
            link_trace: gauge.link_trace()?,
            polyakov: gauge.polyakov()?,
            unitarity_error: gauge.unitarity_error()?,
            fingerprint: io::fingerprint(lattice.geometry(), lattice.comm(), numbers),
        })
    }

    /// The links of a file as they are stored, and their description. Collective.
    pub fn read(path: &Path, file: &GaugeFile, lattice: &Lattice) -> Result<(Gauge, Self)> {
        let links = file.read(lattice.geometry(), lattice.comm())?;
        let gauge = Gauge::import(lattice, &links.numbers)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let configuration = Self {
            format: Some(file.format()),
            precision: Some(file.precision().bits()),
            checksums: links.checksums.iter().map(ToString::to_string).collect(),
            ..Self::of(&name, &gauge, &links.numbers)?
        };
        Ok((gauge, configuration))
    }

    /// Refuses links that are no gauge field. They were read from `path`.
    pub fn check_su3(&self, path: &Path) -> Result<()> {
        if self.unitarity_error <= NOT_SU3 {
            return Ok(());
        }
        Err(JobError::Input(format!(
            "the links of {} are not SU(3) matrices: they miss by {:.1e}, and {NOT_SU3:e} is the \
             limit; store them without anisotropy, boundary phases or unprojected smearing",
            path.display(),
            self.unitarity_error
        )))
    }

    /// Projects the links that this describes, if they miss SU(3) by more than rounding. Collective.
    pub fn reunitarise(&self, gauge: &mut Gauge) -> Result<()> {
        if self.unitarity_error > ROUNDING {
            info!("projecting the links, which miss SU(3) by {:.1e}", self.unitarity_error);
            gauge.reunitarise()?;
        }
        Ok(())
    }
}

fn trailing_number(name: &str) -> Option<u64> {
    name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_is_the_digits_that_end_the_name() {
        let names = ["cfg.104", "run2n0040", "7", "cfg.100.lime", "cold", "c.99999999999999999999"];
        assert_eq!(names.map(trailing_number), [Some(104), Some(40), Some(7), None, None, None]);
    }
}
