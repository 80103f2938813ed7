//! What is made from the links alone: smeared links, the flow and Wilson loops.

use serde::Serialize;

use super::Work;
use crate::deck::{self, LinkScheme};
use crate::export::stored::{self, WilsonLoop};
use crate::gauge::{Flow, Gauge, LinkSmearing, Projection, Scheme};
use crate::job::error::{JobError, Result};
use crate::job::progress::Progress;

/// `wilson_loops_links` in a result file: the smeared links that the loops are made of.
#[derive(Serialize)]
pub struct SmearedLinks {
    plaquette: f64,
    plaquette_spatial: f64,
    plaquette_temporal: f64,
    link_trace: f64,
    polyakov: [f64; 2],
}

impl Work<'_, '_> {
    pub(super) fn smear_links(&self, smearing: deck::LinkSmearing) -> Result<Gauge> {
        let deck::LinkSmearing { scheme, steps, spatial } = smearing;
        let onto_su3 = |projection| match projection {
            deck::Projection::Max => Projection::Max,
            deck::Projection::Polar => Projection::Polar,
        };
        let scheme = match scheme {
            LinkScheme::Stout { rho } => Scheme::Stout { rho },
            LinkScheme::Ape { alpha, projection } => {
                Scheme::Ape { alpha, projection: onto_su3(projection) }
            }
            LinkScheme::Hyp { alphas, projection } => {
                Scheme::Hyp { alphas, projection: onto_su3(projection) }
            }
        };
        let smearing = LinkSmearing { scheme, steps, spatial };
        let links = self.gauge.smeared(&smearing, self.poll)?;
        self.require_finite(links.link_trace()?, "a smeared link")?;
        Ok(links)
    }

    pub(super) fn flow(&self) -> Result<stored::Flow> {
        let table = self.deck.flow.expect("the plan has a flow only if the deck has");
        let (mut flow, mut history) = (Flow::new(self.gauge, table.step)?, stored::Flow::default());
        let (mut progress, mut done) = (Progress::new("flowing".into(), table.steps()), 0);
        for steps in table.measured_steps() {
            for _ in done..steps {
                flow.step()?;
                (self.poll)()?;
            }
            done = steps;
            let (t, found) = (steps as f64 * table.step, flow.observables()?);
            let all = found.e_plaquette + found.e_clover + found.q;
            self.require_finite(all, &format!("the flow at t = {t}"))?;
            progress.report(done, format_args!("t²E = {:.4}", t * t * found.e_clover));
            history.t.push(t);
            history.e_plaquette.push(found.e_plaquette);
            history.e_clover.push(found.e_clover);
            history.q.push(found.q);
            history.e_plaquette_slices.push(found.e_plaquette_slices);
            history.e_clover_slices.push(found.e_clover_slices);
            history.q_slices.push(found.q_slices);
        }
        Ok(history)
    }

    pub(super) fn wilson_loops(&self) -> Result<(Vec<WilsonLoop>, Option<SmearedLinks>)> {
        let table = self.deck.wilson_loops.expect("the plan has loops only if the deck has");
        let (links, mut loops) = (self.links(table.links), Vec::new());
        for (r, row) in (1..).zip(links.wilson_loops(table.max, self.poll)?) {
            for (t, value) in (1..).zip(row) {
                self.require_finite(value, "a Wilson loop")?;
                loops.push(WilsonLoop { r, t, value });
            }
        }
        let describe = |_| -> Result<SmearedLinks> {
            let plaquette = links.plaquette()?;
            Ok(SmearedLinks {
                plaquette: plaquette.total,
                plaquette_spatial: plaquette.spatial,
                plaquette_temporal: plaquette.temporal,
                link_trace: links.link_trace()?,
                polyakov: links.polyakov()?,
            })
        };
        Ok((loops, table.links.map(describe).transpose()?))
    }

    fn require_finite(&self, value: f64, what: &str) -> Result<()> {
        let failure = || JobError::Failed(format!("{what} on {} is not finite", self.name));
        value.is_finite().then_some(()).ok_or_else(failure)
    }
}
