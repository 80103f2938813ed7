//! From propagators to the correlators of mesons and baryons. Everything here is collective.

use num_complex::Complex64;

use super::channel::Channel;
use super::propagator::Propagator;
use crate::error::{JobError, Poll, Result, interruptible};
use crate::measure::{self, Baryon, Correlators, Projection};

/// The meson of a `channel` such as `"pion"` or `"gx/gx"`, as `[momentum][t]` from the source's
/// slice on. The second propagator is conjugated, and momenta are in units of 2π/L.
pub fn mesons(
    quarks: [&Propagator; 2],
    channel: &str,
    momenta: &[[i32; 3]],
) -> Result<Correlators> {
    let channel =
        Channel::lookup(channel).map_err(|why| JobError::Input(why.replace('\n', "; ")))?;
    Ok(contract_mesons(
        quarks,
        std::slice::from_ref(channel),
        momenta,
        &interruptible(quarks[0].lattice()),
    )?
    .remove(0))
}

/// The same for a baryon. Quarks are of one flavour if they are the same propagator.
pub fn baryons(
    quarks: [&Propagator; 3],
    channel: Baryon,
    momenta: &[[i32; 3]],
) -> Result<Correlators> {
    Ok(contract_baryons(quarks, &[channel], momenta, &interruptible(quarks[0].lattice()))?
        .remove(0))
}

/// The correlators of each channel.
pub fn contract_mesons(
    quarks: [&Propagator; 2],
    channels: &[Channel],
    momenta: &[[i32; 3]],
    poll: Poll,
) -> Result<Vec<Correlators>> {
    let gammas: Vec<_> = channels.iter().map(|channel| [channel.sink, channel.source]).collect();
    let projection = &mut projection(&quarks, momenta)?;
    measure::mesons(quarks.map(Propagator::columns), &gammas, projection, poll)
}

/// The correlators of each channel.
pub fn contract_baryons(
    quarks: [&Propagator; 3],
    channels: &[Baryon],
    momenta: &[[i32; 3]],
    poll: Poll,
) -> Result<Vec<Correlators>> {
    let projection = &mut projection(&quarks, momenta)?;
    let mut found = measure::baryons(quarks.map(Propagator::columns), channels, projection, poll)?;

    // Past the last slice, all three quarks have crossed the boundary.
    let sign: f64 = quarks.iter().map(|quark| f64::from(quark.time_boundary)).product();
    let before = quarks[0].lattice().geometry().size()[3] - quarks[0].position[3];
    for value in found.iter_mut().flatten().flat_map(|correlator| &mut correlator[before..]) {
        // The sum turns −0 into 0.
        *value = *value * sign + Complex64::ZERO;
    }
    Ok(found)
}

fn projection<'a>(quarks: &[&'a Propagator], momenta: &[[i32; 3]]) -> Result<Projection<'a>> {
    require_one_source(quarks)?;
    if momenta.is_empty() {
        return Err(JobError::Input("a correlator needs a momentum, such as [0, 0, 0]".into()));
    }
    Ok(Projection::new(quarks[0].lattice(), quarks[0].position, momenta)?)
}

/// Refuses propagators that cannot be those of one hadron.
pub fn require_one_source(quarks: &[&Propagator]) -> Result<()> {
    quarks.iter().try_for_each(|quark| quark.require_lattice(quarks[0].lattice()))?;
    if quarks
        .iter()
        .flat_map(|quark| &quark.origin)
        .any(|origin| origin.source.momentum().is_some())
    {
        return Err(JobError::Input(
            "a momentum source fills all time slices, so no hadron starts from it".into(),
        ));
    }
    let position = quarks[0].position;
    if let Some(other) = quarks.iter().find(|quark| quark.position != position) {
        return Err(JobError::Input(format!(
            "the propagators of a hadron need one source, but start at {position:?} and {:?}",
            other.position
        )));
    }
    Ok(())
}
