//! From propagators to the correlators of mesons and baryons. Everything here is collective.

use num_complex::Complex64;

use super::channel::Channel;
use super::propagator::{Propagator, require_field};
use crate::error::{JobError, Poll, Result, interruptible};
use crate::measure::{self, Baryon, Correlators, Projection};
use crate::params::{Checked, Fault};

/// The meson of a `channel` such as `"pion"` or `"gx/gx"`, as `[momentum][t]` from the source's
/// slice on. The second propagator is conjugated, and momenta are in units of 2π/L.
pub fn mesons(
    quarks: [&Propagator; 2],
    channel: &str,
    momenta: &[[i32; 3]],
) -> Result<Correlators> {
    let channels = std::slice::from_ref(Channel::of_argument(channel)?);
    let poll = &interruptible(quarks[0].lattice());
    Ok(contract_mesons(quarks, channels, momenta, poll)?.remove(0))
}

/// The same for a baryon. Quarks are of one flavour if they are the same propagator.
pub fn baryons(
    quarks: [&Propagator; 3],
    channel: Baryon,
    momenta: &[[i32; 3]],
) -> Result<Correlators> {
    let poll = &interruptible(quarks[0].lattice());
    Ok(contract_baryons(quarks, &[channel], momenta, poll)?.remove(0))
}

/// The correlators of each channel.
pub fn contract_mesons(
    quarks: [&Propagator; 2],
    channels: &[Channel],
    momenta: &[[i32; 3]],
    poll: Poll,
) -> Result<Vec<Correlators>> {
    let projection = &mut projection(&quarks, momenta)?;
    let have_midpoints = quarks.iter().all(|quark| !quark.midpoint.is_empty());
    for channel in channels {
        channel.check(quarks[0].is_staggered(), have_midpoints)?;
    }
    let columns = quarks.map(Propagator::columns);
    if quarks[0].is_staggered() {
        let axes = Vec::from_iter(channels.iter().filter_map(Channel::staggered_axes));
        return Ok(measure::staggered::mesons(columns, &axes, quarks[0].position, projection)?);
    }
    let on_walls = Vec::from_iter(channels.iter().filter_map(Channel::matrices));
    let mut found = measure::mesons(columns, &on_walls, projection, poll)?;
    let midpoints = quarks.map(|quark| &quark.midpoint[..]);
    for (place, channel) in channels.iter().enumerate() {
        if channel.is_midpoint() {
            let gammas = [[channel.sink, channel.source]];
            found.insert(place, measure::mesons(midpoints, &gammas, projection, poll)?.remove(0));
        }
    }
    Ok(found)
}

/// Refuses what staggered quarks do not have, given whether all three are one.
pub fn check_baryon(channel: Baryon, is_one_flavour: bool) -> Checked<()> {
    if channel == Baryon::Nucleon && is_one_flavour {
        return Ok(());
    }
    let what = if channel == Baryon::Nucleon {
        "baryon of several flavours".into()
    } else {
        format!("channel {channel}")
    };
    Err(Fault::new(format!("staggered quarks have no {what}"))
        .help("theirs is the nucleon of one quark, taken three times"))
}

/// The correlators of each channel.
pub fn contract_baryons(
    quarks: [&Propagator; 3],
    channels: &[Baryon],
    momenta: &[[i32; 3]],
    poll: Poll,
) -> Result<Vec<Correlators>> {
    let projection = &mut projection(&quarks, momenta)?;
    let mut found = if quarks[0].is_staggered() {
        let is_one_flavour = quarks.iter().all(|&quark| std::ptr::eq(quark, quarks[0]));
        channels.iter().try_for_each(|&channel| check_baryon(channel, is_one_flavour))?;
        let Propagator { columns, position, .. } = quarks[0];
        vec![measure::staggered::nucleon(columns, *position, projection)?; channels.len()]
    } else {
        measure::baryons(quarks.map(Propagator::columns), channels, projection, poll)?
    };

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
    if quarks.iter().any(|quark| quark.is_staggered() != quarks[0].is_staggered()) {
        return Err(JobError::Input("staggered quarks make hadrons only with each other".into()));
    }
    let (lattice, reals) = (quarks[0].lattice(), 2 * quarks[0].columns.len());
    quarks.iter().try_for_each(|quark| require_field(&quark.columns[0], lattice, reals))?;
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
