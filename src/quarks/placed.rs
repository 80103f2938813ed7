//! One source of a set, as it lies on one configuration.

use std::slice::from_mut;

use super::position::Position;
use super::propagator::Propagator;
use super::smear::Smear;
use super::source::{Source, SourceKind, numbered};
use crate::dirac::SPINOR_REALS;
use crate::error::{JobError, Poll, Result, interruptible};
use crate::gauge::Gauge;
use crate::math::random::Key;
use crate::measure::{self, Profile};
use crate::params::{Fault, checked};
use crate::staggered::COLOUR_REALS;

/// A source whose position and noise have been drawn.
#[derive(Clone, Debug)]
pub struct PlacedSource {
    profile: Profile,
    position: [usize; 4],
    smear: Option<Smear>,
}

impl Source {
    /// The sources of the set on these links. Random positions and noise follow from the `seed` and
    /// the links. Collective.
    pub fn place(&self, links: &Gauge, seed: u64) -> Result<Vec<PlacedSource>> {
        let source = checked(self, |source| {
            if let Position::Of(_) = source.position {
                return Err(Fault::at("position", "only the sources of a deck have names"));
            }
            source.settle()?;
            source.fits(links.lattice().geometry().size(), links.is_open(), true)
        })?;
        let stream = if source.is_random() { crate::io::fingerprint(links)? } else { "".into() };
        let positions = source.positions(links, seed, &stream).into_iter().enumerate();
        Ok(positions.map(|(index, position)| source.at(position, seed, &stream, index)).collect())
    }

    /// The source of this `index` in its set, with the random numbers of this `seed` and `stream`.
    pub(crate) fn at(
        &self,
        position: [usize; 4],
        seed: u64,
        stream: &str,
        index: usize,
    ) -> PlacedSource {
        let profile = match self.kind {
            SourceKind::Point => Profile::Point,
            SourceKind::Wall => Profile::Wall,
            SourceKind::CornerWall => Profile::CornerWall,
            SourceKind::Z2 => Profile::Z2(Key::new(seed, "z2 source", &numbered(stream, index))),
            SourceKind::Momentum => Profile::Wave(self.momentum.unwrap_or_default()),
        };
        PlacedSource { profile, position, smear: self.smear }
    }
}

impl PlacedSource {
    /// Where it lies.
    pub fn position(&self) -> [usize; 4] {
        self.position
    }

    /// Its twelve columns on the configuration's `links`, in the form of a propagator. A corner wall has the three of a
    /// staggered quark. Collective.
    pub fn columns(&self, links: &Gauge) -> Result<Propagator> {
        let field = self.field(links)?;
        let reals = if self.kind() == SourceKind::CornerWall { COLOUR_REALS } else { SPINOR_REALS };
        let columns =
            (0..reals / 2).map(|n| field.column_of(reals, n)).collect::<Result<_, _>>()?;
        Propagator::from_columns(columns, self.position, -1)
    }

    pub(super) fn kind(&self) -> SourceKind {
        match self.profile {
            Profile::Point => SourceKind::Point,
            Profile::Wall => SourceKind::Wall,
            Profile::CornerWall => SourceKind::CornerWall,
            Profile::Z2(_) => SourceKind::Z2,
            Profile::Wave(_) => SourceKind::Momentum,
        }
    }

    /// That of a momentum source.
    pub(super) fn momentum(&self) -> Option<[f64; 4]> {
        if let Profile::Wave(momentum) = self.profile { Some(momentum) } else { None }
    }

    /// The same with the opposite momentum in its smearing, if it is for an antiquark.
    pub(crate) fn reversed_if(self, is_antiquark: bool) -> Self {
        Self { smear: self.smear.map(|smear| smear.reversed_if(is_antiquark)), ..self }
    }

    pub(super) fn is_smeared(&self) -> bool {
        self.smear.is_some()
    }

    /// On the configuration's `links`. Collective.
    pub(super) fn field(&self, links: &Gauge) -> Result<measure::Source> {
        let size = links.lattice().geometry().size();
        if (0..4).any(|mu| self.position[mu] >= size[mu]) {
            return Err(JobError::Input(format!(
                "the source at {:?} lies outside the lattice {size:?}",
                self.position
            )));
        }
        let poll = &interruptible(links.lattice());
        self.field_on(self.fat_links(links, poll)?.as_ref().unwrap_or(links), poll)
    }

    /// The links that it is smeared on, unless they are the configuration's own. Collective.
    pub(super) fn fat_links(&self, links: &Gauge, poll: Poll) -> Result<Option<Gauge>> {
        let smearing = self.smear.and_then(|smear| smear.links);
        smearing.map(|smearing| links.smeared(&smearing, poll)).transpose()
    }

    /// Its field on `links` that are smeared already.
    pub(crate) fn field_on(&self, links: &Gauge, poll: Poll) -> Result<measure::Source> {
        let mut field = measure::Source::new(links.lattice(), self.profile, self.position)?;
        if let Some(smear) = self.smear {
            let slice = self.momentum().is_none().then_some(self.position[3]);
            smear.apply(links, from_mut(&mut field.0), slice, poll)?;
        }
        Ok(field)
    }
}
