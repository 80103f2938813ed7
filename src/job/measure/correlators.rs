//! From propagators to the correlators of the deck's entries.

use num_complex::Complex64;
use serde::Serialize;
use tracing::warn;

use super::Work;
use crate::deck::{BaryonChannel, Gamma, SourceKind};
use crate::dirac::Spinor;
use crate::job::error::{JobError, Result};
use crate::job::plan::Entry;
use crate::math::gamma::GammaProduct;
use crate::measure::{Baryon, Correlators, Projection, baryons, mesons};

/// An entry of `mesons` or `baryons` in a result file.
#[derive(Serialize)]
pub struct Correlator<'a> {
    pub quarks: &'a [String],
    pub source: &'a str,
    pub position: [usize; 4],
    pub sink: &'a str,
    pub channel: String,
    pub momentum: [i32; 3],
    pub re: Vec<f64>,
    pub im: Vec<f64>,
}

/// Each channel's name and correlators.
type Channels = Vec<(String, Correlators)>;

impl<'a> Work<'a, '_> {
    pub(super) fn contract(
        &self,
        entry: Entry<'a>,
        propagators: &[&[Spinor]],
    ) -> Result<Vec<Correlator<'a>>> {
        let (Entry { number, quarks, source, sink }, deck) = (entry, self.deck);
        let position = self.position(source);
        let momenta = if entry.is_baryon() {
            &deck.baryons[number].momenta
        } else {
            &deck.mesons[number].momenta
        };
        let projection = &mut Projection::new(self.gauge.lattice(), position, momenta)?;
        let channels = match *propagators {
            [first, second] => self.mesons(entry, [first, second], projection)?,
            [first, second, third] => self.baryons(entry, [first, second, third], projection)?,
            _ => unreachable!("an entry has two or three quarks"),
        };
        let mut records = Vec::new();
        for (channel, correlators) in channels {
            for (&momentum, correlator) in momenta.iter().zip(correlators) {
                if let Some(t) = correlator.iter().position(|value| !value.is_finite()) {
                    return Err(JobError::Failed(format!(
                        "the {channel} correlator of {} from {source} to {sink} on {} is not finite \
                         at t = {t}; if it is smeared, take more steps or a smaller width",
                        quarks.join("-"),
                        self.name
                    )));
                }
                let (re, im) = correlator.iter().map(|value| (value.re, value.im)).unzip();
                let channel = channel.clone();
                records.push(Correlator {
                    quarks,
                    source,
                    position,
                    sink,
                    channel,
                    momentum,
                    re,
                    im,
                });
            }
        }
        Ok(records)
    }

    fn mesons(
        &self,
        entry: Entry,
        quarks: [&[Spinor]; 2],
        projection: &mut Projection,
    ) -> Result<Channels> {
        let channels = &self.deck.mesons[entry.number].channels;
        let product =
            |Gamma { index, sign }| GammaProduct { index: index as u8, negative: sign < 0 };
        let gammas: Vec<_> = channels.iter().map(|c| [c.sink, c.source].map(product)).collect();
        let found = mesons(quarks, &gammas, projection, self.poll)?;
        Ok(channels.iter().map(|channel| channel.name.clone()).zip(found).collect())
    }

    fn baryons(
        &self,
        entry: Entry,
        quarks: [&[Spinor]; 3],
        projection: &mut Projection,
    ) -> Result<Channels> {
        if self.deck.sources[entry.source].kind == SourceKind::Z2 {
            warn!("baryons from the noise source {} average to zero", entry.source);
        }
        let channels = &self.deck.baryons[entry.number].channels;
        let baryon = |channel: &BaryonChannel| match channel {
            BaryonChannel::Nucleon => Baryon::Nucleon,
            BaryonChannel::NucleonUp => Baryon::NucleonUp,
            BaryonChannel::Delta => Baryon::Delta,
        };
        let kinds: Vec<_> = channels.iter().map(baryon).collect();
        let mut found = baryons(quarks, &kinds, projection, self.poll)?;

        // Past the last slice, all three quarks have crossed the boundary.
        let factor = |quark: &String| f64::from(self.deck.quarks[quark].boundary[3]);
        let sign: f64 = entry.quarks.iter().map(factor).product();
        let before = self.gauge.lattice().geometry().size()[3] - self.position(entry.source)[3];
        for value in found.iter_mut().flatten().flat_map(|correlator| &mut correlator[before..]) {
            // The sum turns −0 into 0.
            *value = *value * sign + Complex64::ZERO;
        }
        Ok(channels.iter().map(ToString::to_string).zip(found).collect())
    }
}
