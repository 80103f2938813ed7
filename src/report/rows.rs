//! One configuration's correlator as a row of values by the distance from its source.

use crate::deck::Deck;
use crate::quarks::Quark;
use crate::tasks::Correlator;

pub fn is_staggered(c: &Correlator, deck: Option<&Deck>) -> bool {
    quarks(c, deck).iter().any(|quark| quark.is_staggered())
}

pub fn quarks<'a>(c: &Correlator, deck: Option<&'a Deck>) -> Vec<&'a Quark> {
    c.quarks.iter().filter_map(|name| deck?.quarks.get(name)).collect()
}

/// Where time has boundaries, how many slices the quarks have after the source and before it.
pub fn room(c: &Correlator, deck: Option<&Deck>) -> Option<[usize; 2]> {
    let open = deck?.lattice.is_open();
    let bounded = open || quarks(c, deck).iter().any(|quark| quark.boundary[3] == 0);
    let t0 = c.position[3];
    bounded.then(|| [c.re.len() - 1 - t0, t0].map(|slices| slices.saturating_sub(open.into())))
}

/// C(−t) = ±C(t) for a meson: reflecting time gives a sign to each matrix that holds γ_t. Any reflection also
/// flips a twisted mass, so what is odd under one in space has the other sign.
pub fn parity(c: &Correlator, deck: Option<&Deck>) -> f64 {
    let Some(([sink, source], _)) = c.gammas() else { return 1.0 };
    let is_odd = |axis: usize| (sink ^ source) >> axis & 1 == 1;
    let is_odd_in_mu = quarks(c, deck).iter().any(|quark| quark.is_twisted())
        && (0..3).any(|axis| c.momentum[axis] == 0 && is_odd(axis));
    if is_odd(3) == is_odd_in_mu { 1.0 } else { -1.0 }
}

/// One configuration's values. A meson takes the side of the source that has more room, or the mean
/// of both; a baryon has another parity behind the source. The slice next to a boundary is left out.
pub fn row(c: &Correlator, values: &[f64], deck: Option<&Deck>) -> Vec<f64> {
    let slices = values.len();
    let [ahead, behind] = room(c, deck).unwrap_or([slices / 2 + 1; 2]);
    let sign = parity(c, deck);
    let mirrored = |t: usize| sign * values[(slices - t) % slices];
    if c.quarks.len() == 3 || ahead > behind + 1 {
        values[..ahead].to_vec()
    } else if behind > ahead + 1 {
        (0..behind).map(mirrored).collect()
    } else {
        (0..ahead.min(behind)).map(|t| (values[t] + mirrored(t)) / 2.0).collect()
    }
}

/// A baryon's values behind the source, which reflecting time makes those of the other parity ahead of it.
/// A staggered one is itself again, with an alternating sign.
pub fn backward_row(c: &Correlator, values: &[f64], deck: Option<&Deck>) -> Vec<f64> {
    let [_, behind] = room(c, deck).unwrap_or([values.len() / 2 + 1; 2]);
    let (factor, sign) = (time_factor(c, deck), if is_staggered(c, deck) { -1.0 } else { 1.0 });
    let value = |t: usize| factor * f64::powi(sign, t as i32) * values[values.len() - t];
    (0..behind).map(|t| if t == 0 { values[0] } else { value(t) }).collect()
}

/// The product of the quarks' boundary factors in time.
pub fn time_factor(c: &Correlator, deck: Option<&Deck>) -> f64 {
    quarks(c, deck).iter().map(|quark| f64::from(quark.boundary[3])).product()
}
