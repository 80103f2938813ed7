//! Writing a propagator file. Everything here is collective.

use std::path::Path;

use super::{Convention, PropagatorFile, PropagatorFormat, SIGNATURE, checksum_text, factor_of};
use crate::dirac::SPINOR_REALS;
use crate::error::{JobError, Result};
use crate::gauge::Gauge;
use crate::io::{NewRecord, Precision, write_volume};
use crate::lattice::Packing;
use crate::measure::{self, COLUMNS};
use crate::params::checked;
use crate::quarks::propagator::{Origin, PACKING, Propagator};

impl Propagator {
    /// Writes it and reads it back, and returns the checksum of each record. The file appears whole or
    /// not at all, and replaces any of its name. `links` are those of the configuration, which only the
    /// source records of `"usqcd"` need.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        file: PropagatorFile,
        links: Option<&Gauge>,
    ) -> Result<Vec<String>> {
        let file = checked(&file, |_| Ok(()))?;
        self.require_spin()?;
        if let Some(quark) = self.quark() {
            file.convention.suits(quark)?;
        }
        let is_plain =
            (file.format, file.convention) == (PropagatorFormat::Scidac, Convention::Chroma);
        if self.origin.is_none() && !is_plain {
            return Err(JobError::Input(
                "the quark and the source of this propagator are not known, so it can be saved only \
                 in the format \"scidac\" with the convention \"chroma\""
                    .into(),
            ));
        }
        let origin = self.origin.as_deref();
        let with_source = origin.filter(|_| file.format == PropagatorFormat::Usqcd);
        let source = with_source.map(|origin| {
            let links =
                links.ok_or_else(|| JobError::Input("the source needs its links".into()))?;
            self.require_lattice(links.lattice())?;
            origin.source.field(links)
        });
        let source = source.transpose()?;
        let factors = file.convention.factors(origin.map_or(0.0, |origin| origin.quark.m0()));
        let precision = Precision::from_bits(file.precision).expect("it has been checked");
        let about = self.about(file.convention);
        let (description, records) = match &source {
            None => (
                format!("<propagator><id>0</id><info>{about}</info></propagator>"),
                vec![self.whole_record(factors)?],
            ),
            Some(source) => (
                format!(
                    "<usqcdPropFile><version>1.0</version><type>USQCD_DiracFermion_Source_Sink_Pairs\
                     </type><info>{about}</info></usqcdPropFile>"
                ),
                self.pairs_of_records(source, factors, precision)?,
            ),
        };
        let checksums =
            write_volume(path.as_ref(), self.lattice(), &description, &records, precision)?;
        Ok(checksums.into_iter().map(checksum_text).collect())
    }

    /// What a reader of its file would want to know, without any text of the user's.
    fn about(&self, convention: Convention) -> String {
        let of_quark = self.origin.as_deref().map(|Origin { quark, source, .. }| {
            let smeared = if source.is_smeared() { "smeared " } else { "" };
            let (m0, kind) = (quark.m0(), source.kind());
            let twist = [
                ("mu", quark.mu),
                ("epsilon", quark.epsilon),
                ("m5", quark.m5),
                ("ls", quark.ls.map(|n| n as f64)),
            ];
            let twist = twist
                .map(|(key, x)| x.map(|x| format!("; {key} {x}")).unwrap_or_default())
                .concat();
            format!(
                "; m0 {m0}{twist}; csw {}; boundary {:?}; {smeared}{kind} source",
                quark.csw, quark.boundary
            )
        });
        format!(
            "{SIGNATURE}; convention {convention}{}{}; position {:?}; time boundary {};",
            of_quark.unwrap_or_default(),
            if self.is_sink_smeared { "; smeared sink" } else { "" },
            self.position,
            self.time_boundary,
        )
    }

    fn whole_record(&self, factors: [[f64; 4]; 4]) -> Result<NewRecord<'_>> {
        let sites = PACKING.on_host(&self.fields())?;
        Ok(NewRecord {
            datatype: "Lattice".into(),
            description: "<Propagator></Propagator>".into(),
            reals: COLUMNS * SPINOR_REALS,
            site: Box::new(move |site, reals| {
                sites.copy(site, reals);
                reals.iter_mut().enumerate().for_each(|(k, real)| *real *= factor_of(&factors, k));
            }),
        })
    }

    /// For each column, that of the source, and then the solution.
    fn pairs_of_records<'a>(
        &'a self,
        source: &'a measure::Source,
        factors: [[f64; 4]; 4],
        precision: Precision,
    ) -> Result<Vec<NewRecord<'a>>> {
        let record = |description, site| {
            let datatype = format!("USQCD_{}3_DiracFermion", precision.letter());
            NewRecord { datatype, description, reals: SPINOR_REALS, site }
        };
        let mut records = Vec::new();
        for (number, column) in self.columns.iter().enumerate() {
            let (spin, colour) = (number / 3, number % 3);
            let [sources, solutions] =
                [&source.0, column].map(|psi| Packing::SPINOR.on_host(&psi.0.each_ref()));
            let (sources, solutions) = (sources?, solutions?);
            let of_source = move |site, reals: &mut [f64]| {
                let mut matrix = [0.0; SPINOR_REALS];
                sources.copy(site, &mut matrix);
                reals.fill(0.0);
                reals[6 * spin..][..6].copy_from_slice(&matrix[6 * colour..][..6]);
            };
            let about = "<usqcdSourceInfo><version>1.0</version><info></info></usqcdSourceInfo>";
            records.push(record(about.into(), Box::new(of_source)));
            let of_solution = move |site, reals: &mut [f64]| {
                solutions.copy(site, reals);
                reals.iter_mut().enumerate().for_each(|(k, real)| *real *= factors[k / 6][spin]);
            };
            let about = format!(
                "<usqcdPropInfo><version>1.0</version><spin>{spin}</spin><color>{colour}</color>\
                 <info></info></usqcdPropInfo>"
            );
            records.push(record(about, Box::new(of_solution)));
        }
        Ok(records)
    }
}
