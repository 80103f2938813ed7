//! A set of links with its name and its description, from a file, a start or a chain.

use serde::Serialize;
use tracing::info;

use super::error::Result;
use super::files::name_of;
use crate::gauge::Gauge;
use crate::io::{Format, GaugeFile, Loaded, Summary};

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
    time_boundary: &'static str,
    pub plaquette: f64,
    pub plaquette_spatial: f64,
    pub plaquette_temporal: f64,
    pub link_trace: f64,
    pub polyakov: [f64; 2],
    pub unitarity_error: f64,
    pub fingerprint: String,
}

impl Configuration {
    /// Describes links that come from no file. Collective.
    pub fn of(name: &str, gauge: &Gauge) -> Result<Self> {
        Self::with(name, gauge, &Summary::of(gauge)?)
    }

    /// Describes the links of a file as they are stored. Collective.
    pub fn of_file(file: &GaugeFile, loaded: &Loaded) -> Result<Self> {
        let name = name_of(file.path());
        Ok(Self {
            format: Some(loaded.format),
            precision: Some(loaded.encoding.precision.bits()),
            checksums: loaded.checksums.iter().map(ToString::to_string).collect(),
            ..Self::with(&name, &loaded.gauge, &loaded.summary)?
        })
    }

    fn with(name: &str, gauge: &Gauge, summary: &Summary) -> Result<Self> {
        let Summary { plaquette, link_trace, unitarity_error, ref fingerprint } = *summary;
        Ok(Self {
            name: name.into(),
            number: trailing_number(name),
            format: None,
            precision: None,
            checksums: Vec::new(),
            lattice: gauge.lattice().geometry().size(),
            time_boundary: if gauge.is_open() { "open" } else { "periodic" },
            plaquette: plaquette.total,
            plaquette_spatial: plaquette.spatial,
            plaquette_temporal: plaquette.temporal,
            link_trace,
            polyakov: gauge.polyakov()?,
            unitarity_error,
            fingerprint: fingerprint.clone(),
        })
    }

    /// Projects the links that this describes, if they miss SU(3) by more than rounding. Collective.
    pub fn reunitarise(&self, gauge: &mut Gauge) -> Result<()> {
        if self.unitarity_error > Gauge::ROUNDING {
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
