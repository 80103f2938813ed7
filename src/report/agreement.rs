//! Whether chains sample one ensemble. Gauge files do not say what made them, so the data must.

use super::chains::{Chain, Table};
use super::ensemble::Ensemble;
use super::series::{Estimate, Series, dot};

/// Two means plainly disagree from this many errors on, ...
const PLAIN: f64 = 6.0;
/// ... and this many more, divided by one more than the degrees of freedom of those errors.
const MARGIN: f64 = 12.0;
/// A disagreement from this many errors on is worth a note.
const SUSPECT: f64 = 4.5;
/// The flow and the correlators have slower modes than the plaquette. They part two chains only by
/// this many errors, and with this many degrees of freedom.
const PLAIN_IN_OTHERS: f64 = 12.0;
const LEAST_FREEDOM_IN_OTHERS: f64 = 20.0;
/// The slice on which correlators are compared.
const SLICE: usize = 3;

/// The variance of the plaquette is (dP/dβ) / (6 · sites), and dP/dβ is about this or more at the usual
/// couplings. A few correlated configurations would show less.
const SUSCEPTIBILITY: f64 = 0.1;
/// Two ensembles under one run of names lie this many standard deviations apart.
const APART: f64 = 4.5;
/// The most ensembles that are sought in one run of names.
const MOST_ENSEMBLES: usize = 32;

/// What one chain says of an observable.
struct Sample {
    mean: Estimate,
    count: f64,
    /// The sum of the squared deviations.
    squares: f64,
}

impl Sample {
    fn of(values: &[f64]) -> Option<Self> {
        let series = (!values.is_empty()).then(|| Series::of_chain(values))?;
        let squares = dot(&series.deviations, &series.deviations);
        Some(Self { mean: series.estimate(), count: values.len() as f64, squares })
    }

    fn variance(&self) -> f64 {
        self.squares / (self.count - 1.0).max(1.0)
    }
}

/// The difference of two means.
struct Tension {
    /// In units of its error.
    errors: f64,
    degrees_of_freedom: f64,
}

impl Tension {
    /// If both were of one ensemble, they would share their variance and autocorrelation time.
    fn of(a: &Sample, b: &Sample, least_variance: f64) -> Self {
        let pooled = (a.squares + b.squares) / (a.count + b.count - 2.0).max(1.0);
        let tau = a.mean.tau_int.unwrap_or(0.5).max(b.mean.tau_int.unwrap_or(0.5));
        let independent = |sample: &Sample| (sample.count / (2.0 * tau)).max(1.0);
        let variance = pooled.max(least_variance) * (1.0 / independent(a) + 1.0 / independent(b));
        Self {
            errors: (a.mean.value - b.mean.value).abs() / variance.sqrt(),
            degrees_of_freedom: independent(a) + independent(b) - 2.0,
        }
    }

    /// The errors, less what their own uncertainty could explain.
    fn beyond_margin(&self) -> f64 {
        self.errors - MARGIN / (self.degrees_of_freedom + 1.0)
    }
}

impl Ensemble {
    /// Parts each chain of gauge files whose plaquette jumps between ensembles.
    pub fn part_mixed_chains(&mut self) {
        let chains = std::mem::take(&mut self.chains.list);
        self.chains.list = chains.into_iter().flat_map(|chain| self.parts_of(chain)).collect();
        // Every history follows the order of the chains.
        if let (Some(weights), Some(each)) = (&mut self.weights, &self.chains.weights) {
            weights.history = self.chains.members().map(|index| each[index]).collect();
        }
    }

    /// Whether all chains may be averaged. A note says why not.
    pub fn chains_agree(&self, notes: &mut Vec<String>) -> bool {
        if self.chains.list.len() < 2 {
            return true;
        }
        let plaquette = self.worst("the plaquette", &self.plaquette, 0, self.least_variance(), 0.0);
        let beyond =
            |limit| plaquette.clone().filter(|(errors, _)| *errors > limit).map(|(_, text)| text);
        if let Some(text) = beyond(PLAIN).or_else(|| self.disagreement_in_others()) {
            notes.push(format!(
                "the chains disagree, so each has its own figures and nothing is averaged over them: \
                 {text}"
            ));
            return false;
        }
        notes.extend(beyond(SUSPECT).map(|text| {
            format!("the chains may not be thermalised, or not of one ensemble: {text}")
        }));
        true
    }

    fn disagreement_in_others(&self) -> Option<String> {
        let plain = |name: &str, table: &Table, column: usize| {
            let (errors, text) = self.worst(name, table, column, 0.0, LEAST_FREEDOM_IN_OTHERS)?;
            (errors > PLAIN_IN_OTHERS).then_some(text)
        };
        let last_time = self.flow_times.len().saturating_sub(1);
        plain("t²E at the end of the flow", &self.flow, last_time).or_else(|| {
            let tracks = self.tracks.all.iter();
            tracks.filter(|track| track.resolved > SLICE && !track.key.is_backward).find_map(
                |track| plain(&format!("{} at t = {SLICE}", track.key), &track.table(), SLICE),
            )
        })
    }

