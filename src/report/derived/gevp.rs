//! Excited states from a matrix of smearings, by C(t) v = λ C(t₀) v (Lüscher and Wolff, 1990).
//!
//! The vectors are found once, from the means. Each then projects every configuration's matrix on one
//! correlator, which is fitted like any other.

use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use super::{Analysis, groups};
use crate::report::chains::Table;
use crate::report::key::{Key, squared};
use crate::report::spectrum::Entry;

/// What the entries of the levels have for their source.
const SOURCE: &str = "gevp";

/// The slices to try for t₀. A later one has fewer states in it, and a noisier matrix.
const METRICS: [usize; 2] = [2, 1];

#[derive(Serialize)]
pub struct Gevp {
    pub quarks: Vec<String>,
    pub channel: String,
    pub momentum: [i32; 3],
    /// Of each smearing.
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Solved { t0: usize, t: usize, vectors: Vec<Vec<f64>>, levels: Vec<Entry> },
    Unsolved { reason: String },
}

impl Gevp {
    /// The lowest first.
    pub fn levels(&self) -> &[Entry] {
        match &self.outcome {
            Outcome::Solved { levels, .. } => levels,
            Outcome::Unsolved { .. } => &[],
        }
    }
}

/// Those at rest come first.
pub fn of(analysis: &Analysis, notes: &mut Vec<String>) -> Vec<Gevp> {
    let hadron = |entry: &'_ Entry| {
        let nature = &entry.nature;
        let key = &entry.key;
        let is_symmetric = nature.hadron.is_some()
            && !entry.is_quark_mass()
            && entry.decay.is_some()
            && entry.partner.is_none();
        let kin = Key {
            source: nature.source_kind?.to_string(),
            sink: String::new(),
            is_backward: key.is_backward,
            ..nature.kin.clone()
        };
        is_symmetric.then_some(kin)
    };
    let matrices =
        groups(&analysis.entries, hadron).filter_map(|entries| complete_matrix(&entries));
    let mut solved: Vec<_> = matrices.map(|matrix| solve(analysis, &matrix)).collect();
    solved.sort_by_key(|gevp| squared(gevp.momentum));
    let reason = |gevp: &Gevp| match &gevp.outcome {
        Outcome::Unsolved { reason } => {
            Some(format!("no GEVP for {} {}: {reason}", gevp.channel, gevp.quarks.join("-")))
        }
        Outcome::Solved { .. } => None,
    };
    notes.extend(solved.iter().filter(|_| analysis.options.gevp.t0.is_some()).find_map(reason));
    solved
}

/// The entries by the smearing of the sink and then of the source, for smearings that all meet each other.
fn complete_matrix<'a>(entries: &[&'a Entry]) -> Option<Vec<Vec<&'a Entry>>> {
    let find = |sink, source| {
        entries
            .iter()
            .copied()
            .find(|e| (e.nature.sink_smear, e.nature.source_smear) == (sink, source))
    };
    let mut smearings = Vec::new();
    for smear in entries.iter().map(|entry| entry.nature.source_smear) {
        if !smearings.contains(&smear) && find(smear, smear).is_some() {
            smearings.push(smear);
        }
    }
    // The smearing that lacks the most entries goes, until none lacks any.
    while smearings.len() > 1 {
        let gaps = |&a| {
            smearings.iter().filter(|&&b| find(a, b).is_none() || find(b, a).is_none()).count()
        };
        let worst = (0..smearings.len()).max_by_key(|&i| gaps(&smearings[i]))?;
        if gaps(&smearings[worst]) == 0 {
            let row = |&sink| smearings.iter().map(|&source| find(sink, source)).collect();
            return smearings.iter().map(row).collect();
        }
        smearings.remove(worst);
    }
    None
}

fn solve(analysis: &Analysis, matrix: &[Vec<&Entry>]) -> Gevp {
    let Key { quarks, channel, momentum, .. } = matrix[0][0].key.clone();
    let diagonal = || (0..matrix.len()).map(|i| &matrix[i][i].key);
    Gevp {
        quarks,
        channel,
        momentum,
        sources: diagonal().map(|key| key.source.clone()).collect(),
        sinks: diagonal().map(|key| key.sink.clone()).collect(),
        outcome: levels(analysis, matrix).unwrap_or_else(|reason| Outcome::Unsolved { reason }),
    }
}

fn levels(analysis: &Analysis, matrix: &[Vec<&Entry>]) -> Result<Outcome, String> {
    let n = matrix.len();
    let all = || matrix.iter().flatten();
    let is_shared = |index: &usize| all().all(|entry| entry.table.contains_key(index));
    let indices: Vec<_> = analysis.chains.members().filter(is_shared).collect();
    let slices = all().map(|entry| entry.correlator.t.len()).min().unwrap_or(0);
    let on = |index: usize, t: usize| DMatrix::from_fn(n, n, |i, j| matrix[i][j].table[&index][t]);
    let mean = |t: usize| {
        let sum = indices.iter().fold(DMatrix::zeros(n, n), |sum, &index| sum + on(index, t));
        (&sum + sum.transpose()) / (2.0 * indices.len() as f64)
    };

    let options = &analysis.options.gevp;
    let metrics = options.t0.map_or(METRICS.into(), |t0| vec![t0]);
    let times = metrics.iter().map(|&t0| (t0, options.t.unwrap_or(t0 + 1)));
    let times = Vec::from_iter(times.filter(|&(_, t)| t < slices));
    let Some(&(first_t0, _)) = times.first() else {
        return Err(format!("the correlators have only {slices} slices"));
    };
    let solved = times.iter().find_map(|&(t0, t)| Some((t0, t, eigenvectors(mean(t0), mean(t))?)));
    let Some((t0, t, vectors)) = solved else {
        return Err(format!(
            "the matrix is not positive at t = {first_t0}: its smearings are too alike for these \
             statistics"
        ));
    };

    let level = |(number, v): (usize, &DVector<f64>)| {
        let row =
            |&index: &usize| (index, (0..slices).map(|t| v.dot(&(on(index, t) * v))).collect());
        let table: Table = indices.iter().map(row).collect();
        let key = Key {
            source: SOURCE.into(),
            sink: format!("level {number}"),
            ..matrix[0][0].key.clone()
        };
        let mut level = matrix[0][0].like(key, table, analysis.chains, analysis.options);
        level.mev = analysis.mass(&level).and_then(|mass| analysis.units.energy(&mass).mev);
        level
    };
    let levels = vectors.iter().enumerate().map(level).collect();
    Ok(Outcome::Solved {
        t0,
        t,
        vectors: vectors.iter().map(|v| v.as_slice().into()).collect(),
        levels,
    })
}

/// By falling eigenvalue, with |vᵀ C(t₀) v| = 1. None unless the `metric` is definite.
fn eigenvectors(metric: DMatrix<f64>, later: DMatrix<f64>) -> Option<Vec<DVector<f64>>> {
    let sign = metric[(0, 0)].signum();
    let lower = (metric * sign).cholesky()?.unpack();
    let half = lower.solve_lower_triangular(&(later * sign))?;
    let reduced = lower.solve_lower_triangular(&half.transpose())?;
    let eigen = reduced.try_symmetric_eigen(f64::EPSILON, 1000)?;
    let vectors = lower.tr_solve_lower_triangular(&eigen.eigenvectors)?;
    let mut order: Vec<_> = (0..vectors.ncols()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let vector = |&k: &usize| vectors.column(k) * vectors[(0, k)].signum();
    vectors.iter().all(|x| x.is_finite()).then(|| order.iter().map(vector).collect())
}