    /// Of the two chains that differ most in a column: by how many errors, and their values in words.
    fn worst(
        &self,
        name: &str,
        table: &Table,
        column: usize,
        least_variance: f64,
        least_freedom: f64,
    ) -> Option<(f64, String)> {
        let samples: Vec<_> = self
            .chains
            .list
            .iter()
            .filter_map(|chain| Some((&chain.name, Sample::of(&chain.column(table, column))?)))
            .collect();
        let pairs =
            samples.iter().enumerate().flat_map(|(i, b)| samples[..i].iter().map(move |a| (a, b)));
        let (errors, (a, b)) = pairs
            .map(|(a, b)| (Tension::of(&a.1, &b.1, least_variance), (a, b)))
            .filter(|(tension, _)| tension.degrees_of_freedom >= least_freedom)
            .map(|(tension, pair)| (tension.beyond_margin(), pair))
            .filter(|(errors, _)| errors.is_finite())
            .max_by(|x, y| x.0.total_cmp(&y.0))?;
        let [a, b] = [a, b].map(|(chain, sample)| format!("{} in {chain}", sample.mean));
        Some((errors, format!("{name} is {a} and {b}")))
    }

    fn least_variance(&self) -> f64 {
        SUSCEPTIBILITY / (6.0 * self.lattice.iter().map(|&extent| extent as f64).product::<f64>())
    }

    /// Cuts the sorted plaquettes at their widest gaps, and joins the parts again that are no distinct
    /// ensembles, across the narrowest gap first.
    fn parts_of(&self, chain: Chain) -> Vec<Chain> {
        // A generated chain has one action, so its jumps are physics.
        if chain.rows(&self.updates).count() == chain.members.len() {
            return vec![chain];
        }
        let plaquette = |index: &usize| self.plaquette[index][0];
        let mut sorted = chain.members.clone();
        sorted.sort_by(|a, b| plaquette(a).total_cmp(&plaquette(b)));
        let mut cuts: Vec<_> = (1..sorted.len()).collect();
        let gap = |&cut: &usize| plaquette(&sorted[cut]) - plaquette(&sorted[cut - 1]);
        cuts.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
        cuts.truncate(MOST_ENSEMBLES - 1);

        // The members between a cut and the next ones on either side, in the order of the chain.
        let sides = |cuts: &[usize], cut: usize| {
            let start = cuts.iter().copied().filter(|&other| other < cut).max().unwrap_or(0);
            let end =
                cuts.iter().copied().filter(|&other| other > cut).min().unwrap_or(sorted.len());
            [start..cut, cut..end].map(|range| {
                let mut part = sorted[range].to_vec();
                part.sort_unstable();
                part
            })
        };
        let is_sound = |cuts: &[usize], cut| {
            let [below, above] = sides(cuts, cut);
            self.are_apart(&below, &above)
        };
        while let Some(place) = cuts.iter().rposition(|&cut| !is_sound(&cuts, cut)) {
            cuts.remove(place);
        }
        // A first configuration that stands alone is more likely not thermalised.
        let is_start =
            |part: &Vec<usize>| chain.members.len() > 2 && part[..] == chain.members[..1];
        if let Some(place) = cuts.iter().rposition(|&cut| sides(&cuts, cut).iter().any(is_start)) {
            cuts.remove(place);
        }
        let Some(&last) = cuts.iter().max() else { return vec![chain] };
        let mut parts: Vec<_> = cuts.iter().map(|&cut| sides(&cuts, cut)[0].clone()).collect();
        parts.push(sides(&cuts, last)[1].clone());
        parts.sort();
        let named = |members: Vec<usize>| Chain {
            name: format!("{} from {}", chain.name, self.names[members[0]]),
            members,
        };
        parts.into_iter().map(named).collect()
    }

    /// Whether the plaquettes of two sets of configurations have plainly different distributions.
    fn are_apart(&self, a: &[usize], b: &[usize]) -> bool {
        let sample = |part: &[usize]| {
            Sample::of(&part.iter().map(|index| self.plaquette[index][0]).collect::<Vec<_>>())
        };
        let (Some(a), Some(b)) = (sample(a), sample(b)) else { return false };
        let variance = ((a.variance() + b.variance()) / 2.0).max(self.least_variance());
        (a.mean.value - b.mean.value).abs() > APART * variance.sqrt()
            && Tension::of(&a, &b, self.least_variance()).beyond_margin() > PLAIN
    }
}
